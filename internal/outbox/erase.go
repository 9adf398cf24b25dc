package outbox

import (
	"cmp"
	"context"

	"github.com/postern/postern/internal/outbox/store"
)

// Erasure is the body of an erasure.
type Erasure struct {
	Org     string           `json:"org"`
	EventID Optional[string] `json:"event_id,omitzero" nullable:"false" doc:"Left out, all that is stored for the organization goes."`
}

// Erased counts what an erasure removed.
type Erased struct {
	Events     int `json:"events"`
	Deliveries int `json:"deliveries"`
	Endpoints  int `json:"endpoints"`
}

// Erase removes one event, or all of an organization. A revocation in force
// stays, as an erasure must not lift a suspension. It is safe to repeat.
func (o *Outbox) Erase(ctx context.Context, in Erasure) (erased Erased, err error) {
	eventID, err := narrowing("event_id", in.EventID)
	if err == nil && eventID != "" {
		err = checkID(eventID)
	}
	if err := cmp.Or(checkSender(&in.Org, new("")), err); err != nil {
		return erased, err
	}
	ctx = context.WithoutCancel(ctx)
	for more := true; more; {
		var step Erased
		err := o.store.Write(ctx, store.LockOrg(in.Org, ""), func(tx *store.Tx) error {
			if step = eraseSome(tx, in.Org, eventID); step.Events < chunk && step.Endpoints < chunk {
				o.eraseTraces(tx, in.Org, eventID)
			}
			return nil
		})
		if err := cmp.Or(err, o.life.Err()); err != nil {
			return erased, err
		}
		more = step.Events == chunk || step.Endpoints == chunk
		erased = Erased{
			erased.Events + step.Events, erased.Deliveries + step.Deliveries, erased.Endpoints + step.Endpoints,
		}
	}
	return erased, o.store.Compact(ctx)
}

func eraseSome(tx *store.Tx, org, eventID string) Erased {
	var events []*store.Event
	var endpoints []*store.Endpoint
	if eventID != "" {
		events = tx.EventsWithID(org, eventID, chunk)
	} else {
		events = tx.EventsAfter(org, 0, chunk)
		endpoints = tx.Endpoints(store.Subject{Org: org}, "", store.Page{Limit: chunk})
	}
	deliveries := tx.DeliveriesOf(events...)
	tx.DeleteEvents(events, deliveries)
	for _, e := range endpoints {
		tx.DeleteEndpoint(e)
	}
	return Erased{Events: len(events), Deliveries: len(deliveries), Endpoints: len(endpoints)}
}

func (o *Outbox) eraseTraces(tx *store.Tx, org, eventID string) {
	tx.EraseTraces(org, eventID)
	if eventID != "" {
		return
	}
	for _, g := range []group{o.verifying(), o.managing()} {
		for _, b := range g.buckets(store.Subject{Org: org}) {
			tx.ForgetOperations(b.key)
		}
	}
}
