package wire

import (
	"time"

	"github.com/postern/postern/signer"
)

// EndpointStatus says whether an endpoint gets events.
type EndpointStatus string

// The statuses of an endpoint.
const (
	EndpointPending  EndpointStatus = "pending"
	EndpointActive   EndpointStatus = "active"
	EndpointDisabled EndpointStatus = "disabled"
)

// NewEndpoint is the body that creates an endpoint.
type NewEndpoint struct {
	Org      string `json:"org"`
	Account  string `json:"account,omitempty" doc:"Who administers the endpoint."`
	Name     string `json:"name"`
	URL      string `json:"url"`
	Profile  string `json:"profile,omitempty"`
	Scheme   string `json:"scheme,omitempty"`
	Secret   string `json:"secret,omitempty" doc:"Generated if left out."`
	ID       string `json:"id,omitempty" doc:"A UUID, which makes the call safe to repeat."`
	Imported bool   `json:"imported,omitempty" doc:"For migrations: skips DNS, the first challenge, the quota and the limit on creates."`
	Alias    string `json:"alias,omitempty" doc:"With imported, in place of id: the id that it had at Svix."`
	Disabled bool   `json:"disabled,omitempty" doc:"Creates it disabled."`
	EndpointOptions
	EndpointState
}

// EndpointOptions are the fields of an endpoint that a profile has defaults for,
// or that may be empty. null goes back to the default.
type EndpointOptions struct {
	EventTypes     Optional[[]string] `json:"event_types,omitzero" doc:"Types or families to get; all if left out."`
	EventFilters   Optional[Filters]  `json:"event_filters,omitzero" doc:"Narrows a family to some suffixes."`
	Channels       Optional[[]string] `json:"channels,omitzero" doc:"Get only events that share one of these; all if left out."`
	Metadata       Optional[Metadata] `json:"metadata,omitzero" doc:"Up to 4 KiB of strings, which Postern only keeps."`
	UID            Optional[string]   `json:"uid,omitzero" doc:"Its uid in Svix's API, which no other endpoint of the organization has."`
	Description    Optional[string]   `json:"description,omitzero" doc:"What Svix's API shows in place of its name."`
	Filter         Optional[string]   `json:"filter,omitzero" doc:"A CEL condition that an event must meet, such as data.amount > 100."`
	Transform      Optional[string]   `json:"transform,omitzero" doc:"A CEL expression whose JSON value is the whole body."`
	Rate           Optional[string]   `json:"rate,omitzero" doc:"N/s, N/m or N/h, evenly paced."`
	OAuth2         Optional[OAuth2]   `json:"oauth2,omitzero"`
	TLS            Optional[TLS]      `json:"tls,omitzero"`
	Headers        Optional[Headers]  `json:"headers,omitzero" doc:"The receiver's own headers, all of them. Values are never shown again."`
	HeaderPrefix   Optional[string]   `json:"header_prefix,omitzero"`
	Verify         Optional[bool]     `json:"verify,omitzero" doc:"Whether a URL must pass the challenge first."`
	RetrySchedule  Optional[[]string] `json:"retry_schedule,omitzero" doc:"The waits between attempts, such as [\"1m\", \"5m\"]."`
	RetryCount     Optional[int]      `json:"retry_count,omitzero" doc:"1 to 5 retries, 1m apart and doubling; or the length of retry_schedule, as answers show it."`
	TimeoutSeconds Optional[int]      `json:"timeout_seconds,omitzero" doc:"5 to 120."`
	DisableAfter   Optional[int]      `json:"disable_after,omitzero" doc:"Failed attempts in a row that disable the endpoint; 0 for never."`
}

// EndpointChange is the body of a PATCH.
type EndpointChange struct {
	Name Optional[string] `json:"name,omitzero"`
	URL  Optional[string] `json:"url,omitzero" doc:"A new URL is checked, and challenged again."`
	EndpointOptions
	EndpointIdentity
	EndpointState

	// ShowsCertificate agrees that a new token server is shown the stored client certificate.
	ShowsCertificate bool `json:"-"`
}

// Filters narrows each family that it names to some of its suffixes.
type Filters map[string][]string

// DisabledByHand is the reason of an endpoint that a call has disabled, and not its failures.
const DisabledByHand = "manual"

// Endpoint is an endpoint as callers see it.
type Endpoint struct {
	ID                  string         `json:"id"`
	Org                 string         `json:"org"`
	Account             string         `json:"account"`
	Name                string         `json:"name"`
	URL                 string         `json:"url"`
	Status              EndpointStatus `json:"status"`
	DisabledReason      string         `json:"disabled_reason" enum:",manual,consecutive_failures,gone,failing_for_days"`
	OwnerRevoked        bool           `json:"owner_revoked,omitempty" doc:"Set in the answer to a GET while a revocation stops the endpoint."`
	Profile             string         `json:"profile"`
	Scheme              signer.Scheme  `json:"scheme"`
	HeaderPrefix        string         `json:"header_prefix,omitempty"`
	Secret              string         `json:"secret,omitempty" doc:"Shown only in the answer that creates the endpoint."`
	OldSecretEndsAt     *time.Time     `json:"old_secret_ends_at,omitempty" doc:"Set while a rotation's overlap lasts."`
	PublicKey           string         `json:"public_key,omitempty" doc:"For the ed25519 scheme."`
	HeaderNames         []string       `json:"header_names,omitempty"`
	EventTypes          []string       `json:"event_types,omitempty"`
	EventFilters        Filters        `json:"event_filters,omitempty"`
	Channels            []string       `json:"channels,omitempty"`
	Metadata            Metadata       `json:"metadata,omitempty"`
	UID                 string         `json:"uid,omitempty"`
	Alias               string         `json:"alias,omitempty"`
	Description         *string        `json:"description,omitempty"`
	Filter              string         `json:"filter,omitempty"`
	LastFilterError     string         `json:"last_filter_error,omitempty" doc:"Why the filter lately failed on an event."`
	LastFilterErrorAt   *time.Time     `json:"last_filter_error_at,omitempty"`
	Transform           string         `json:"transform,omitempty"`
	Rate                string         `json:"rate,omitempty"`
	Slowed              bool           `json:"slowed,omitempty" doc:"Its receiver lately asked for less."`
	OAuth2              *OAuth2        `json:"oauth2,omitempty"`
	TLS                 *TLS           `json:"tls,omitempty"`
	Verify              bool           `json:"verify"`
	RetrySchedule       []string       `json:"retry_schedule"`
	RetryCount          int            `json:"retry_count"`
	TimeoutSeconds      int            `json:"timeout_seconds,omitempty" doc:"Left out where POSTERN_TIMEOUT applies."`
	DisableAfter        int            `json:"disable_after,omitempty"`
	ConsecutiveFailures int            `json:"consecutive_failures"`
	FailingSince        *time.Time     `json:"failing_since,omitempty" doc:"Set while it has only failed."`
	LastAttemptAt       *time.Time     `json:"last_attempt_at"`
	LastSuccessAt       *time.Time     `json:"last_success_at"`
	CreatedAt           time.Time      `json:"created_at"`
	Recovered           *Recovered     `json:"recovered,omitempty" doc:"Set in the answer to an enable that recovers."`

	UpdatedAt time.Time `json:"-"`
	// While it is Slowed, it gets nothing before PausedUntil, and less until about SlowedUntil.
	PausedUntil, SlowedUntil time.Time `json:"-"`

	// Changed is for the audit log: the fields that a PATCH has just changed.
	Changed    []string `json:"-"`
	Unreadable bool     `json:"unreadable,omitempty" doc:"Its URL and options do not open, so it gets nothing."`
}

// EndpointSecrets is what an endpoint of the profile svix lets its manager read back.
type EndpointSecrets struct {
	Secret  string
	Headers Headers
}

// CreatedEndpoint is the answer that creates an endpoint.
type CreatedEndpoint struct {
	Endpoint
	Secret string `json:"secret" doc:"Shown only here. It is empty in a repeat of the call, once it has been rotated."`
}

// Test is the body of a test.
type Test struct {
	Type string `json:"type,omitempty" doc:"webhook.test unless given."`
	Content
}

// Rotation is the body of rotate-secret.
type Rotation struct {
	Overlap string `json:"overlap,omitempty" doc:"How long the old secret signs too, such as \"24h\" or \"0s\"."`
	Secret  string `json:"secret,omitempty" doc:"Generated if left out."`
}

// Rotated is the answer of rotate-secret.
type Rotated struct {
	Secret          string     `json:"secret"`
	PublicKey       string     `json:"public_key,omitempty"`
	OldSecretEndsAt *time.Time `json:"old_secret_ends_at,omitempty" doc:"Left out if it has ended at once."`
}
