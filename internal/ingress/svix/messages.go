package svix

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const (
	messagePath = "/app/{app_id}/msg/{msg_id}"
	// longestRetention is Svix's default, which older SDKs send by themselves.
	longestRetention = 90 * 24 * time.Hour
)

var noContent, expiredContent = json.RawMessage(`{}`), json.RawMessage(`{"expired":true}`)

type message struct {
	ID        string          `json:"id"`
	EventID   *string         `json:"eventId"`
	EventType string          `json:"eventType"`
	Channels  []string        `json:"channels"`
	Payload   json.RawMessage `json:"payload"`
	Timestamp time.Time       `json:"timestamp"`
}

type messageIn struct {
	EventType              string          `json:"eventType"`
	EventID                *string         `json:"eventId"`
	Payload                json.RawMessage `json:"payload"`
	Channels               []string        `json:"channels"`
	Application            *applicationIn  `json:"application"`
	PayloadRetentionPeriod *int            `json:"payloadRetentionPeriod"`
	PayloadRetentionHours  *int            `json:"payloadRetentionHours"`
	Tags                   unsupported     `json:"tags"`
	TransformationsParams  unsupported     `json:"transformationsParams"`
	DeliverAt              unsupported     `json:"deliverAt"`
}

type exampleIn struct {
	EventType    string `json:"eventType"`
	ExampleIndex int    `json:"exampleIndex"`
}

func viewMessage(e *wire.EventRow) message {
	return message{e.ID, orNull(e.Alias), e.Type, e.Channels, noContent, e.CreatedAt}
}

// withContent gives the message its payload, unless the call wants none, and the call a line for having read it.
func (c *call) withContent(e *wire.Event) message {
	m := viewMessage(&e.EventRow)
	switch {
	case !c.wantsContent():
	case e.Expunged:
		m.Payload = expiredContent
	default:
		m.Payload, c.Noteworthy = slices.Concat(e.Data, e.Payload), true
	}
	return m
}

// checkRetention refuses a period by the end of which the payload would still be stored.
func (c *call) checkRetention(field string, count *int, unit time.Duration) error {
	if count != nil && float64(*count) < min(c.Retention, longestRetention).Hours()/unit.Hours() {
		return wire.BadField(field, "Postern keeps every payload for POSTERN_RETENTION, which is longer; "+
			"lower that, or expunge the message")
	}
	return nil
}

func (c *call) createMessage(in *messageIn) (message, error) {
	err := cmp.Or(
		checkUID("eventId", in.EventID, "msg_"), in.Tags.refuse("tags", "use channels"),
		in.TransformationsParams.refuse("transformationsParams", "a payload is JSON, and is sent as it is"),
		in.DeliverAt.refuse("deliverAt", "create the message when it is due"),
		c.checkRetention("payloadRetentionPeriod", in.PayloadRetentionPeriod, 24*time.Hour),
		c.checkRetention("payloadRetentionHours", in.PayloadRetentionHours, time.Hour),
	)
	if err == nil && (len(in.Payload) == 0 || string(in.Payload) == "null") {
		err = wire.BadField("payload", "is missing")
	}
	if err == nil {
		err = c.requireApp(in.Application)
	}
	if err != nil {
		return message{}, err
	}
	return c.publish(wire.NewEvent{
		Type: in.EventType, Alias: valueOf(in.EventID), Channels: in.Channels, Content: wire.Content{Data: in.Payload},
	})
}

func (c *call) publish(event wire.NewEvent) (message, error) {
	event.Org, event.ID = c.org, c.newID("msg_")
	wire.Trim(&event.Type, &event.Alias)
	published, err := c.Outbox.Publish(c.context(), event, ingress.TraceParent(c.r))
	m := message{event.ID, orNull(event.Alias), event.Type, event.Channels, noContent, published.CreatedAt}
	if c.wantsContent() {
		m.Payload = event.Data
	}
	return m, err
}

func (c *call) sendExample(in *exampleIn) (message, error) {
	e, err := c.endpointInPath()
	if err != nil {
		return message{}, err
	}
	entry, err := c.Outbox.CatalogueEntry(c.context(), in.EventType)
	if err != nil {
		return message{}, err
	}
	examples := examplesOf(entry.Schema)
	if len(examples) == 0 && len(entry.Example) > 0 {
		examples = append(examples, entry.Example)
	}
	switch {
	case in.ExampleIndex < 0 || in.ExampleIndex >= len(examples):
		return message{}, wire.BadField("type", "has no such example; give its schema some examples")
	case e.Status != wire.EndpointActive:
		return message{}, wire.Problemf(wire.WrongState, "the endpoint is disabled, or has not passed its challenge")
	}
	example := wire.Content{Data: examples[in.ExampleIndex]}
	preview, err := c.Outbox.Preview(c.context(), c.ref(e.ID), wire.Sample{Test: wire.Test{Type: entry.Type, Content: example}})
	if err == nil && !preview.Matches {
		err = wire.BadField("type", "is not one that the endpoint subscribes to")
	}
	if err != nil {
		return message{}, err
	}
	return c.publish(wire.NewEvent{
		Type: entry.Type, Channels: e.Channels, EndpointIDs: wire.Some([]string{e.ID}), Content: example,
	})
}

// eventInPath also puts the message on the call's line.
func (c *call) eventInPath() (wire.Event, error) {
	event, err := c.Outbox.EventAlone(c.context(), c.ref(c.r.PathValue("msg_id")))
	c.SetObject(event.ID, event.Org, "")
	c.Line.EventID = event.ID
	return event, err
}

func (c *call) listMessages(*none) (List[message], error) {
	f, err := c.filters()
	if err != nil {
		return List[message]{}, err
	}
	return list(c, newestFirst, paged(c,
		func(q outbox.Query) (wire.List[wire.EventRow], error) {
			return c.Outbox.Events(c.context(), outbox.EventQuery{
				Query: q, Type: f.onlyType(), Since: stamp(f.after), Until: stamp(f.before),
			})
		},
		func(listed *wire.EventRow) (*message, int, error) {
			switch {
			case !f.passEvent(listed) || !f.passTime(listed.CreatedAt):
				return nil, 0, nil
			case !c.wantsContent():
				return new(viewMessage(listed)), 0, nil
			}
			event, err := c.Outbox.EventAlone(c.context(), c.ref(listed.ID))
			m := c.withContent(&event)
			return &m, len(m.Payload), err
		}))
}

func (s *server) addMessageRoutes() {
	content := []string{"with_content"}
	route(s, operation{pattern: "POST /app/{app_id}/msg", status: http.StatusAccepted, query: content, makesApp: true},
		(*call).createMessage)
	route(s, operation{pattern: "POST " + endpointPath + "/send-example", noteworthy: true}, (*call).sendExample)
	route(s, operation{pattern: "GET /app/{app_id}/msg", query: messageQuery()}, (*call).listMessages)
	route(s, operation{pattern: "GET " + messagePath, query: content}, func(c *call, _ *none) (message, error) {
		event, err := c.eventInPath()
		return c.withContent(&event), err
	})
	route(s, operation{pattern: "DELETE " + messagePath + "/content", status: http.StatusNoContent, noteworthy: true},
		func(c *call, _ *none) (none, error) {
			id, err := s.Outbox.ExpungeContent(c.context(), c.ref(c.r.PathValue("msg_id")))
			c.Line.Object, c.Line.EventID = id, id
			return none{}, err
		})
	onEndpoint(s, operation{pattern: "POST " + messagePath + "/endpoint/{endpoint_id}/resend", status: http.StatusAccepted},
		func(c *call, e *wire.Endpoint, _ *none) (none, error) {
			d, err := s.Outbox.RedeliverEvent(c.context(), c.r.PathValue("msg_id"), c.ref(e.ID))
			c.Line.EventID, c.Line.DeliveryID = d.EventID, d.ID
			return none{}, err
		})
}
