package pages

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const maxPassedShown = 50

// Search is what the query of a list of deliveries finds.
type Search struct {
	Table[wire.DeliveryRow]
	// Event is the one of the query's id, if there is one.
	Event *Event
	// NoEvent is set if nothing at all has that id.
	NoEvent bool
}

// Event is the card that shows one, without its content, and why endpoints got no delivery of it.
type Event struct {
	wire.EventRow
	Deliveries int
	PassedOver []PassedOver
	// More counts the older endpoints that are left out of PassedOver.
	More int
}

// PassedOver is an endpoint that got no delivery of an event. It has no Name if it has been deleted.
type PassedOver struct {
	wire.PassedOver
	Name string
}

// Search lists the deliveries of a tenant that the page's query asks for. Its "event_id" may be a delivery's id too.
func (v *Visit) Search(of outbox.Query) (Search, error) {
	found := Search{Table: Table[wire.DeliveryRow]{Visit: v}}
	query, err := v.deliveryQuery(of)
	if err != nil {
		return found, err
	}
	var only string // The id of the one delivery that is asked for, which is looked for among its event's.
	if strings.HasPrefix(strings.ToLower(query.EventID), "dlv_") {
		if d, err := v.site.config.Outbox.Delivery(v.Context(), outbox.Ref{ID: query.EventID, Org: of.Org}); err == nil {
			only, query.Org, query.EventID = d.ID, d.Org, d.EventID
			query.EndpointID = cmp.Or(query.EndpointID, d.EndpointID)
		}
	}
	list, err := v.site.config.Outbox.Deliveries(v.Context(), query)
	if err != nil {
		return found, err
	}
	found.Table = NewTable(v, list)
	switch {
	case only != "":
		found.Rows = slices.DeleteFunc(found.Rows, func(d wire.DeliveryRow) bool { return d.ID != only })
	case query.EventID != "":
		found.Event, err = v.event(outbox.Ref{ID: query.EventID, Org: of.Org})
	}
	switch {
	case err == nil, len(found.Rows) > 0: // The rows are of use without their event.
	case wire.AsProblem(err).Code == wire.NotFound:
		found.NoEvent = true
	default:
		return found, err
	}
	return found, nil
}

func (v *Visit) deliveryQuery(of outbox.Query) (outbox.DeliveryQuery, error) {
	query := outbox.DeliveryQuery{
		Query: of, EndpointID: v.Query.Get("endpoint_id"), EventID: v.Query.Get("event_id"),
		EventType: v.Query.Get("event_type"), Status: v.Query.Get("status"),
	}
	within, withinErr := v.startOf("within")
	since, sinceErr := v.timeIn("since")
	until, untilErr := v.timeIn("until")
	if !until.IsZero() && !until.After(since) {
		untilErr = wire.BadField("until", "must be after the start of the period")
	}
	if within.After(since) {
		since = within
	}
	if !since.IsZero() {
		query.Since = since.Format(time.RFC3339)
	}
	if !until.IsZero() {
		query.Until = until.Format(time.RFC3339)
	}
	return query, cmp.Or(withinErr, sinceErr, untilErr)
}

func (v *Visit) event(ref outbox.Ref) (*Event, error) {
	stored, err := v.site.config.Outbox.Event(v.Context(), ref)
	if err != nil {
		return nil, err
	}
	event := &Event{EventRow: stored.EventRow, Deliveries: len(stored.Deliveries)}
	event.More = max(len(stored.PassedOver)-maxPassedShown, 0)
	for _, passed := range stored.PassedOver[event.More:] {
		name := v.endpointName(outbox.Ref{ID: passed.EndpointID, Org: stored.Org})
		event.PassedOver = append(event.PassedOver, PassedOver{passed, name})
	}
	return event, nil
}
