package store

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/postern/postern/policy"
)

const (
	maxCopiedRevocations = 100_000
	// patience is how long an attempt waits for the database when the copy could answer.
	patience = 500 * time.Millisecond
)

// revocationCopy is all revocations in force, as last read, for while the database does not
// answer. The zero value is off.
type revocationCopy struct {
	mu     sync.Mutex
	maxAge time.Duration
	// readAt is when the latest whole read began.
	readAt time.Time
	// seenAt is when each subject was last known to be revoked.
	seenAt map[policy.Tenant]time.Time
}

// CopyRevocations lets attempts go by revocations that are up to maxAge old, while the database
// does not answer. It keeps the copy fresh until stop is called.
func (s *Store) CopyRevocations(maxAge time.Duration) (stop func()) {
	c := &s.revocations
	c.mu.Lock()
	c.maxAge, c.seenAt = maxAge, map[policy.Tenant]time.Time{}
	c.mu.Unlock()

	ctx, cancel := context.WithCancel(context.Background())
	refresh := func() <-chan time.Time {
		// However many there are, reading them takes a tenth of the time at most.
		return time.After(max(min(time.Second, maxAge/4), 10*c.read(ctx, s)))
	}
	next := refresh()
	var reader sync.WaitGroup
	reader.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-next:
				next = refresh()
			}
		}
	})
	return func() { cancel(); reader.Wait() }
}

// read leaves the copy to age if it fails, or if there are too many.
func (c *revocationCopy) read(ctx context.Context, s *Store) (took time.Duration) {
	began := time.Now()
	var all []policy.Tenant
	err := s.Read(ctx, func(r *Reader) error {
		all = rows(r, func(scan scanner) (subject policy.Tenant, err error) {
			err = scan(&subject.Org, &subject.Account)
			return subject, err
		}, `SELECT org, account FROM revocations WHERE lifted_seq = 0 LIMIT ?`, maxCopiedRevocations+1)
		return nil
	})
	if err != nil || len(all) > maxCopiedRevocations {
		return 0
	}
	c.note(began, all...)
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.seenAt, func(_ policy.Tenant, at time.Time) bool { return at.Before(began) })
	c.readAt = began
	return time.Since(began)
}

// note also takes what this process learns between two reads, so that an outage does not undo it.
func (c *revocationCopy) note(at time.Time, revoked ...policy.Tenant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.maxAge == 0 {
		return
	}
	if len(c.seenAt) > 2*maxCopiedRevocations {
		c.readAt = time.Time{} // It is no longer whole.
		clear(c.seenAt)
	}
	for _, subject := range revoked {
		if at.After(c.seenAt[subject]) {
			c.seenAt[subject] = at
		}
	}
}

func (c *revocationCopy) lookUp(sender policy.Tenant) (revoked, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, subject := range []policy.Tenant{sender, {Org: sender.Org}, {Account: sender.Account}} {
		revoked = revoked || !c.seenAt[subject].IsZero()
	}
	return revoked, time.Since(c.readAt) < c.maxAge
}
