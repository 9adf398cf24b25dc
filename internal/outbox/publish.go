package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

var errIDConflict = wire.Problemf(wire.IDConflict, "id: was used before with other content; "+
	"send the same content again, or use a new id")

// NewEvent is the body that publishes an event.
type NewEvent struct {
	Org  string `json:"org"`
	Type string `json:"type" doc:"Such as order.paid."`
	ID   string `json:"id,omitempty" doc:"Makes the call safe to repeat; generated if left out."`
	Content
}

// Published is the answer to an event.
type Published struct {
	ID         string   `json:"id"`
	Deliveries []Queued `json:"deliveries"`
}

// Queued is one delivery of a published event.
type Queued struct {
	ID         string `json:"id"`
	EndpointID string `json:"endpoint_id"`
}

// Publish stores an event with a delivery for each active, matching endpoint of
// its organization. It returns once they are on disk.
func (o *Outbox) Publish(ctx context.Context, in NewEvent, traceParent string) (Published, error) {
	event, err := o.parseEvent(in)
	if err != nil {
		return Published{}, err
	}
	givenID := event.ID
	var deliveries []*store.Delivery
	err = o.store.Write(ctx, store.LockOrg(event.Org, ""), func(tx *store.Tx) (err error) {
		event.ID = givenID
		deliveries, err = o.publish(tx, event, traceParent)
		return err
	})
	if err != nil {
		return Published{}, err
	}
	published := Published{ID: event.ID, Deliveries: []Queued{}}
	for _, d := range deliveries {
		if d.Origin == store.Published {
			published.Deliveries = append(published.Deliveries, Queued{ID: d.ID, EndpointID: d.EndpointID})
			o.finder.expect(d)
		}
	}
	return published, nil
}

func (o *Outbox) parseEvent(in NewEvent) (*store.Event, error) {
	if err := checkSender(&in.Org, new("")); err != nil {
		return nil, err
	}
	event := &store.Event{Org: in.Org, ID: strings.TrimSpace(in.ID)}
	var err error
	if event.Type, err = parseType("type", in.Type); err != nil {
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
	if tx.Revoked(store.Subject{Org: event.Org}) {
		return nil, errRevoked
	}
	endpoints := slices.DeleteFunc(slices.Clone(tx.ActiveEndpoints(event.Org)), func(e *store.Endpoint) bool {
		return !subscribes(&e.Spec, event.Type) || tx.Revoked(ownerOf(e))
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
		Sender: senderOf(e), Origin: origin, Profile: envelopeOf(e), Host: e.Host, TraceParent: traceParent,
	}
	tx.AddDelivery(event, d)
	return d
}

// NewDelivery is the body that queues one delivery to a URL.
type NewDelivery struct {
	wire.Draft
	RetrySchedule []string `json:"retry_schedule,omitempty" doc:"The waits between attempts; 1m 5m 15m 1h 3h 6h 12h if left out."`
}

// Enqueue stores a delivery to a URL of its own. It returns once that is on disk.
func (o *Outbox) Enqueue(ctx context.Context, in NewDelivery, traceParent string) (Delivery, error) {
	request, err := o.config.Composer.Compose(&in.Draft)
	if err != nil {
		return Delivery{}, err
	}
	destination := &store.Destination{Envelope: in.Envelope, RetrySchedule: longSchedule}
	if in.RetrySchedule != nil {
		if destination.RetrySchedule, err = parseSchedule(in.RetrySchedule); err != nil {
			return Delivery{}, err
		}
	}
	target, err := o.checkURL(request.URL, subjectOf(request.Sender))
	if err != nil {
		return Delivery{}, err
	}
	// A hash, because the URL may hold a secret and this column is not encrypted.
	scope := sha256.Sum256([]byte(target.Scheme + "://" + target.Authority() + target.RequestURI))
	event := &store.Event{
		Org: request.Org, ID: request.ID, Scope: hex.EncodeToString(scope[:16]), Form: store.Payload,
		Body: request.Body,
	}

	var d *store.Delivery
	var attempts []wire.Attempt
	err = o.store.Write(ctx, store.LockOrg(event.Org, ""), func(tx *store.Tx) error {
		if tx.Revoked(subjectOf(request.Sender)) {
			return errRevoked
		}
		if earlier := tx.Event(event.Org, event.ID, event.Scope); earlier != nil {
			for _, only := range tx.DeliveriesOf(earlier) {
				if bytes.Equal(earlier.Body, event.Body) && sameDestination(*only.Destination, *destination) {
					d, attempts = tx.DeliveryWithAttempts(only.ID)
					return nil
				}
			}
			return errIDConflict
		}
		if err := o.checkBacklog(tx, event.Org, 1); err != nil {
			return err
		}
		d = &store.Delivery{
			Sender: request.Sender, Origin: store.Direct, Destination: destination, Host: target.Host,
			TraceParent: traceParent,
		}
		tx.AddEvent(event)
		tx.AddDelivery(event, d)
		return nil
	})
	if err != nil {
		return Delivery{}, err
	}
	o.finder.expect(d)
	return viewDelivery(d, attempts), nil
}

// sameDestination leaves out the URL, which the event's scope has settled.
func sameDestination(a, b store.Destination) bool {
	aHeader, _ := a.Headers.HTTP() // Both have been composed.
	bHeader, _ := b.Headers.HTTP()
	a.URL, a.Headers, b.URL, b.Headers = "", nil, "", nil
	return reflect.DeepEqual(a, b) && maps.EqualFunc(aHeader, bHeader, slices.Equal)
}
