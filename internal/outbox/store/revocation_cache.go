package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/postern/postern/internal/recent"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const maxCachedRevocations = 1 << 14

// RevocationCache answers for the database without asking it once for each attempt,
// yet never with less than what was committed when the attempt began, unless
// [Store.CopyRevocations] allows it.
type RevocationCache struct {
	store *Store
	// cached serves SQLite, where this process sees every change.
	cached recent.Cache[policy.Tenant, cachedRevocation]

	// next holds, for each subject with a query under way, the query after it.
	mu   sync.Mutex
	next map[policy.Tenant]*revocationQuery
}

type cachedRevocation struct {
	changes int64
	revoked bool
}

// revocationQuery is shared by all who asked before it began.
type revocationQuery struct {
	done chan struct{}
	err  error
}

// NewRevocationCache returns an empty cache, of at most 16,384 tenants.
func NewRevocationCache(s *Store) *RevocationCache {
	cached := recent.New[policy.Tenant, cachedRevocation](maxCachedRevocations)
	return &RevocationCache{store: s, cached: cached, next: map[policy.Tenant]*revocationQuery{}}
}

func (r *RevocationCache) check(ctx context.Context, subject policy.Tenant) error {
	if known, found := r.cached.Get(subject); found && known.changes == r.store.Changes() {
		return known.err()
	}
	if _, fresh := r.store.revocations.lookUp(subject); fresh {
		brief, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := r.ask(brief, subject); err == nil || errors.Is(err, errRevoked) {
			return err
		}
		if revoked, fresh := r.store.revocations.lookUp(subject); fresh {
			return cachedRevocation{revoked: revoked}.err()
		}
	}
	return r.ask(ctx, subject)
}

func (r *RevocationCache) ask(ctx context.Context, subject policy.Tenant) error {
	q := r.join(subject)
	select {
	case <-q.done:
		return q.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (a cachedRevocation) err() error {
	if a.revoked {
		return errRevoked
	}
	return nil
}

func (r *RevocationCache) join(subject policy.Tenant) *revocationQuery {
	r.mu.Lock()
	defer r.mu.Unlock()
	q, running := r.next[subject]
	if q == nil {
		q = &revocationQuery{done: make(chan struct{})}
		r.next[subject] = q
	}
	if !running {
		go r.run(subject)
	}
	return q
}

func (r *RevocationCache) run(subject policy.Tenant) {
	for q := r.take(subject); q != nil; q = r.take(subject) {
		found := cachedRevocation{changes: r.store.Changes()}
		q.err = r.store.Peek(context.Background(), func(reader *Reader) error {
			found.revoked = reader.Revoked(subject)
			return nil
		})
		if q.err == nil {
			if q.err = found.err(); found.revoked {
				r.store.revocations.note(time.Now(), subject)
			}
			if !r.store.Shared() {
				r.cached.Add(subject, found)
			}
		}
		close(q.done)
	}
}

func (r *RevocationCache) take(subject policy.Tenant) *revocationQuery {
	r.mu.Lock()
	defer r.mu.Unlock()
	q := r.next[subject]
	if r.next[subject] = nil; q == nil {
		delete(r.next, subject)
	}
	return q
}

// Authorize refuses a tenant that is revoked, and returns the last look before signing.
func (r *RevocationCache) Authorize(ctx context.Context, sender proxy.Sender) (proxy.Confirm, error) {
	tenant, mark := policy.Tenant{Org: sender.Org, Account: sender.Account}, r.store.Mark()
	if err := r.check(ctx, tenant); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		return mark.IfStale(ctx, func(ctx context.Context) error { return r.check(ctx, tenant) })
	}, nil
}

var errRevoked = fmt.Errorf("this organization or account is %w; delete the revocation to send again", proxy.ErrRevoked)
