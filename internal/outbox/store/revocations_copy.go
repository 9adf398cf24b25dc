package store

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const (
	// MaxRevocations is how many may be in force, as each process holds them all in memory.
	MaxRevocations = 100_000
	// patience is how long a check waits for the database when an earlier copy may answer.
	patience = 500 * time.Millisecond
)

// Revocations is this process's copy of the revocations in force. Before each answer it makes sure
// that it lacks none which was committed by then. It is safe for concurrent use.
type Revocations struct {
	store  *Store
	latest atomic.Pointer[revoked]
	// ownChanges counts the revocations that this process has made or lifted.
	ownChanges atomic.Int64
	// maxAge is how old a copy may be while the database is away.
	maxAge time.Duration

	// reading is held during a read, so that all who wait for one can share the next.
	reading *semaphore.Weighted
}

// revoked is the revocations at one moment. It never changes.
type revoked struct {
	subjects map[Subject]bool
	// version is the database's count of changes. ownChanges and readAt are from just before it was read.
	version, ownChanges int64
	readAt              time.Time
}

// Revocations returns the store's own.
func (s *Store) Revocations() *Revocations { return s.revocations }

func newRevocations(s *Store) *Revocations {
	c := &Revocations{store: s, reading: semaphore.NewWeighted(1)}
	c.latest.Store(&revoked{version: -1, ownChanges: -1})
	return c
}

// Authorize refuses a sender that is revoked, and returns the last look before signing.
func (c *Revocations) Authorize(ctx context.Context, sender proxy.Sender) (proxy.Confirm, error) {
	version := c.store.versionOf(revocationsCounter)
	if err := c.check(ctx, sender); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		if !version.Outdated() {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, RecheckTimeout)
		defer cancel()
		return c.check(ctx, sender)
	}, nil
}

func (c *Revocations) check(ctx context.Context, sender proxy.Sender) error {
	known, err := c.current(ctx)
	if err != nil {
		return err
	}
	return known.refusal(sender)
}

func (known *revoked) refusal(sender proxy.Sender) error {
	if known.subjects[Subject{Caller: sender.Caller}] {
		return fmt.Errorf("the caller is %w; delete the revocation to send again", proxy.ErrRevoked)
	}
	for _, tenant := range [...]policy.Tenant{
		{Org: sender.Org}, {Account: sender.Account}, {Org: sender.Org, Account: sender.Account},
	} {
		if known.subjects[Subject{Tenant: tenant}] {
			return fmt.Errorf("this organization or account is %w; delete the revocation to send again", proxy.ErrRevoked)
		}
	}
	return nil
}

// StopsCaller reports whether a caller is revoked. While the database is away it goes by the latest copy,
// so that the metrics and the console stay open. Whatever else a call does needs the database anyway.
func (c *Revocations) StopsCaller(ctx context.Context, caller string) bool {
	return caller != "" && c.latestKnown(ctx).subjects[Subject{Caller: caller}]
}

// Snapshot returns what tells whether a sender was revoked at the time of the call, for any number of senders
// at the cost of one. While the database is away it goes by the latest copy.
func (c *Revocations) Snapshot(ctx context.Context) (isRevoked func(proxy.Sender) bool) {
	known := c.latestKnown(ctx)
	return func(sender proxy.Sender) bool { return known.refusal(sender) != nil }
}

func (c *Revocations) latestKnown(ctx context.Context) *revoked {
	_ = c.refreshWithin(ctx, patience)
	return c.latest.Load()
}

// current returns a copy that is up to date or, if the database is away, young enough.
func (c *Revocations) current(ctx context.Context) (*revoked, error) {
	if c.servesInOutage(c.latest.Load()) {
		err := c.refreshWithin(ctx, patience)
		if latest := c.latest.Load(); err == nil || c.servesInOutage(latest) {
			return latest, nil
		}
	}
	err := c.Refresh(ctx)
	return c.latest.Load(), err
}

func (c *Revocations) servesInOutage(known *revoked) bool {
	return time.Since(known.readAt) < c.maxAge && known.ownChanges == c.ownChanges.Load()
}

// Refresh returns once the copy has all that was committed when it was called. On SQLite only this
// process writes, so that seldom takes a query.
func (c *Revocations) Refresh(ctx context.Context) error { return c.refreshWithin(ctx, readTimeout) }

func (c *Revocations) refreshWithin(ctx context.Context, limit time.Duration) error {
	called, ownChanges := time.Now(), c.ownChanges.Load()
	isCurrent := func() bool {
		known := c.latest.Load()
		return known.ownChanges >= ownChanges && (!c.store.shared || known.readAt.After(called))
	}
	if isCurrent() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := c.reading.Acquire(ctx, 1); err != nil {
		return c.store.fault(cannotRead, err)
	}
	if isCurrent() {
		c.reading.Release(1)
		return nil
	}
	// The read goes on if its caller gives up, or callers with little patience could keep it from ever ending.
	done := make(chan error, 1)
	go func() {
		defer c.reading.Release(1)
		done <- c.read(context.WithoutCancel(ctx))
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return c.store.fault(cannotRead, ctx.Err())
	}
}

func (c *Revocations) read(ctx context.Context) error {
	known := c.latest.Load()
	next := &revoked{subjects: known.subjects, ownChanges: c.ownChanges.Load(), readAt: time.Now()}
	err := c.store.Peek(ctx, func(r *Reader) error {
		next.version = first(rows(r, column[int64], `SELECT changes FROM revocation_changes`))
		if next.version != known.version {
			next.subjects = r.revokedSubjects()
		}
		return nil
	})
	if err == nil {
		c.latest.Store(next)
	}
	return err
}

// OutlastOutages lets attempts go by a copy that is up to maxAge old while the database is away, and
// keeps the copy young until stop is called. Call it before any check.
func (c *Revocations) OutlastOutages(maxAge time.Duration) (stop func()) {
	c.maxAge = maxAge
	ctx, cancel := context.WithCancel(context.Background())
	_ = c.Refresh(ctx) // The store logs each failure.
	var reader sync.WaitGroup
	reader.Go(func() {
		for ticks := time.Tick(max(time.Millisecond, min(time.Second, maxAge/4))); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				_ = c.Refresh(ctx)
			}
		}
	})
	return func() {
		cancel()
		reader.Wait()
	}
}
