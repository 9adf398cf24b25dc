package outbox

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

var errIDConflict = wire.Problemf(wire.IDConflict, "id: was used before with other content; "+
	"send the same content again, or use a new id")

// Publish stores an event with a delivery for each active, matching endpoint of
// its organization. It returns once they are on disk.
func (o *Outbox) Publish(ctx context.Context, in wire.NewEvent, traceParent string) (wire.Published, error) {
	event, err := o.parseEvent(in)
	if err != nil {
		return wire.Published{}, err
	}
	givenID := event.ID
	var deliveries []*store.Delivery
	err = o.store.Write(ctx, store.LockOrg(event.Org, ""), func(tx *store.Tx) (err error) {
		event.ID = givenID
		deliveries, err = o.publish(tx, event, traceParent)
		return err
	})
	if err != nil {
		return wire.Published{}, err
	}
	published := wire.Published{ID: event.ID, Deliveries: []wire.Queued{}}
	for _, d := range deliveries {
		if d.Origin == store.Published {
			published.Deliveries = append(published.Deliveries, wire.Queued{ID: d.ID, EndpointID: d.EndpointID})
			o.dispatcher.Expect(d)
		}
	}
	return published, nil
}

func (o *Outbox) parseEvent(in wire.NewEvent) (*store.Event, error) {
	if err := checkSender(&in.Org, new("")); err != nil {
		return nil, err
	}
	event := &store.Event{Org: in.Org, ID: strings.TrimSpace(in.ID)}
	var err error
	if event.Type, err = profile.ParseType("type", in.Type); err != nil {
		return nil, err
	}
	if event.ID != "" {
		if err := checkID(event.ID); err != nil {
			return nil, err
		}
	}
	return event, o.fill(event, in.Content)
}

func (o *Outbox) publish(
	tx *store.Tx, event *store.Event, traceParent string,
) (deliveries []*store.Delivery, err error) {
	if tx.Revoked(policy.Tenant{Org: event.Org}) {
		return nil, errRevoked
	}
	endpoints := slices.DeleteFunc(slices.Clone(tx.ActiveEndpoints(event.Org)), func(e *store.Endpoint) bool {
		return !profile.Subscribes(&e.Spec, event.Type) || tx.Revoked(e.Owner())
	})
	idProblem := adoptBodyID(tx, event, endpoints)
	// A repeat gets its first result, whatever has happened to the endpoints since.
	if event.ID != "" {
		if earlier := tx.Event(event.Org, event.ID, ""); earlier != nil {
			if earlier.Type != event.Type || earlier.Form != event.Form || !bytes.Equal(earlier.Body, event.Body) {
				return nil, errIDConflict
			}
			return tx.DeliveriesOf(earlier), nil
		}
	}
	if err := cmp.Or(idProblem, o.checkBacklog(tx, event.Org, len(endpoints))); err != nil {
		return nil, err
	}

	if event.ID == "" {
		event.ID = wire.NewID("evt_")
	}
	tx.AddEvent(event)
	for _, e := range endpoints {
		deliveries = append(deliveries, addDelivery(tx, event, e, store.Published, traceParent))
	}
	return deliveries, nil
}

func addDelivery(
	tx *store.Tx, event *store.Event, e *store.Endpoint, origin store.Origin, traceParent string,
) *store.Delivery {
	d := &store.Delivery{
		Sender: e.Sender(), Origin: origin, Profile: profile.EnvelopeOf(e), Host: e.Host, TraceParent: traceParent,
	}
	dispatch.Add(tx, event, d)
	return d
}
