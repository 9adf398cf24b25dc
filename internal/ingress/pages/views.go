package pages

import (
	"net/url"
	"slices"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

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
		"org", "account", "status", "event_id", "event_type", "endpoint_id", "within", "since", "until", "cursor",
	}, func(name string) bool { return v.Query.Get(name) != "" })
}

// Secret is one that has just been made. Its page needs no further read of the database, whose failure would lose it.
type Secret struct {
	// ID is the endpoint's.
	ID string
	wire.Rotated
	// Pending is set if the endpoint has yet to pass its challenge.
	Pending bool
}

// FirstSecret is that of an endpoint which has just been created.
func FirstSecret(e *wire.Endpoint) Secret {
	return Secret{ID: e.ID, Rotated: wire.Rotated{Secret: e.Secret, PublicKey: e.PublicKey}, Pending: e.Verify}
}

type copyable struct{ ID, Label, Text string }

func newCopyable(id, label, text string) copyable { return copyable{id, label, text} }

// Attempt is the card that shows one.
type Attempt struct {
	wire.Attempt
	Heading string
	// Endpoint is the name of the one that it went to, if that is known.
	Endpoint string
}

// ThisAttempt is the card of a test or a challenge that a form has just sent.
func ThisAttempt(a wire.Attempt) *Attempt { return &Attempt{Attempt: a, Heading: "This attempt"} }

// EndpointName returns the name of a delivery's endpoint, or "" if it has none any more.
func (v *Visit) EndpointName(d wire.DeliveryRow) string {
	if d.EventType == "" { // The endpoint id of a direct delivery is only a label.
		return ""
	}
	return v.endpointName(outbox.Ref{ID: d.EndpointID, Org: d.Org})
}

func (v *Visit) endpointName(ref outbox.Ref) string {
	if _, known := v.endpointNames[ref]; !known {
		e, _ := v.site.config.Outbox.Endpoint(v.Context(), ref) // The page can do without it.
		v.endpointNames[ref] = e.Name
	}
	return v.endpointNames[ref]
}

// Carried is the query without these names and without its cursor, for the template "carried".
func (v *Visit) Carried(except ...string) url.Values {
	query := v.Request.URL.Query()
	for _, name := range append(except, "cursor", answerParameter) {
		query.Del(name)
	}
	return query
}
