package pages

import (
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const maxPayloadShown = 64 << 10

// Table is rows together with the visit that makes their links.
type Table[Row any] struct {
	*Visit
	Rows []Row
	// Older is the cursor of the next page, if there is one.
	Older string
}

// NewTable returns a page of a list.
func NewTable[Row any](v *Visit, list wire.List[Row]) Table[Row] {
	t := Table[Row]{Visit: v, Rows: list.Items}
	if list.NextCursor != nil {
		t.Older = *list.NextCursor
	}
	return t
}

// Filtered reports whether the query narrows a list.
func (v *Visit) Filtered() bool {
	return slices.ContainsFunc([]string{
		"org", "account", "status", "event_id", "event_type", "endpoint_id", "within", "cursor",
	}, func(name string) bool { return v.Query.Get(name) != "" })
}

// Secret is a new one. Its page needs no further read of the database, whose failure would lose it.
type Secret struct {
	// ID is the endpoint's.
	ID string
	wire.Rotated
	// Pending is set if the endpoint has yet to pass its challenge.
	Pending bool
}

type copyable struct{ ID, Label, Text string }

func newCopyable(id, label, text string) copyable { return copyable{id, label, text} }

// Attempt is one with the heading of its card.
type Attempt struct {
	wire.Attempt
	Heading string
}

// Delivery is all that a delivery's page shows.
type Delivery struct {
	wire.DeliveryRow
	// Attempts are newest first.
	Attempts []Attempt
	// Awaited is set until the attempt that a redelivery asked for has ended.
	Awaited bool

	Payload, ContentType string
	PayloadBytes         int
	PayloadCut           bool
}

// Delivery reads a delivery and its payload, which the caller must put on record. While the query's
// "after" is its count of attempts, as [Visit.Awaiting] leaves it, the page refreshes itself.
func (v *Visit) Delivery(ref outbox.Ref) (page Delivery, err error) {
	d, err := v.site.config.Outbox.Delivery(v.Context(), ref)
	if err != nil {
		return page, err
	}
	body, contentType, err := v.site.config.Outbox.Payload(v.Context(), ref)
	if err != nil {
		return page, err
	}
	page = Delivery{
		DeliveryRow: d.DeliveryRow, ContentType: contentType, PayloadBytes: len(body),
		PayloadCut: len(body) > maxPayloadShown,
		Payload:    strings.ToValidUTF8(string(body[:min(len(body), maxPayloadShown)]), "\uFFFD"),
	}
	for i, attempt := range slices.Backward(d.Attempts) {
		page.Attempts = append(page.Attempts,
			Attempt{Attempt: attempt, Heading: "Attempt " + Number(d.AttemptCount-len(d.Attempts)+i+1)})
	}
	if page.Awaited = v.Query.Get("after") == strconv.Itoa(d.AttemptCount) && d.NextAttemptAt != nil; page.Awaited {
		v.Writer.Header().Set("Refresh", "1")
	}
	return page, nil
}

// Awaiting returns the address at which the attempt that was just asked for will show.
func (v *Visit) Awaiting(d *wire.Delivery) string {
	return v.Link("/deliveries/"+d.ID, "after", strconv.Itoa(d.AttemptCount))
}
