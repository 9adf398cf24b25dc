package authority

import (
	"context"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern/postern/internal/outbox/store"
)

const maxCached = 1 << 14

// revocations answers for the database without asking it once for each attempt,
// yet never with less than what was committed when the attempt began.
type revocations struct {
	store *store.Store
	// cached serves SQLite, where this process sees every change.
	cached *lru.Cache[store.Subject, answer]

	// next holds, for each subject with a query under way, the query after it.
	mu   sync.Mutex
	next map[store.Subject]*query
}

type answer struct {
	changes int64
	revoked bool
}

// query is shared by all who asked before it began.
type query struct {
	done chan struct{}
	err  error
}

func newRevocations(s *store.Store) *revocations {
	cached, _ := lru.New[store.Subject, answer](maxCached) // Fails only for a size below 1.
	return &revocations{store: s, cached: cached, next: map[store.Subject]*query{}}
}

func (r *revocations) check(ctx context.Context, subject store.Subject) error {
	if known, found := r.cached.Get(subject); found && known.changes == r.store.Changes() {
		return known.err()
	}
	q := r.join(subject)
	select {
	case <-q.done:
		return q.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a answer) err() error {
	if a.revoked {
		return errRevoked
	}
	return nil
}

func (r *revocations) join(subject store.Subject) *query {
	r.mu.Lock()
	defer r.mu.Unlock()
	q, running := r.next[subject]
	if q == nil {
		q = &query{done: make(chan struct{})}
		r.next[subject] = q
	}
	if !running {
		go r.run(subject)
	}
	return q
}

func (r *revocations) run(subject store.Subject) {
	for q := r.take(subject); q != nil; q = r.take(subject) {
		found := answer{changes: r.store.Changes()}
		q.err = r.store.Peek(context.Background(), func(reader *store.Reader) error {
			found.revoked = reader.Revoked(subject)
			return nil
		})
		if q.err == nil {
			q.err = found.err()
			if !r.store.Shared() {
				r.cached.Add(subject, found)
			}
		}
		close(q.done)
	}
}

func (r *revocations) take(subject store.Subject) *query {
	r.mu.Lock()
	defer r.mu.Unlock()
	q := r.next[subject]
	if r.next[subject] = nil; q == nil {
		delete(r.next, subject)
	}
	return q
}
