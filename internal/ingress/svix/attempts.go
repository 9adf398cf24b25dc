package svix

import (
	"cmp"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

type attempt struct {
	status
	ID                 string    `json:"id"`
	MsgID              string    `json:"msgId"`
	EndpointID         string    `json:"endpointId"`
	URL                string    `json:"url"`
	Response           string    `json:"response"`
	ResponseStatusCode int       `json:"responseStatusCode"`
	ResponseDurationMS int64     `json:"responseDurationMs"`
	TriggerType        int       `json:"triggerType"`
	Timestamp          time.Time `json:"timestamp"`
}

// viewAttempt returns nil for one that the filters leave out.
func (c *call) viewAttempt(a *wire.Attempt, e *wire.Endpoint, f filters) *attempt {
	view := &attempt{
		status: c.statusOf(fail), ID: a.ID, MsgID: a.EventID, EndpointID: endpointIDOf(e.ID, e.Alias), URL: cmp.Or(a.URL, e.URL),
		ResponseStatusCode: a.Status, ResponseDurationMS: a.DurationMS, Timestamp: a.StartedAt,
	}
	if a.Code == proxy.Delivered {
		view.status = c.statusOf(success)
	}
	if a.Trigger == wire.Manual {
		view.TriggerType = 1
	}
	if !f.passStatus(view.Status) || !f.passTime(a.StartedAt) || !f.passAnswer(a.Status) {
		return nil
	}
	switch {
	case !c.wantsContent():
	case a.ResponseExpunged:
		view.Response = "EXPUNGED"
	case a.Status == 0: // Applications show this to their customers.
		view.Response = strings.TrimSuffix(string(a.Code)+": "+pages.ForCustomers(*a).Detail, ": ")
	default:
		view.Response, c.Noteworthy = a.ResponseBody, true
	}
	return view
}

// endpointOf returns a delivery's endpoint, or only its id if it has been deleted.
func (c *call) endpointOf(d *wire.DeliveryRow) (wire.Endpoint, error) {
	e, err := c.Outbox.Endpoint(c.context(), c.ref(d.EndpointID))
	if isNotFound(err) {
		return wire.Endpoint{ID: d.EndpointID}, nil
	}
	return e, err
}

// attemptsOf is a source over the attempts of the deliveries that a query finds, each delivery's together.
// A position has three parts with dots between: the delivery's position, its id, and the attempt's index.
func (c *call) attemptsOf(query outbox.DeliveryQuery, f filters) source[attempt] {
	deliveries := deliveriesOf(c, query, func(d *wire.DeliveryRow) (*string, int, error) {
		if !f.passType(d.EventType) || d.AttemptCount == 0 {
			return nil, 0, nil
		}
		return &d.ID, 0, nil
	})
	return func(from string, ascending bool) iter.Seq2[row[attempt], error] {
		return func(yield func(row[attempt], error) bool) {
			for delivery, err := range resumed(deliveries, from, ascending) {
				var rows []row[attempt]
				if err == nil {
					rows, err = c.attemptRows(delivery, f)
				}
				if err != nil {
					yield(row[attempt]{}, err)
					return
				}
				for _, r := range beyond(rows, positionWithin(delivery, from), ascending) {
					if !yield(r, nil) {
						return
					}
				}
			}
		}
	}
}

// resumed gives the deliveries beyond an attempt's position. It starts with that attempt's own, which may have more.
func resumed(deliveries source[string], from string, ascending bool) iter.Seq2[row[string], error] {
	cursor, rest, _ := strings.Cut(from, ".")
	id, _, _ := strings.Cut(rest, ".")
	return func(yield func(row[string], error) bool) {
		if id == "" || yield(row[string]{position: cursor, item: &id}, nil) {
			deliveries(cursor, ascending)(yield)
		}
	}
}

// positionWithin returns the position if it is that of one of the delivery's attempts, and otherwise none.
func positionWithin(delivery row[string], position string) string {
	if !strings.HasPrefix(position, delivery.position+".") {
		return ""
	}
	return position
}

// attemptRows gives a delivery that has no attempt to show a row all the same, so that it counts as looked at.
func (c *call) attemptRows(listed row[string], f filters) ([]row[attempt], error) {
	nothing := []row[attempt]{{position: listed.position}}
	if listed.item == nil {
		return nothing, nil
	}
	d, err := c.Outbox.Delivery(c.context(), c.ref(*listed.item))
	var e wire.Endpoint
	var event wire.Event
	if err == nil {
		e, err = c.endpointOf(&d.DeliveryRow)
	}
	if err == nil && f.channel != "" {
		event, err = c.Outbox.EventAlone(c.context(), c.ref(d.EventID))
	}
	if isNotFound(err) || err == nil && f.channel != "" && !f.passEvent(&event.EventRow) {
		return nothing, nil
	}
	rows := make([]row[attempt], len(d.Attempts))
	for i := range rows {
		rows[i] = row[attempt]{position: fmt.Sprintf("%s.%s.%06d", listed.position, d.ID, i), item: c.viewAttempt(&d.Attempts[i], &e, f)}
	}
	return rows, err
}

func (c *call) attemptsByEndpoint(*none) (List[attempt], error) {
	f, filtersErr := c.filters()
	e, err := c.endpointInPath()
	if err := cmp.Or(filtersErr, err); err != nil {
		return List[attempt]{}, err
	}
	c.SetEndpoint(&e)
	return list(c, byMessage, c.attemptsOf(outbox.DeliveryQuery{EndpointID: e.ID, EventType: f.onlyType(), Until: stamp(f.before)}, f))
}

func (c *call) attemptsByMessage(*none) (List[attempt], error) {
	f, filtersErr := c.filters()
	event, err := c.eventInPath()
	var e wire.Endpoint
	if err == nil && c.query.Has("endpoint_id") {
		e, err = c.readEndpoint(c.query.Get("endpoint_id"))
	}
	if err := cmp.Or(filtersErr, err); err != nil {
		return List[attempt]{}, err
	}
	return list(c, byMessage, c.attemptsOf(outbox.DeliveryQuery{EventID: event.ID, EndpointID: e.ID}, f))
}

// attemptInPath also returns its delivery.
func (c *call) attemptInPath() (*wire.Attempt, *wire.DeliveryRow, error) {
	event, err := c.eventInPath()
	if err != nil {
		return nil, nil, err
	}
	id := strings.ToLower(strings.TrimSpace(c.r.PathValue("attempt_id")))
	d, err := c.Outbox.Delivery(c.context(), outbox.DeliveryOf(c.ref(id)))
	i := slices.IndexFunc(d.Attempts, func(a wire.Attempt) bool { return a.ID == id && a.EventID == event.ID })
	switch {
	case err != nil && !isNotFound(err):
		return nil, nil, err
	case i < 0:
		return nil, nil, wire.Problemf(wire.NotFound, "the message has no such attempt")
	}
	c.Line.Object, c.Line.DeliveryID = id, d.ID
	return &d.Attempts[i], &d.DeliveryRow, nil
}

func (s *server) addAttemptRoutes() {
	route(s, operation{pattern: "GET /app/{app_id}/attempt/endpoint/{endpoint_id}", query: messageQuery("status", "status_code_class")},
		(*call).attemptsByEndpoint)
	route(s, operation{
		pattern: "GET /app/{app_id}/attempt/msg/{msg_id}", query: messageQuery("status", "status_code_class", "endpoint_id"),
	}, (*call).attemptsByMessage)
	route(s, operation{pattern: "GET " + messagePath + "/attempt/{attempt_id}"}, func(c *call, _ *none) (*attempt, error) {
		a, d, err := c.attemptInPath()
		if err != nil {
			return nil, err
		}
		e, err := c.endpointOf(d)
		return c.viewAttempt(a, &e, filters{}), err
	})
	route(s, operation{
		pattern: "DELETE " + messagePath + "/attempt/{attempt_id}/content", status: http.StatusNoContent, noteworthy: true,
	}, func(c *call, _ *none) (none, error) {
		a, _, err := c.attemptInPath()
		if err != nil {
			return none{}, err
		}
		return none{}, s.Outbox.ExpungeAnswer(c.context(), c.ref(a.ID))
	})
}
