package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store/engine"
)

const (
	// lease is how long the deliveries of a dead replica wait for another.
	lease        = 10 * time.Second
	renewalEvery = lease / 4
	// ticksPerClockReading is for a replica with nothing to renew, which still follows the database's clock.
	ticksPerClockReading = 4
)

// Claim takes leases, which are renewed until they are released.
func (e *Engine) Claim(ctx context.Context, from engine.Queue, limit int, token int64) (seqs []int64, more bool, err error) {
	seqs, err = engine.Column[int64](e.Read(ctx), `
		UPDATE deliveries SET claim = ?, lease_until = `+databaseNow+` + ?
		WHERE seq = ANY(ARRAY(
			SELECT seq FROM deliveries`+from.Where+`
			AND due_at <= `+databaseNow+` AND lease_until < `+databaseNow+`
			ORDER BY due_at LIMIT ? FOR UPDATE SKIP LOCKED))
		RETURNING seq`, slices.Concat([]any{token, lease.Microseconds()}, from.Args, []any{limit})...)

	e.leasing.Lock()
	defer e.leasing.Unlock()
	for _, seq := range seqs {
		e.leases[seq] = token
	}
	return seqs, len(seqs) == limit, err
}

// IsClaimed goes by the lease.
func (*Engine) IsClaimed(s engine.Session, seq int64) (bool, error) {
	return engine.Value[bool](s, `SELECT lease_until >= `+databaseNow+` FROM deliveries WHERE seq = ?`, seq)
}

// Fence keeps a replica whose lease has passed to another from storing its result.
func (*Engine) Fence() engine.Fence { return engine.Fence{Token: "claim", LockRows: " FOR UPDATE"} }

// Release ends the leases at once, unless their results have done so.
func (e *Engine) Release(ctx context.Context, claims []engine.Claim, settled bool) {
	if !settled {
		e.renewing.RLock()
		defer e.renewing.RUnlock()
	}
	var seqs, tokens []int64
	e.leasing.Lock()
	for _, claim := range claims {
		if e.leases[claim.Seq] == claim.Token {
			delete(e.leases, claim.Seq)
		}
		seqs, tokens = append(seqs, claim.Seq), append(tokens, claim.Token)
	}
	e.leasing.Unlock()
	if !settled {
		e.extend(ctx, seqs, tokens, -time.Second)
	}
}

func (e *Engine) renewLeases(ctx context.Context) {
	ticker := time.NewTicker(renewalEvery)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if e.holdsLeases() || tick%ticksPerClockReading == 0 {
				e.renew(ctx)
			}
		}
	}
}

func (e *Engine) holdsLeases() bool {
	e.leasing.Lock()
	defer e.leasing.Unlock()
	return len(e.leases) > 0
}

func (e *Engine) renew(ctx context.Context) {
	e.renewing.Lock()
	defer e.renewing.Unlock()
	var seqs, tokens []int64
	e.leasing.Lock()
	for seq, token := range e.leases {
		seqs, tokens = append(seqs, seq), append(tokens, token)
	}
	e.leasing.Unlock()
	e.extend(ctx, seqs, tokens, lease)
}

// extend sets the end of the leases that are still ours, and reads the clock.
// If it fails they run out, which is safe. It skips locked rows, so as never to
// deadlock with a write.
func (e *Engine) extend(ctx context.Context, seqs, tokens []int64, fromNow time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, renewalEvery)
	defer cancel()
	_ = e.Read(ctx).Query(`
		WITH extended AS (
			UPDATE deliveries SET lease_until = `+databaseNow+` + ?
			WHERE seq = ANY(ARRAY(
				SELECT seq FROM deliveries WHERE seq IN (...) AND claim IN (...) FOR UPDATE SKIP LOCKED)))
		SELECT `+databaseNow, []any{fromNow.Microseconds(), seqs, tokens}, e.setClock)
}
