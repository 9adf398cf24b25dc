package outbox

import (
	"context"
	"log/slog"
	"math"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/store"
)

// ForRestore returns an Outbox that sends nothing, on which the changes since a backup can be made again.
// It has no quota, since each change has passed that once.
func ForRestore(s *store.Store, verifyLimits, manageLimits Limits) *Outbox {
	logger := slog.New(slog.DiscardHandler)
	return New(Config{
		Store: s, Dispatcher: dispatch.Idle(s, logger), Logger: logger, EndpointQuota: math.MaxInt,
		VerifyLimits: verifyLimits, ManageLimits: manageLimits,
	})
}

// RevokeAgain is [Outbox.Revoke] for a revocation that already has its id.
func (o *Outbox) RevokeAgain(ctx context.Context, id string, subject store.Subject) error {
	if err := may(ctx, auth.Admin); err != nil {
		return err
	}
	var revocation *store.Revocation
	err := o.store.Write(ctx, locksOf(subject.Tenant), func(tx *store.Tx) error {
		revocation = tx.Reinstate(id, subject)
		if revocation != nil {
			dispatch.CancelRevoked(tx, revocation)
		}
		return nil
	})
	if err != nil || revocation == nil {
		return err
	}
	return o.dispatcher.FinishChanges(ctx, revocation.Org, revocation.ID)
}

// DisableAgain is [Outbox.DisableEndpoint]. If Postern had disabled the endpoint by itself, reason says why.
func (o *Outbox) DisableAgain(ctx context.Context, ref Ref, reason string) error {
	if _, err := o.DisableEndpoint(ctx, ref); err != nil || reason == "" {
		return err
	}
	_, err := o.withEndpoint(ctx, ref, func(tx *store.Tx, e *store.Endpoint) error {
		e.DisabledReason = reason
		tx.SaveEndpoint(e)
		return nil
	})
	return err
}

// EndAllPortalSessions ends every link and session, since any of them may have been spent or ended after the backup.
func (o *Outbox) EndAllPortalSessions(ctx context.Context) error {
	if err := may(ctx, auth.Admin); err != nil {
		return err
	}
	return o.store.Write(ctx, store.Locks{}, func(tx *store.Tx) error {
		tx.EndPortalSessions(store.Subject{})
		return nil
	})
}
