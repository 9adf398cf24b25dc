package outbox

import (
	"cmp"
	"context"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

var errExpunged = wire.Problemf(wire.WrongState, "the event's content has been expunged")

// ExpungeContent removes an event's content, and cancels its deliveries that wait. The rest stays on record.
// The ref must name the organization.
func (o *Outbox) ExpungeContent(ctx context.Context, ref Ref) (eventID string, err error) {
	err = o.expunge(ctx, ref, func(tx *store.Tx) error {
		event, err := findEvent(ctx, &tx.Reader, ref)
		if err != nil {
			return err
		}
		eventID = event.ID
		tx.ExpungeBody(event)
		for _, d := range tx.DeliveriesOf(event) {
			if dispatch.CancelExpunged(d) {
				tx.SaveDelivery(d)
			}
		}
		return nil
	})
	return eventID, err
}

// ExpungeAnswer removes what the receiver answered to an attempt. The ref must name the organization.
func (o *Outbox) ExpungeAnswer(ctx context.Context, ref Ref) error {
	return o.expunge(ctx, ref, func(tx *store.Tx) error {
		d, _, err := findDelivery(ctx, &tx.Reader, DeliveryOf(ref))
		if err != nil || !tx.ExpungeAnswer(d, ref.id()) {
			return notFound("attempt")
		}
		return nil
	})
}

// DeliveryOf names the delivery of an attempt.
func DeliveryOf(attempt Ref) Ref { return Ref{ID: store.DeliveryIDOf(attempt.id()), Org: attempt.Org} }

// expunge takes the right that an erasure takes, and like that leaves no bytes behind.
func (o *Outbox) expunge(ctx context.Context, ref Ref, remove func(*store.Tx) error) error {
	if err := cmp.Or(may(ctx, auth.Admin), checkOrg(ctx, &ref.Org)); err != nil {
		return err
	}
	ctx = store.WithReserve(context.WithoutCancel(ctx))
	if err := o.store.Write(ctx, store.LockOrg(ref.Org, ""), remove); err != nil {
		return err
	}
	return o.dispatcher.Compact(ctx)
}
