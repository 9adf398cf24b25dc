package console

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const (
	maxPayloadShown = 64 << 10
	deliveryRoute   = "GET /ui/deliveries/{id}"
)

func (c *console) addDeliveryRoutes() {
	c.stored("GET /ui/deliveries", (*visit).deliveries)
	c.stored(deliveryRoute, (*visit).delivery)
	c.stored("GET /ui/deliveries/{id}/redeliver", (*visit).backToSubject)
	c.action("POST /ui/deliveries/{id}/redeliver", (*visit).redeliver)
}

func (v *visit) deliveries() error {
	query := outbox.DeliveryQuery{
		Query: v.listing(), EndpointID: v.query.Get("endpoint_id"), EventID: v.query.Get("event_id"),
		Status: v.query.Get("status"),
	}
	var list wire.List[wire.DeliveryRow]
	var err error
	if query.Since, err = startOf(v.query.Get("within")); err == nil {
		list, err = v.Outbox.Deliveries(v.context(), query)
	}
	v.fail(err)
	return show(v, "deliveries", "Deliveries", newTable(v, list.Items, list.NextCursor))
}

func startOf(within string) (string, error) {
	if within == "" {
		return "", nil
	}
	age, err := time.ParseDuration(strings.ToLower(within))
	if err != nil || age <= 0 {
		return "", wire.BadField("within", `must be a duration such as "1h"`)
	}
	return time.Now().Add(-age).UTC().Format(time.RFC3339), nil
}

func (v *visit) latestDeliveries(org, endpointID string) (table[wire.DeliveryRow], error) {
	list, err := v.Outbox.Deliveries(v.context(),
		outbox.DeliveryQuery{Query: outbox.Query{Org: org, Limit: latestShown}, EndpointID: endpointID})
	return newTable(v, list.Items, nil), err
}

type deliveryPage struct {
	wire.DeliveryRow
	// Attempts are newest first.
	Attempts []attemptCard
	// Awaited is set until the attempt that a redelivery asked for has ended.
	Awaited bool

	Payload, ContentType string
	PayloadBytes         int
	PayloadCut           bool
}

type attemptCard struct {
	wire.Attempt
	Heading string
}

func (v *visit) delivery() error {
	d, err := v.Outbox.Delivery(v.context(), v.ref())
	if err != nil {
		return err
	}
	body, contentType, err := v.Outbox.Payload(v.context(), v.ref())
	if err != nil {
		return err
	}
	// A call of its own, as this page also follows an action that failed.
	reading := v.call
	reading.Line.Route = deliveryRoute
	reading.Reads(&d.DeliveryRow)
	reading.End(v.status, nil)
	page := deliveryPage{
		DeliveryRow: d.DeliveryRow, ContentType: contentType, PayloadBytes: len(body),
		PayloadCut: len(body) > maxPayloadShown,
		Payload:    strings.ToValidUTF8(string(body[:min(len(body), maxPayloadShown)]), "\uFFFD"),
	}
	for i, attempt := range slices.Backward(d.Attempts) {
		page.Attempts = append(page.Attempts,
			attemptCard{Attempt: attempt, Heading: "Attempt " + number(d.AttemptCount-len(d.Attempts)+i+1)})
	}
	if page.Awaited = v.query.Get("after") == strconv.Itoa(d.AttemptCount) && d.NextAttemptAt != nil; page.Awaited {
		v.w.Header().Set("Refresh", "1")
	}
	return show(v, "delivery", "Delivery", page)
}

func (v *visit) redeliver() error {
	d, err := v.Outbox.Delivery(v.context(), v.ref())
	if err == nil {
		v.call.ActsOn(d.ID, d.Org, d.Account)
		d, err = v.Outbox.Redeliver(v.context(), v.ref())
	}
	if v.call.End(http.StatusSeeOther, err); err != nil {
		v.fail(err)
		return v.delivery()
	}
	return v.redirect(v.subject("after", strconv.Itoa(d.AttemptCount)))
}
