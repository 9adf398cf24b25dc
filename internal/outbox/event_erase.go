package outbox

import (
	"cmp"
	"context"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

// Erase removes one event, or all of an organization. A revocation in force
// stays, as an erasure must not lift a suspension. It is safe to repeat.
func (o *Outbox) Erase(ctx context.Context, in wire.Erasure) (erased wire.Erased, err error) {
	if err := may(ctx, auth.Admin); err != nil {
		return erased, err
	}
	eventID, err := narrowing("event_id", in.EventID)
	if err == nil && eventID != "" {
		err = checkEventID(eventID)
	}
	if err := cmp.Or(checkOrg(ctx, &in.Org), err); err != nil {
		return erased, err
	}
	if err := o.store.Read(ctx, func(r *store.Reader) error { return checkExact(r, policy.Tenant{Org: in.Org}) }); err != nil {
		return erased, err
	}
	ctx = store.WithReserve(context.WithoutCancel(ctx))
	for more := true; more; {
		var step wire.Erased
		err := o.store.Write(ctx, store.LockOrg(in.Org, ""), func(tx *store.Tx) error {
			step, more = eraseSome(tx, in.Org, eventID)
			if !more {
				o.eraseTraces(tx, in.Org, eventID)
			}
			return nil
		})
		if err := cmp.Or(err, o.dispatcher.Err()); err != nil {
			return erased, err
		}
		erased = wire.Erased{
			Events: erased.Events + step.Events, Deliveries: erased.Deliveries + step.Deliveries,
			Endpoints: erased.Endpoints + step.Endpoints,
		}
	}
	return erased, o.dispatcher.Compact(ctx)
}

func eraseSome(tx *store.Tx, org, eventID string) (erased wire.Erased, more bool) {
	var events []*store.Event
	var endpoints []*store.Endpoint
	if eventID != "" {
		events = tx.EventsWithID(org, eventID, store.Chunk)
	} else {
		events = tx.EventsAfter(org, 0, store.Chunk)
	}
	found := len(events)
	events = tx.OneStepOf(events)
	more = found == store.Chunk || found > len(events)
	// Endpoints go last: while they are disabled and still there, their ids cannot be created anew.
	switch {
	case eventID != "":
	case more:
		retireEndpoints(tx, org)
	default:
		endpoints = tx.Endpoints(policy.Tenant{Org: org}, "", store.Page{Limit: store.Chunk})
		more = len(endpoints) == store.Chunk
	}
	deliveries := tx.DeliveriesOf(events...)
	tx.DeleteEvents(events, deliveries)
	for _, e := range endpoints {
		tx.DeleteEndpoint(e)
	}
	erased = wire.Erased{Events: len(events), Deliveries: len(deliveries), Endpoints: len(endpoints)}
	return erased, more
}

func retireEndpoints(tx *store.Tx, org string) {
	for _, status := range []store.EndpointStatus{store.EndpointActive, store.EndpointPending} {
		for _, e := range tx.Endpoints(policy.Tenant{Org: org}, status, store.Page{Limit: store.Chunk}) {
			dispatch.Retire(tx, e)
		}
	}
}

func (o *Outbox) eraseTraces(tx *store.Tx, org, eventID string) {
	tx.EraseTraces(org, eventID)
	if eventID != "" {
		return
	}
	for _, g := range []limitGroup{o.verifying(), o.managing()} {
		for _, b := range g.buckets(policy.Tenant{Org: org}) {
			tx.ForgetOperations(b.key)
		}
	}
}
