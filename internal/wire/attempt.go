// Package wire is the public JSON: requests, answers and problems. Nothing here
// is stored, so a change to it cannot reach a database.
package wire

import (
	"net/netip"
	"time"

	"github.com/postern/postern/proxy"
)

// Attempt is one try as the API shows it.
type Attempt struct {
	ID      string  `json:"id,omitempty" doc:"This, url and trigger are set for the attempts of a stored delivery."`
	URL     string  `json:"url,omitempty"`
	Trigger Trigger `json:"trigger,omitempty" enum:"scheduled,manual" doc:"manual for one that redeliver or recover asked for."`

	EventID      string       `json:"event_id"`
	Code         proxy.Code   `json:"code"`
	Rule         string       `json:"rule,omitempty" doc:"The policy rule behind the verdict."`
	Detail       string       `json:"detail,omitempty" doc:"The cause of a failure and the way out."`
	StartedAt    time.Time    `json:"started_at"`
	DurationMS   int64        `json:"duration_ms"`
	Timing       Timing       `json:"timing"`
	Host         string       `json:"host"`
	Port         uint16       `json:"port,omitempty"`
	CNAMEs       []string     `json:"cnames,omitempty"`
	Addresses    []netip.Addr `json:"addresses" doc:"The DNS answer."`
	Address      netip.Addr   `json:"address" doc:"The address that was dialled, or empty."`
	Status       int          `json:"status" doc:"The receiver's status, or 0."`
	ResponseBody string       `json:"response_body" doc:"The first KiB of the receiver's answer."`

	ResponseTruncated bool   `json:"response_truncated,omitempty" doc:"Set if the answer was longer than response_body."`
	ResponseExpunged  bool   `json:"response_expunged,omitempty" doc:"Set if the answer has been removed."`
	ResponseBinary    bool   `json:"response_binary,omitempty" doc:"Set if the answer is not text."`
	Location          string `json:"location,omitempty" doc:"Where a redirect points, up to 1 KiB of it."`
}

// Trigger is what brought an attempt about.
type Trigger string

// The triggers.
const (
	Scheduled Trigger = "scheduled"
	Manual    Trigger = "manual"
)

// Timing splits an attempt's duration into its phases, in milliseconds.
type Timing struct {
	DNS      float64 `json:"dns_ms"`
	SlotWait float64 `json:"slot_wait_ms"`
	Connect  float64 `json:"connect_ms"`
	Exchange float64 `json:"exchange_ms"`
}

// NewAttempt returns the public form of an attempt.
func NewAttempt(a *proxy.Attempt) Attempt {
	body, isCut, isBinary := readable(&a.Response)
	return Attempt{
		EventID: a.EventID, Code: a.Code, Rule: a.Rule, Detail: a.Detail,
		StartedAt: a.StartedAt.UTC().Truncate(time.Millisecond), DurationMS: a.Duration.Milliseconds(),
		Timing: Timing{
			DNS: milliseconds(a.Phases.DNS), SlotWait: milliseconds(a.Phases.SlotWait),
			Connect: milliseconds(a.Phases.Connect), Exchange: milliseconds(a.Phases.Exchange),
		},
		Host: a.Host, Port: a.Port, CNAMEs: a.CNAMEs, Addresses: OrEmpty(a.Addresses), Address: a.Address,
		Status: a.Response.Status, ResponseBody: body, ResponseTruncated: isCut, ResponseBinary: isBinary,
		Location: location(&a.Response),
	}
}

func milliseconds(phase proxy.Phase) float64 { return float64(phase.Duration.Microseconds()) / 1000 }

// OrEmpty keeps a list of no addresses from being null in JSON.
func OrEmpty(addrs []netip.Addr) []netip.Addr {
	if addrs == nil {
		return []netip.Addr{}
	}
	return addrs
}

// Sent is the answer to a send that was delivered.
type Sent struct {
	Code    proxy.Code `json:"code"`
	Attempt Attempt    `json:"attempt"`
}

// Outcome turns an attempt into the answer to a send: a [Sent] or a [Problem].
func Outcome(a *proxy.Attempt) (Sent, error) {
	if a.Code != proxy.Delivered {
		return Sent{}, Failure(a)
	}
	return Sent{Code: a.Code, Attempt: NewAttempt(a)}, nil
}

// Verdict explains whether a URL may be sent to.
type Verdict struct {
	URL         string       `json:"url"`
	Allowed     bool         `json:"allowed"`
	Code        proxy.Code   `json:"code,omitempty"`
	WouldRefuse proxy.Code   `json:"would_refuse,omitempty" doc:"The refusal that report mode lets through."`
	Rule        string       `json:"rule"`
	Detail      string       `json:"detail"`
	Host        string       `json:"host"`
	CNAMEs      []string     `json:"cnames,omitempty"`
	Addresses   []netip.Addr `json:"addresses"`
}

// NewVerdict returns the public form of what [proxy.Proxy.Check] found.
func NewVerdict(url string, a *proxy.Attempt) Verdict {
	return Verdict{
		URL: url, Allowed: a.Code == "", Code: a.Code, WouldRefuse: a.WouldRefuse, Rule: a.Rule, Detail: a.Detail,
		Host: a.Host, CNAMEs: a.CNAMEs, Addresses: OrEmpty(a.Addresses),
	}
}

// Health is the answer of a probe that passes.
type Health struct {
	Status string `json:"status"`
}
