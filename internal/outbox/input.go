package outbox

import (
	"encoding/json"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const (
	maxRetries = 32
	// longestWait bounds each wait of a schedule, and an overlap.
	longestWait = 30 * 24 * time.Hour
)

// Optional is a field that may be left out, set, or cleared with null.
type Optional[T any] struct {
	Given bool
	// Value is nil if the field was left out or null.
	Value *T
}

// Some returns the Optional that sets value.
func Some[T any](value T) Optional[T] { return Optional[T]{Given: true, Value: &value} }

// UnmarshalJSONFrom is called only for a field that is present.
func (o *Optional[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	o.Given = true
	return jsonv2.UnmarshalDecode(decoder, &o.Value)
}

// MarshalJSON writes the value, or null. Tag the field omitzero.
func (o Optional[T]) MarshalJSON() ([]byte, error) { return json.Marshal(o.Value) }

// Ref names a thing by its id. With an Org, another organization's is not found.
type Ref struct {
	ID, Org string
}

// id is in lower case, as all of Postern's are. Anything that a database might
// refuse as text becomes an id that nothing has.
func (r Ref) id() string {
	id := strings.ToLower(strings.TrimSpace(r.ID))
	if strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return ""
	}
	return id
}

func (r Ref) admits(org string) bool { return r.Org == "" || r.Org == org }

func notFound(what string) error {
	return wire.Problemf(wire.NotFound, "id: there is no such %s, or it is another organization's", what)
}

var errRevoked = wire.Problemf(proxy.Revoked, "this organization or account is revoked; delete the revocation first")

func subjectOf(sender proxy.Sender) store.Subject {
	return store.Subject{Org: sender.Org, Account: sender.Account}
}

func checkSender(org, account *string) error {
	wire.Trim(org, account)
	if err := (proxy.Sender{Org: *org, Account: *account}).Validate(); err != nil {
		return wire.Invalidf("%v", err)
	}
	return nil
}

func parseWait(field, text string, least time.Duration) (time.Duration, error) {
	wait, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || wait < least || wait > longestWait {
		return 0, wire.Invalidf(`%s: %.32q is not one duration from %s to 720h, such as "90s", "5m" or "24h"`, field,
			text, spell(least))
	}
	return wait, nil
}

func parseSchedule(waits []string) ([]time.Duration, error) {
	if len(waits) > maxRetries {
		return nil, wire.Invalidf("retry_schedule: has more than %d waits", maxRetries)
	}
	schedule := make([]time.Duration, len(waits))
	for i, text := range waits {
		var err error
		if schedule[i], err = parseWait("retry_schedule", text, time.Millisecond); err != nil {
			return nil, err
		}
	}
	return schedule, nil
}

// spell writes "5m" where Go writes "5m0s".
func spell(wait time.Duration) string {
	text := wait.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// ParseTime reads an RFC 3339 time. A space may stand for the "+" that a query
// has lost.
func ParseTime(field, text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(text), " ", "+")))
	if err != nil {
		return t, wire.Invalidf(`%s: must be an RFC 3339 time with its zone, such as "2026-09-25T03:00:00Z"`, field)
	}
	return t, nil
}

// Content is an event's body, in one of two forms.
type Content struct {
	Data    json.RawMessage `json:"data,omitempty" doc:"Any JSON value; it goes into each endpoint's envelope. Give this or payload."`
	Payload json.RawMessage `json:"payload,omitempty" doc:"Any JSON value, sent bare and byte for byte. Give this or data."`
}

func (o *Outbox) fill(e *store.Event, content Content) error {
	switch {
	case content.Data != nil && content.Payload != nil:
		return wire.Invalidf("data, payload: give one of them, not both")
	case content.Data != nil:
		e.Form, e.Body = store.Data, content.Data
	case content.Payload != nil:
		e.Form, e.Body = store.Payload, content.Payload
	default:
		return wire.Invalidf("data: is missing; give data, which goes into each endpoint's envelope, or payload, " +
			"which is sent bare")
	}
	return o.config.Composer.CheckSize(string(e.Form), e.Body)
}
