package pages

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const (
	maxPayloadShown = 64 << 10
	// overdueAfter is longer than a delivery takes to start when nothing is in its way.
	overdueAfter = 2 * time.Second
)

// Delivery is all that a delivery's page shows.
type Delivery struct {
	wire.DeliveryRow
	outbox.Circumstances
	// Endpoint is nil for a direct delivery, and once the endpoint has been deleted.
	Endpoint *wire.Endpoint
	// Attempts are newest first.
	Attempts []Attempt
	// Awaited is set until the attempt that a redelivery asked for has ended.
	Awaited bool

	Payload, ContentType string
	PayloadBytes         int
	PayloadCut           bool
	// NoPayload says why there is none, such as a transform that fails.
	NoPayload *wire.Problem
}

// Waiting reports whether the delivery has an attempt ahead.
func (d Delivery) Waiting() bool { return d.Status == wire.Pending || d.Status == wire.Retrying }

// Overdue reports whether that attempt should have begun.
func (d Delivery) Overdue() bool {
	return d.NextAttemptAt != nil && time.Since(*d.NextAttemptAt) > overdueAfter
}

// isHeld reports whether something other than its schedule makes the delivery wait.
func (d Delivery) isHeld() bool {
	return d.Waiting() && (d.Reason != "" || d.Obstacle.Code != "" || d.Overdue())
}

func (v *Visit) delivery(ref outbox.Ref) (page Delivery, err error) {
	d, err := v.site.config.Outbox.Delivery(v.Context(), ref)
	if err != nil {
		return page, err
	}
	page.DeliveryRow = d.DeliveryRow
	if d.EventType != "" {
		e, err := v.site.config.Outbox.Endpoint(v.Context(), outbox.Ref{ID: d.EndpointID, Org: d.Org})
		if err == nil {
			page.Endpoint = &e
		} else if wire.AsProblem(err).Code != wire.NotFound {
			return page, err
		}
	}
	for i, attempt := range slices.Backward(d.Attempts) {
		page.Attempts = append(page.Attempts, Attempt{
			Attempt: attempt, Heading: "Attempt " + Number(d.AttemptCount-len(d.Attempts)+i+1),
			Endpoint: v.EndpointName(d.DeliveryRow),
		})
	}
	page.Circumstances, err = v.site.config.Outbox.Circumstances(v.Context(), ref)
	return page, err
}

// ShowDelivery answers with the template "delivery". It puts the reading of the payload on record with a copy
// of the visit's call, under that route, since the page also follows an action that failed. While the query's
// "after" is the delivery's count of attempts, the page refreshes itself.
func (v *Visit) ShowDelivery(ref outbox.Ref, reading ingress.Call, route string) error {
	page, err := v.delivery(ref)
	if err != nil {
		return err
	}
	reading.Line.Route = route
	reading.NoteRead(&page.DeliveryRow)
	reading.End(v.Status, nil)

	body, contentType, err := v.site.config.Outbox.Payload(v.Context(), ref)
	if err != nil {
		page.NoPayload = v.site.discloseProblem(wire.AsProblem(err))
	}
	page.ContentType, page.PayloadBytes, page.PayloadCut = contentType, len(body), len(body) > maxPayloadShown
	page.Payload = strings.ToValidUTF8(string(body[:min(len(body), maxPayloadShown)]), "\uFFFD")
	page.Awaited = page.Waiting() && v.Query.Get("after") == strconv.Itoa(page.AttemptCount)
	switch {
	case page.Awaited && page.isHeld():
		v.Writer.Header().Set("Refresh", "5")
	case page.Awaited:
		v.Writer.Header().Set("Refresh", "1")
	}
	return v.Show("delivery", "Delivery", page)
}

// Redeliver carries out the form of the template "redeliver", ends the call, and leads to the page on which the
// attempt will show. A redelivery is spent only if it makes an attempt come sooner.
func (v *Visit) Redeliver(ref outbox.Ref, call *ingress.Call) error {
	page, err := v.delivery(ref)
	call.SetObject(page.ID, page.Org, page.Account)
	seen, after := v.Form.Get("seen"), page.AttemptCount
	switch {
	case err != nil:
	case seen != "" && seen != strconv.Itoa(page.AttemptCount):
		v.Notice = "An attempt has been made since that page was loaded, so no redelivery was spent."
		if page.Status == wire.Delivered {
			v.Notice += " The event has arrived. Do you want it sent a second time? Then choose Redeliver."
		}
		after-- // That attempt is the awaited one.
	case page.isHeld() || page.NextAttemptAt != nil && !page.NextAttemptAt.After(time.Now()):
		v.Notice = "It goes as soon as it can already, so no redelivery was spent."
	default:
		var queued wire.Delivery
		queued, err = v.site.config.Outbox.Redeliver(v.Context(), ref)
		after = queued.AttemptCount
	}
	call.End(http.StatusSeeOther, err)
	if err != nil {
		return err
	}
	return v.Redirect(v.Link("/deliveries/"+page.ID, "after", strconv.Itoa(after)))
}
