package svix

import (
	"cmp"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// The statuses of a message at an endpoint, and of an attempt.
const (
	success = iota
	pending
	fail
	sending
)

var (
	statusTexts = [...]string{success: "success", pending: "pending", fail: "fail", sending: "sending"}
	statuses    = map[wire.Status]int{
		wire.Delivered: success, wire.Pending: pending, wire.Retrying: sending, wire.Failed: fail, wire.Cancelled: fail,
	}
)

type status struct {
	Status     int    `json:"status"`
	StatusText string `json:"statusText,omitzero"`
}

func (c *call) statusOf(number int) status {
	return status{number, unlessStrict(c, statusTexts[number])}
}

// endpointMessage is a delivery in the list of an endpoint's messages.
type endpointMessage struct {
	message
	status
	NextAttempt *time.Time `json:"nextAttempt"`
}

// messageEndpoint is a delivery in the list of a message's endpoints.
type messageEndpoint struct {
	endpointBase
	status
	NextAttempt *time.Time `json:"nextAttempt"`
}

// deliveriesOf is a source over the deliveries that a query finds, without the direct ones, which have no endpoint.
func deliveriesOf[T any](c *call, query outbox.DeliveryQuery, view func(*wire.DeliveryRow) (*T, int, error)) source[T] {
	return paged(c,
		func(q outbox.Query) (wire.List[wire.DeliveryRow], error) {
			query.Query = q
			return c.Outbox.Deliveries(c.context(), query)
		},
		func(d *wire.DeliveryRow) (*T, int, error) {
			if d.EventType == "" {
				return nil, 0, nil
			}
			return view(d)
		})
}

func (c *call) messagesOfEndpoint(*none) (List[endpointMessage], error) {
	f, filtersErr := c.filters()
	e, err := c.endpointInPath()
	if err := cmp.Or(filtersErr, err); err != nil {
		return List[endpointMessage]{}, err
	}
	c.SetEndpoint(&e)
	query := outbox.DeliveryQuery{EndpointID: e.ID, EventType: f.onlyType(), Since: stamp(f.after)}
	return list(c, newestFirst, deliveriesOf(c, query, func(d *wire.DeliveryRow) (*endpointMessage, int, error) {
		if !f.passStatus(statuses[d.Status]) || !f.passType(d.EventType) {
			return nil, 0, nil
		}
		event, err := c.Outbox.EventAlone(c.context(), c.ref(d.EventID))
		if err != nil || !f.passEvent(&event.EventRow) || !f.passTime(event.CreatedAt) {
			return nil, 0, err
		}
		m := c.withContent(&event)
		return &endpointMessage{m, c.statusOf(statuses[d.Status]), d.NextAttemptAt}, len(m.Payload), nil
	}))
}

func (c *call) endpointsOfMessage(*none) (List[messageEndpoint], error) {
	event, err := c.eventInPath()
	if err != nil {
		return List[messageEndpoint]{}, err
	}
	return list(c, newestFirst, deliveriesOf(c, outbox.DeliveryQuery{EventID: event.ID},
		func(d *wire.DeliveryRow) (*messageEndpoint, int, error) {
			e, err := c.viewEndpoint(c.Outbox.Endpoint(c.context(), c.ref(d.EndpointID)))
			return &messageEndpoint{e.endpointBase, c.statusOf(statuses[d.Status]), d.NextAttemptAt}, 0, err
		}))
}

func (s *server) addDeliveryRoutes() {
	route(s, operation{pattern: "GET " + endpointPath + "/msg", query: messageQuery("status")}, (*call).messagesOfEndpoint)
	route(s, operation{pattern: "GET " + messagePath + "/endpoint", query: []string{"limit", "iterator"}}, (*call).endpointsOfMessage)
}
