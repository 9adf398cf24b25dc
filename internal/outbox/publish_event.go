package outbox

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

const maxEndpointIDs = 100

// publication is one event on its way into the store, and what became of it.
type publication struct {
	event *store.Event
	// givenID is the caller's. If the payload gives none either, defaultID serves, or else spareID, which is
	// new. The event's own is settled in the write, which may be run again.
	givenID, defaultID, spareID string
	filtering                   filtering

	// refusal is why the event is not stored.
	refusal error
	// repeats is an earlier publication of the same write that has this id and content.
	repeats    *publication
	endpoints  []*store.Endpoint
	deliveries []*store.Delivery
}

// newPublication checks all that needs no database.
func (o *Outbox) newPublication(ctx context.Context, in wire.NewEvent) *publication {
	event, err := o.parseEvent(ctx, in)
	return &publication{
		event: event, refusal: err,
		givenID: strings.TrimSpace(in.ID), defaultID: in.DefaultID, spareID: wire.NewID("evt_"),
	}
}

func (o *Outbox) parseEvent(ctx context.Context, in wire.NewEvent) (*store.Event, error) {
	if err := checkOrg(ctx, &in.Org); err != nil {
		return nil, err
	}
	caller := auth.From(ctx)
	event := &store.Event{
		Org: in.Org, ID: strings.TrimSpace(in.ID), Caller: caller.Name(), Credential: caller.Credential().String(),
		Alias: strings.TrimSpace(in.Alias), OrderingKey: strings.TrimSpace(in.OrderingKey),
	}
	var err error
	event.Type, err = profile.ParseType("type", in.Type)
	if err != nil {
		return nil, err
	}
	if event.ID != "" {
		if err := checkID(event.ID); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(checkName("alias", event.Alias), checkName("ordering_key", event.OrderingKey)); err != nil {
		return nil, err
	}
	event.EndpointIDs, err = parseEndpointIDs(in.EndpointIDs)
	if err != nil {
		return nil, err
	}
	if len(in.Channels) > 0 {
		event.Channels, err = profile.ParseChannels(in.Channels)
	}
	if err != nil {
		return nil, err
	}
	event.HappenedAt, err = parseTimestamp(in.Timestamp)
	if err != nil {
		return nil, err
	}
	return event, o.fill(event, in.Content)
}

// parseEndpointIDs refuses null and [], as an unset variable must not widen an event to all endpoints.
func parseEndpointIDs(given wire.Optional[[]string]) (ids []string, err error) {
	if !given.Given {
		return nil, nil
	}
	if given.Value == nil || len(*given.Value) == 0 || len(*given.Value) > maxEndpointIDs {
		return nil, wire.BadField("endpoint_ids", "a list has 1 to %d ids; leave it out for all endpoints",
			maxEndpointIDs)
	}
	for i, text := range *given.Value {
		id, err := uuid.Parse(strings.TrimSpace(text))
		if err != nil {
			return nil, wire.BadField("endpoint_ids", "entry %d is not an endpoint's id, which is a UUID", i)
		}
		ids = append(ids, id.String())
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func parseTimestamp(text string) (time.Time, error) {
	if strings.TrimSpace(text) == "" {
		return time.Time{}, nil
	}
	t, err := ParseTime("timestamp", text)
	t = t.UTC().Truncate(time.Microsecond)
	if err == nil && (t.Year() < 1970 || t.Year() > 9999) {
		err = wire.BadField("timestamp", "must lie in the years 1970 to 9999")
	}
	return t, err
}

// addresses reports whether an event is meant for an endpoint.
func addresses(event *store.Event, e *store.Endpoint) bool {
	return mismatch(event, e.ID, e.Subscription()) == ""
}

// mismatch says why an event is not meant for an endpoint with this subscription. It is empty if it is.
func mismatch(event *store.Event, endpointID string, s store.Subscription) wire.PassReason {
	if event.EndpointIDs != nil && !slices.Contains(event.EndpointIDs, endpointID) {
		return wire.NotListed
	}
	return profile.Mismatch(s, event)
}

// sameEvent reports whether one event repeats another of its id.
func sameEvent(a, b *store.Event) bool {
	return !a.Unreadable && a.Type == b.Type && a.Form == b.Form && bytes.Equal(a.Body, b.Body) &&
		a.OrderingKey == b.OrderingKey && slices.Equal(a.EndpointIDs, b.EndpointIDs) &&
		slices.Equal(a.Channels, b.Channels) && a.Alias == b.Alias && a.HappenedAt.Equal(b.HappenedAt)
}

// answer is what the caller is told, once the write is on disk.
func (p *publication) answer() wire.Published {
	if p.repeats != nil {
		return p.repeats.answer()
	}
	published := wire.Published{ID: p.event.ID, Deliveries: []wire.Queued{}, CreatedAt: p.event.CreatedAt}
	for _, d := range p.deliveries {
		published.Deliveries = append(published.Deliveries, wire.Queued{ID: d.ID, EndpointID: d.EndpointID})
	}
	return published
}
