package store

import (
	"net/netip"
	"time"

	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
)

// The types of this file are stored as JSON, so their field names are part of the format.
// No type of the API may be among them.

// Spec is the part of an endpoint that is encrypted.
type Spec struct {
	Name         string              `json:"name"`
	URL          string              `json:"url"`
	Host         string              `json:"host"`
	Profile      string              `json:"profile"`
	Scheme       signer.Scheme       `json:"scheme"`
	HeaderPrefix string              `json:"header_prefix,omitempty"`
	Secret       string              `json:"secret"`
	OldSecrets   []OldSecret         `json:"old_secrets,omitempty"`
	Headers      map[string]string   `json:"headers,omitempty"`
	EventTypes   []string            `json:"event_types,omitempty"`
	EventFilters map[string][]string `json:"event_filters,omitempty"`

	RetrySchedule []time.Duration `json:"retry_schedule"`
	Timeout       time.Duration   `json:"timeout,omitempty"`
	DisableAfter  int             `json:"disable_after,omitempty"`

	Verify bool `json:"verify"`
	// Verified is set once URL has passed the challenge.
	Verified bool `json:"verified"`
	// PendingSpans are when the endpoint was pending, oldest first.
	PendingSpans []Span `json:"pending_spans,omitempty"`

	// CreateDigest tells a repeat of the call that created the endpoint.
	CreateDigest []byte `json:"create_digest,omitempty"`
	Rotated      bool   `json:"rotated,omitempty"`
}

// OldSecret still signs until its overlap ends.
type OldSecret struct {
	Secret string    `json:"secret"`
	Until  time.Time `json:"until"`
}

// Span is a stretch of seqs. To is 0 while it lasts.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Covers reports whether seq lies in the span.
func (s Span) Covers(seq int64) bool { return seq >= s.From && (s.To == 0 || seq < s.To) }

// Destination is where a [Direct] delivery goes, and how it is signed. It is encrypted.
type Destination struct {
	URL           string            `json:"url"`
	Org           string            `json:"org"`
	Account       string            `json:"account,omitempty"`
	Secret        string            `json:"secret,omitempty"`
	Key           string            `json:"key,omitempty"`
	Scheme        signer.Scheme     `json:"scheme,omitempty"`
	ID            string            `json:"id,omitempty"`
	EndpointID    string            `json:"endpoint_id,omitempty"`
	HeaderPrefix  string            `json:"header_prefix,omitempty"`
	ContentType   string            `json:"content_type,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
	RetrySchedule []time.Duration   `json:"retry_schedule"`
}

// Attempt is one try of a delivery.
type Attempt struct {
	EventID      string       `json:"event_id"`
	Code         proxy.Code   `json:"code"`
	Rule         string       `json:"rule,omitempty"`
	Detail       string       `json:"detail,omitempty"`
	StartedAt    time.Time    `json:"started_at"`
	DurationMS   int64        `json:"duration_ms"`
	Timing       Timing       `json:"timing"`
	Host         string       `json:"host"`
	CNAMEs       []string     `json:"cnames,omitempty"`
	Addresses    []netip.Addr `json:"addresses"`
	Address      netip.Addr   `json:"address"`
	Status       int          `json:"status"`
	ResponseBody string       `json:"response_body"`

	ResponseTruncated bool `json:"response_truncated,omitempty"`
}

// Timing is an attempt's phases, in milliseconds.
type Timing struct {
	DNS      float64 `json:"dns_ms"`
	SlotWait float64 `json:"slot_wait_ms"`
	Connect  float64 `json:"connect_ms"`
	Exchange float64 `json:"exchange_ms"`
}
