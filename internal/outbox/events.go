package outbox

import (
	"context"
	"slices"
	"strings"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

var errUnreadableEvent = unreadable("event", "erase it")

// EventQuery asks for a page of events.
type EventQuery struct {
	Query
	Type, Since, Until string
}

// Events lists published events, also those that matched no endpoint.
func (o *Outbox) Events(ctx context.Context, query EventQuery) (list wire.List[wire.EventRow], err error) {
	page, err := query.page(ctx)
	if err != nil {
		return list, err
	}
	filter := store.EventFilter{Org: query.Org, Type: query.Type}
	filter.Period, err = parsePeriod(query.Since, query.Until)
	if err != nil {
		return list, err
	}
	err = o.read(ctx, func(r *store.Reader) error {
		list = newList(r.PublishedEvents(filter, page), page, func(e *store.Event) (int64, wire.EventRow) {
			return e.Seq, viewEventRow(e)
		})
		return nil
	})
	return list, err
}

// Event returns one published event, with its content and its deliveries.
func (o *Outbox) Event(ctx context.Context, ref Ref) (view wire.Event, err error) {
	err = o.read(ctx, func(r *store.Reader) error {
		event, err := findEvent(ctx, r, ref)
		if err == nil {
			view, err = viewContent(event)
		}
		if err == nil {
			deliveries := r.DeliveriesOf(event)
			view.Deliveries, view.PassedOver = viewRows(r, deliveries...), passedOver(r, event, deliveries)
		}
		return err
	})
	return view, err
}

// EventAlone is Event without what became of it.
func (o *Outbox) EventAlone(ctx context.Context, ref Ref) (view wire.Event, err error) {
	err = o.read(ctx, func(r *store.Reader) error {
		event, err := findEvent(ctx, r, ref)
		if err == nil {
			view, err = viewContent(event)
		}
		return err
	})
	return view, err
}

func viewContent(event *store.Event) (wire.Event, error) {
	view := wire.Event{EventRow: viewEventRow(event)}
	switch {
	case event.Unreadable:
		return wire.Event{}, errUnreadableEvent
	case event.Form == store.Data:
		view.Data = event.Body
	case event.Form == store.Payload:
		view.Payload = event.Body
	}
	return view, nil
}

// findEvent keeps the letter case of the id, which is the publisher's own.
func findEvent(ctx context.Context, r *store.Reader, ref Ref) (*store.Event, error) {
	id, orgs := strings.TrimSpace(ref.ID), []string{ref.Org}
	if id == "" || checkName("id", id) != nil {
		return nil, notFound("event")
	}
	if ref.Org == "" {
		orgs = r.OrgsWithEvent(id)
	}
	orgs = slices.DeleteFunc(orgs, func(org string) bool { return !ref.admits(ctx, org) })
	if len(orgs) > 1 {
		return nil, wire.BadField("org", "several organizations have an event of this id; give ?org=")
	}
	for _, org := range orgs {
		if event := r.Event(org, id, ""); event != nil {
			return event, nil
		}
		if id := r.EventIDOf(org, id); id != "" {
			return findEvent(ctx, r, Ref{ID: id, Org: org})
		}
	}
	return nil, notFound("event")
}

func viewEventRow(e *store.Event) wire.EventRow {
	return wire.EventRow{
		ID: e.ID, Org: e.Org, Type: e.Type, OrderingKey: e.OrderingKey, EndpointIDs: e.EndpointIDs,
		Alias: e.Alias, Expunged: e.Form == store.Expunged,
		Channels: e.Channels, Timestamp: e.Timestamp(), CreatedAt: e.CreatedAt,
	}
}

// EventTypes lists the types published within the retention period.
func (o *Outbox) EventTypes(ctx context.Context, query Query) (list wire.List[wire.EventType], err error) {
	page, err := query.page(ctx)
	if err != nil {
		return list, err
	}
	err = o.read(ctx, func(r *store.Reader) error {
		list = newList(r.EventTypes(query.tenant(), page), page, func(t store.EventType) (int64, wire.EventType) {
			return t.Seq, wire.EventType{Type: t.Name, FirstPublishedAt: t.FirstAt, LastPublishedAt: t.LastAt}
		})
		return nil
	})
	return list, err
}
