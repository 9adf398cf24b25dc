package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/outbox/store/engine"
)

const (
	maxQueued = 4096
	maxBatch  = 256
	// After a batch of this size, more writes are surely coming. A commit costs as much as several of
	// them, so the writer pauses to let the next batch grow. The results that nobody waits for cost less
	// together too, and so sit out the commits of a longer pause.
	busyBatch, gatherPause, lazyPause = 4, 3 * time.Millisecond, 20 * time.Millisecond
	// writeTimeout bounds the wait for a turn, and then the transaction.
	writeTimeout = 10 * time.Second
)

// Locks name what a write reads and then changes. Writes that share a lock
// happen one after the other, in every replica.
type Locks struct {
	Orgs    []string
	Account string
	// Other is any further name, such as an id that must stay unique.
	Other string
	// OrderingKey is no lock. It lets the writes that share a commit look their groups up with one query.
	OrderingKey string
	// Large is no lock either. It keeps the write out of the commit of the small ones that arrive with it.
	Large bool
}

// LockOrg returns the Locks of one organization and, unless empty, one account.
func LockOrg(org, account string) Locks { return Locks{Orgs: []string{org}, Account: account} }

func (l Locks) names() []string {
	var names []string
	for _, org := range l.Orgs {
		names = append(names, "org:"+org)
	}
	if l.Account != "" {
		names = append(names, "account:"+l.Account)
	}
	if l.Other != "" {
		names = append(names, "other:"+l.Other)
	}
	return names
}

type job struct {
	locks Locks
	fn    func(*Tx) error
	// claim is set for a result, and lazy if nobody is waiting for that to be stored.
	claim *Claim
	lazy  bool
	// urgent lets it use the reserve.
	urgent bool
	// taken is set by the writer when fn first runs, or by a caller that has given up.
	taken atomic.Bool
	// begun means that it was the writer.
	begun bool
	done  chan error
}

// take reports whether the caller is still there, who must then wait for the outcome.
func (j *job) take() bool {
	j.begun = j.begun || j.taken.CompareAndSwap(false, true)
	return j.begun
}

// WithReserve marks the writes that must work on a full disk: those that free space or stop a sender.
func WithReserve(ctx context.Context) context.Context { return engine.WithReserve(ctx) }

// Write runs fn in a transaction, and returns nil only once that is on disk.
//
// Writes that arrive together share a commit. So fn must be quick, must return
// any error of its own before it changes anything, and may be run again. If ctx
// ends before fn has run, it never runs.
func (s *Store) Write(ctx context.Context, locks Locks, fn func(*Tx) error) error {
	return s.run(ctx, &job{locks: locks, fn: fn})
}

func (s *Store) run(ctx context.Context, j *job) error {
	j.urgent, j.done = engine.UsesReserve(ctx), make(chan error, 1)
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.submit(j); err != nil {
		return err
	}
	patience := time.NewTimer(writeTimeout)
	defer patience.Stop()
	select {
	case err := <-j.done:
		return err
	case <-ctx.Done():
	case <-patience.C:
	}
	if j.taken.CompareAndSwap(false, true) {
		return fmt.Errorf("the database did not get to this write: %w", cmp.Or(ctx.Err(), context.DeadlineExceeded))
	}
	return <-j.done
}

func (s *Store) submit(j *job) error {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.closed {
		return errClosed
	}
	// Writes that would wait for the same lock might as well share a commit.
	queue := s.queues[engine.StripeOf(first(j.locks.names()))%len(s.queues)]
	select {
	case queue <- j:
		return nil
	default:
		return errors.New("too many writes are waiting for the database")
	}
}

func (s *Store) startWriters(count int) {
	s.revocations = newRevocations(s)
	for range count {
		queue := make(chan *job, maxQueued)
		s.queues = append(s.queues, queue)
		s.writers.Go(func() { s.writeAll(queue) })
	}
}

func (s *Store) writeAll(queue <-chan *job) {
	g := gatherer{queue: queue}
	for batch := g.next(); batch != nil; batch = g.next() {
		// The urgent ones get a commit of their own, so that no other rides on the reserve.
		var urgent, others, large []*job
		for _, j := range batch {
			switch {
			case j.taken.Load():
			case j.urgent:
				urgent = append(urgent, j)
			case j.locks.Large:
				large = append(large, j)
			default:
				others = append(others, j)
			}
		}
		isBusy, hasLazy := len(others) >= busyBatch, slices.ContainsFunc(others, func(j *job) bool { return j.lazy })
		s.writeBatch(urgent)
		s.writeBatch(others)
		s.writeBatch(large)
		if isBusy && hasLazy {
			g.lazyUntil = time.Now().Add(lazyPause)
		}
		if isBusy && len(queue) < maxBatch {
			time.Sleep(gatherPause)
		}
	}
}

func (s *Store) writeBatch(batch []*job) {
	if len(batch) == 0 {
		return
	}
	// Results go first, since their rows are read together, before any other write can change them.
	batch = slices.Concat(
		slices.DeleteFunc(slices.Clone(batch), func(j *job) bool { return j.claim == nil }),
		slices.DeleteFunc(batch, func(j *job) bool { return j.claim != nil }))
	refusals, culprit, err := s.transact(batch)
	if batch[0].urgent && s.engine.FreeReserve(err) {
		refusals, culprit, err = s.transact(batch)
	}
	if culprit >= 0 {
		// Nothing was committed, and the others need not share its fate.
		batch[culprit].done <- err
		s.writeBatch(slices.Delete(batch, culprit, culprit+1))
		return
	}
	for i, j := range batch {
		if err != nil {
			j.done <- err
		} else {
			j.done <- refusals[i]
		}
	}
}

// transact returns each job's own error, or else an error that ended the transaction, with the index of
// the job that caused it, or -1.
func (s *Store) transact(batch []*job) (refusals []error, culprit int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if batch[0].urgent {
		ctx = WithReserve(ctx)
	}
	var locks []string
	for _, j := range batch {
		locks = append(locks, j.locks.names()...)
	}
	transaction, err := s.engine.Begin(ctx, locks)
	if err != nil {
		return nil, -1, s.writeFailed(err)
	}
	tx := s.newTx(transaction)
	var claims []Claim
	for _, j := range batch {
		if org, key := first(j.locks.Orgs), j.locks.OrderingKey; key != "" {
			tx.orderingKeys[org] = append(tx.orderingKeys[org], key)
		}
		if j.claim != nil && j.take() {
			claims = append(claims, *j.claim)
		}
	}
	tx.beginSettling(claims)
	for i, j := range batch {
		if j.claim == nil {
			tx.endSettling()
		}
		before := tx.statements
		var refusal error
		if j.take() {
			refusal = j.fn(tx)
		}
		switch {
		case tx.err != nil:
			transaction.Rollback()
			return nil, i, s.writeFailed(tx.err)
		case refusal != nil && tx.statements != before:
			transaction.Rollback()
			return nil, i, refusal
		}
		refusals = append(refusals, refusal)
	}
	if err := tx.commit(); err != nil {
		return nil, -1, s.writeFailed(err)
	}
	if tx.statements > 0 && !batch[0].urgent {
		s.failing.Store(false)
	}
	// The claims end first, or they would hide their deliveries from whoever the news wakes.
	if len(claims) > 0 {
		s.engine.Release(ctx, claims, true)
	}
	tx.publish()
	return refusals, -1, nil
}

func (s *Store) writeFailed(err error) error {
	s.failing.Store(true)
	return s.fault("the database cannot be written", err)
}

// Chunk is how many rows one step of a long job takes, so that others' writes
// get in between.
const Chunk = 128
