// Package probe checks a receiver before it goes live: that it takes what it
// should, and rejects what it must.
package probe

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
)

const (
	// staleAge leaves half a minute for a receiver whose clock is behind.
	staleAge          = signer.Tolerance + 30*time.Second
	maxChallengeBytes = 1 << 10
)

// Target is the receiver, and what it expects.
type Target struct {
	URL string
	// Org is also Screenshare's partner_id. EndpointID is made up unless set.
	proxy.Sender
	Scheme       signer.Scheme
	HeaderPrefix string
	Secrets      []string
	Header       http.Header
	Challenge    bool
}

// Result is how a check ended.
type Result string

// The results. A check is skipped if it does not apply, or could prove nothing.
const (
	Pass Result = "pass"
	Fail Result = "fail"
	Skip Result = "skip"
)

// Check is one delivery and the verdict on its answer.
type Check struct {
	Name   string `json:"name"`
	Want   string `json:"want"`
	Result Result `json:"result"`
	// Status is 0 if the receiver gave none; Code then says why.
	Status int        `json:"status,omitempty"`
	Code   proxy.Code `json:"code,omitempty"`
	Detail string     `json:"detail,omitempty"`
}

// Report is the outcome of a probe.
type Report struct {
	Passed bool    `json:"passed"`
	Checks []Check `json:"checks"`
}

// Run makes at most six attempts, one after another. It returns an error, and
// sends nothing, if the target cannot be signed for.
func Run(ctx context.Context, guarded *proxy.Proxy, target Target) (Report, error) {
	target.EndpointID = cmp.Or(target.EndpointID, uuid.NewString())
	steps, err := plan(target)
	if err != nil {
		return Report{}, err
	}
	var checks []Check
	for _, s := range steps {
		check := Check{Name: s.name, Want: s.want.text, Result: Skip, Detail: s.skip}
		switch {
		case s.skip != "":
		case len(checks) > 0 && checks[0].Result != Pass:
			// A receiver that rejects everything would seem to pass the forgeries.
			check.Detail = "proves nothing until a valid delivery is accepted"
		default:
			check = s.judge(new(guarded.Send(ctx, s.request)))
		}
		checks = append(checks, check)
	}
	return Report{Checks: checks, Passed: !slices.ContainsFunc(checks, func(c Check) bool {
		return c.Result == Fail
	})}, nil
}

type step struct {
	name    string
	request proxy.Request
	want    expectation
	// advice is for a receiver that misses, and skip the reason not to try.
	advice, skip string
}

type expectation struct {
	text string
	met  func(proxy.Response) bool
}

var (
	accepted = expectation{"2xx", func(r proxy.Response) bool { return r.Status/100 == 2 }}
	rejected = expectation{"401", func(r proxy.Response) bool { return r.Status == http.StatusUnauthorized }}
)

func echoed(challenge string) expectation {
	return expectation{"200+echo", func(r proxy.Response) bool {
		var fields map[string]json.RawMessage // A struct would also match "Challenge".
		var answer string
		return r.Status == http.StatusOK && !r.Truncated && len(r.Body) <= maxChallengeBytes &&
			json.Unmarshal(r.Body, &fields) == nil && json.Unmarshal(fields["challenge"], &answer) == nil &&
			answer == challenge
	}}
}

func (s step) judge(a *proxy.Attempt) Check {
	check := Check{Name: s.name, Want: s.want.text, Result: Fail, Status: a.Response.Status, Code: a.Code}
	switch {
	case check.Status == 0, a.Code == proxy.RedirectRefused:
		check.Detail = a.Detail
	case s.want.met(a.Response):
		check.Result = Pass
	case s.want.text == rejected.text && a.Code != proxy.Delivered:
		check.Detail = "not accepted, but the answer to a forged or stale request is 401"
	default:
		check.Detail = s.advice
	}
	return check
}

// plan gives each forgery an event of its own, so that none can be answered as
// a duplicate, and makes it wrong in one way only.
func plan(t Target) ([]step, error) {
	right, err := signer.New(t.Scheme, t.HeaderPrefix, t.Secrets...)
	if err != nil {
		return nil, err
	}
	stranger, err := signer.New(t.Scheme, t.HeaderPrefix, signer.NewSecret(t.Scheme))
	if err != nil {
		return nil, err
	}
	valid, challenge := t.test(right), rand.Text()
	steps := []step{
		{
			name: "valid", request: valid, want: accepted,
			advice: "check the secret and the scheme, and that the raw bytes are verified, not JSON written anew",
		},
		{
			name: "duplicate", request: valid, want: accepted,
			advice: "answer a duplicate with 2xx, or the sender keeps retrying it",
		},
		{
			name: "changed_body", request: t.test(forger{right, signOtherBody}), want: rejected,
			advice: "anyone can change an event: verify the signature over the body",
		},
		{
			name: "wrong_secret", request: t.test(stranger), want: rejected,
			advice: "anyone can forge an event: verify the signature with the endpoint's secret",
		},
		{
			name: "old_timestamp", request: t.test(forger{right, signEarlier}), want: rejected,
			advice: "a captured request can be replayed: reject a timestamp more than 300 s from the clock",
			skip: unless(t.Scheme != signer.GitHub,
				"the github scheme signs no timestamp, so a receiver cannot tell a replay by its age"),
		},
		{
			name:    "challenge",
			request: t.event(right, "webhook.verification", fmt.Sprintf(`{"challenge":%q}`, challenge)),
			want:    echoed(challenge),
			advice:  `answer webhook.verification with 200 and {"challenge": <the same>}, in at most 1,024 bytes`,
			skip:    unless(t.Challenge, "not asked for; see --challenge"),
		},
	}
	return steps, valid.Validate()
}

func unless(applies bool, reason string) string {
	if applies {
		return ""
	}
	return reason
}

// test spaces its data as no encoder does, which shows up a receiver that
// verifies JSON written anew. The nonce is for Sent, whose events have no id.
func (t Target) test(sign proxy.Signer) proxy.Request {
	return t.event(sign, "webhook.test", fmt.Sprintf(`{"probe":%q,  "text" : "%s"}`, rand.Text(), sentText))
}

func (t Target) event(sign proxy.Signer, eventType, data string) proxy.Request {
	id := wire.NewID("evt_")
	return proxy.Request{
		Sender: t.Sender, Labels: proxy.Labels{Kind: "probe"}, URL: t.URL, Header: t.Header,
		ID: id, Signer: sign, Body: t.envelope(id, eventType, data),
	}
}

// envelope wraps data as the profile of the scheme's name does.
func (t Target) envelope(id, eventType, data string) []byte {
	return profile.Wrap(t.Scheme, &store.Event{
		Org: t.Org, ID: id, Type: eventType, Form: store.Data, CreatedAt: time.Now(), Body: []byte(data),
	})
}
