package outbox

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
)

const maxNameBytes = 256

// EndpointOptions are the fields of an endpoint that a profile has defaults for,
// or that may be empty. null goes back to the default.
type EndpointOptions struct {
	EventTypes     Optional[[]string]     `json:"event_types,omitzero" doc:"Types or families to get; all if left out."`
	EventFilters   Optional[Filters]      `json:"event_filters,omitzero" nullable:"true" doc:"Narrows a family to some suffixes."`
	Headers        Optional[wire.Headers] `json:"headers,omitzero" nullable:"true" doc:"The receiver's own headers, all of them. Values are never shown again."`
	HeaderPrefix   Optional[string]       `json:"header_prefix,omitzero"`
	Verify         Optional[bool]         `json:"verify,omitzero" doc:"Whether a URL must pass the challenge first."`
	RetrySchedule  Optional[[]string]     `json:"retry_schedule,omitzero" doc:"The waits between attempts, such as [\"1m\", \"5m\"]."`
	RetryCount     Optional[int]          `json:"retry_count,omitzero" doc:"1 to 5 retries, 1m apart and doubling. Give this or retry_schedule."`
	TimeoutSeconds Optional[int]          `json:"timeout_seconds,omitzero" doc:"5 to 120."`
	DisableAfter   Optional[int]          `json:"disable_after,omitzero" doc:"Failed attempts in a row that disable the endpoint; 0 for never."`
}

// EndpointChange is the body of a PATCH.
type EndpointChange struct {
	Name Optional[string] `json:"name,omitzero"`
	URL  Optional[string] `json:"url,omitzero" doc:"A new URL is checked, and challenged again."`
	EndpointOptions
}

// set applies one field: its parsed value, or for null its default.
func set[Given, Stored any](
	field Optional[Given], into *Stored, fallback Stored, parse func(Given) (Stored, error),
) (err error) {
	switch {
	case field.Value != nil:
		*into, err = parse(*field.Value)
	case field.Given:
		*into = fallback
	}
	return err
}

// apply changes all of a spec but its URL.
func (c EndpointChange) apply(e *store.Endpoint) error {
	if c.RetryCount.Value != nil && c.RetrySchedule.Value != nil {
		return wire.Invalidf("retry_schedule, retry_count: give one of them, not both")
	}
	if c.RetrySchedule.Value != nil {
		c.RetryCount.Given = false
	}
	defaults := profiles[e.Profile].defaults
	err := errors.Join(
		set(c.Name, &e.Name, "", trimmed),
		set(c.EventTypes, &e.EventTypes, nil, func(names []string) ([]string, error) {
			return parseTypes("event_types", names)
		}),
		set(c.EventFilters, (*Filters)(&e.EventFilters), nil, Filters.parse),
		set(c.Headers, (*wire.Headers)(&e.Headers), nil, func(headers wire.Headers) (wire.Headers, error) {
			return headers, nil
		}),
		set(c.HeaderPrefix, &e.HeaderPrefix, "", trimmed),
		set(c.Verify, &e.Verify, defaults.Verify, func(verify bool) (bool, error) { return verify, nil }),
		set(c.RetrySchedule, &e.RetrySchedule, defaults.RetrySchedule, parseSchedule),
		set(c.RetryCount, &e.RetrySchedule, defaults.RetrySchedule, func(count int) ([]time.Duration, error) {
			if err := between("retry_count", count, 1, 5); err != nil {
				return nil, err
			}
			return doubling(count), nil
		}),
		set(c.TimeoutSeconds, &e.Timeout, defaults.Timeout, func(seconds int) (time.Duration, error) {
			return time.Duration(seconds) * time.Second, between("timeout_seconds", seconds, 5, 120)
		}),
		set(c.DisableAfter, &e.DisableAfter, defaults.DisableAfter, func(failures int) (int, error) {
			return failures, between("disable_after", failures, 0, 1_000_000)
		}),
	)
	if err != nil {
		return err
	}
	if e.Name == "" || len(e.Name) > maxNameBytes || strings.ContainsFunc(e.Name, unicode.IsControl) {
		return wire.Invalidf("name: must be 1 to %d bytes of text on one line", maxNameBytes)
	}
	return checkSendable(e)
}

func trimmed(text string) (string, error) { return strings.TrimSpace(text), nil }

func between(field string, value, least, most int) error {
	if value < least || value > most {
		return wire.Invalidf("%s: must be from %d to %d", field, least, most)
	}
	return nil
}

// checkSendable finds now what would otherwise fail every attempt.
func checkSendable(e *store.Endpoint) error {
	request, err := requestTo(e, time.Time{})
	if err != nil {
		return err
	}
	request.ID = "evt_1"
	if err := request.Validate(); err != nil {
		return wire.Invalidf("%v", err)
	}
	return nil
}

// requestTo returns a request to an endpoint as it is now, without id or body.
func requestTo(e *store.Endpoint, now time.Time) (proxy.Request, error) {
	secrets := []string{e.Secret}
	for _, old := range e.OldSecrets {
		if now.Before(old.Until) {
			secrets = append(secrets, old.Secret)
		}
	}
	sign, err := signer.New(e.Scheme, e.HeaderPrefix, secrets...)
	if err != nil {
		return proxy.Request{}, wire.Invalidf("%v", err)
	}
	header, err := wire.Headers(e.Headers).HTTP()
	return proxy.Request{Sender: senderOf(e), URL: e.URL, Signer: sign, Header: header, Timeout: e.Timeout}, err
}

func senderOf(e *store.Endpoint) proxy.Sender {
	return proxy.Sender{Org: e.Org, Account: e.Account, EndpointID: e.ID}
}

func ownerOf(e *store.Endpoint) store.Subject { return subjectOf(senderOf(e)) }

// Endpoint is an endpoint as callers see it.
type Endpoint struct {
	ID                  string               `json:"id"`
	Org                 string               `json:"org"`
	Account             string               `json:"account"`
	Name                string               `json:"name"`
	URL                 string               `json:"url"`
	Status              store.EndpointStatus `json:"status" enum:"pending,active,disabled"`
	DisabledReason      string               `json:"disabled_reason" enum:",manual,consecutive_failures,gone,failing_for_days"`
	Profile             string               `json:"profile"`
	Scheme              signer.Scheme        `json:"scheme"`
	HeaderPrefix        string               `json:"header_prefix,omitempty"`
	Secret              string               `json:"secret,omitempty" doc:"Shown only in the answer that creates the endpoint."`
	PublicKey           string               `json:"public_key,omitempty" doc:"For the ed25519 scheme."`
	HeaderNames         []string             `json:"header_names,omitempty"`
	EventTypes          []string             `json:"event_types,omitempty"`
	EventFilters        Filters              `json:"event_filters,omitempty"`
	Verify              bool                 `json:"verify"`
	RetrySchedule       []string             `json:"retry_schedule"`
	RetryCount          int                  `json:"retry_count"`
	TimeoutSeconds      int                  `json:"timeout_seconds,omitempty" doc:"Left out where POSTERN_TIMEOUT applies."`
	DisableAfter        int                  `json:"disable_after,omitempty"`
	ConsecutiveFailures int                  `json:"consecutive_failures"`
	LastAttemptAt       *time.Time           `json:"last_attempt_at"`
	LastSuccessAt       *time.Time           `json:"last_success_at"`
	CreatedAt           time.Time            `json:"created_at"`
}

func viewEndpoint(e *store.Endpoint) Endpoint {
	view := Endpoint{
		ID: e.ID, Org: e.Org, Account: e.Account, Name: e.Name, URL: e.URL, Status: e.Status,
		DisabledReason: e.DisabledReason, Profile: e.Profile, Scheme: e.Scheme, HeaderPrefix: e.HeaderPrefix,
		PublicKey: publicKey(e), EventTypes: e.EventTypes, EventFilters: e.EventFilters, Verify: e.Verify,
		RetrySchedule: []string{}, RetryCount: len(e.RetrySchedule), TimeoutSeconds: int(e.Timeout / time.Second),
		DisableAfter: e.DisableAfter, ConsecutiveFailures: e.ConsecutiveFailures,
		LastAttemptAt: orNull(e.LastAttemptAt), LastSuccessAt: orNull(e.LastSuccessAt), CreatedAt: e.CreatedAt,
	}
	header, _ := wire.Headers(e.Headers).HTTP() // Checked when they were stored.
	view.HeaderNames = slices.Sorted(maps.Keys(header))
	for _, wait := range e.RetrySchedule {
		view.RetrySchedule = append(view.RetrySchedule, spell(wait))
	}
	return view
}

func publicKey(e *store.Endpoint) string {
	sign, err := signer.New(e.Scheme, "", e.Secret)
	if err != nil {
		return ""
	}
	return sign.PublicKey()
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
