package store

import (
	"context"
	"time"
)

const (
	// trustedFor is how long a read of a shared database counts as current.
	// Another replica's cancellation may be missed by an attempt for this long.
	trustedFor = 50 * time.Millisecond
	// recheckTimeout is short because a slot is held meanwhile.
	recheckTimeout = time.Second
)

// Mark is the moment just before a read.
type Mark struct {
	store   *Store
	changes int64
	at      time.Time
}

// Mark returns the present moment.
func (s *Store) Mark() Mark { return Mark{store: s, changes: s.Changes(), at: time.Now()} }

// Stale reports whether what was read after the mark may have changed since.
func (m Mark) Stale() bool {
	return m.store.Changes() != m.changes || m.store.shared && time.Since(m.at) >= trustedFor
}

// IfStale calls recheck, for a second at most, if the mark is stale.
func (m Mark) IfStale(ctx context.Context, recheck func(context.Context) error) error {
	if !m.Stale() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, recheckTimeout)
	defer cancel()
	return recheck(ctx)
}
