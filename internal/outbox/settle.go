package outbox

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const (
	// giveUpAfter is how long a standard endpoint may do nothing but fail.
	giveUpAfter = 5 * 24 * time.Hour
	// parkedWait only matters if a crash follows the challenge, which ends it.
	parkedWait = time.Hour
	// longestPutOff is how soon a mended key file or a raised rate is noticed.
	longestPutOff = 10 * time.Second
)

// result is what is to become of a pulled delivery.
type result struct {
	*pulled
	kind    resultKind
	attempt *wire.Attempt
	// wait is for putOff, or else what the receiver asked for.
	wait time.Duration
}

type resultKind int

const (
	attempted resultKind = iota
	putOff
	cancel
	// followEndpoint is for a delivery whose endpoint is not active, or has changed.
	followEndpoint
)

func newAttemptResult(p *pulled, attempt *proxy.Attempt) result {
	return result{pulled: p, kind: attempted, attempt: new(wire.NewAttempt(attempt)), wait: attempt.RetryAfter}
}

// settlement applies a batch of results within one write.
type settlement struct {
	outbox    *Outbox
	tx        *store.Tx
	endpoints map[string]*store.Endpoint

	changed  []*store.Delivery
	disabled []*store.Endpoint
	noticed  bool
}

func newSettlement(o *Outbox, tx *store.Tx) *settlement {
	return &settlement{outbox: o, tx: tx, endpoints: map[string]*store.Endpoint{}}
}

func (s *settlement) endpointOf(d *store.Delivery) *store.Endpoint {
	if d.Origin == store.Direct {
		return nil
	}
	e, known := s.endpoints[d.EndpointID]
	if !known {
		e = s.tx.Endpoint(d.EndpointID)
		s.endpoints[d.EndpointID] = e
	}
	return ownEndpoint(e, d)
}

func (s *settlement) saveHealth() {
	for _, e := range s.endpoints {
		// Another organization's endpoint of the same id is not ours to write.
		if e != nil && e.LastAttemptAt.Equal(s.tx.Now) {
			s.tx.SaveHealth(e)
		}
	}
}

func (s *settlement) settle(d *store.Delivery, r result) {
	e, wasWaiting := s.endpointOf(d), d.Waiting()
	if r.kind == attempted {
		d.AttemptCount++
		d.LastCode, d.LastStatus = r.attempt.Code, r.attempt.Status
		// An answer from a URL that has since been replaced says nothing of the endpoint.
		if e != nil && e.URL == r.url {
			s.judgeEndpoint(e, r.attempt)
		}
	}
	switch {
	case r.kind == attempted && r.attempt.Code == proxy.Delivered:
		finish(d, store.Delivered) // Even if it was cancelled while on the wire.
	case !wasWaiting:
	case r.kind == attempted:
		s.retryOrFail(d, e, r.wait)
		// A redelivery that was asked for while this attempt was under way follows it.
		if !slices.EqualFunc(d.Redeliveries, r.delivery.Redeliveries, time.Time.Equal) {
			makeDue(d, s.tx.Now)
		}
	case r.kind == cancel:
		finish(d, store.Cancelled)
	case r.kind == putOff:
		d.DueAt = s.tx.Now.Add(r.wait)
	case e != nil && e.Status == store.EndpointPending:
		d.DueAt, d.Parked = s.tx.Now.Add(parkedWait), 1
	}
	if d.Waiting() && d.Origin != store.Direct {
		if e == nil || e.Status == store.EndpointDisabled {
			finish(d, store.Cancelled)
		} else {
			d.Host = e.Host
		}
	}
	s.tx.Settle(d, r.attempt)
	if wasWaiting {
		s.changed = append(s.changed, d)
	}
}

func (s *settlement) retryOrFail(d *store.Delivery, e *store.Endpoint, asked time.Duration) {
	var schedule []time.Duration
	switch {
	case d.PriorStatus != "": // A redelivery is one attempt.
	case d.Origin == store.Direct:
		schedule = d.Destination.RetrySchedule
	case e != nil:
		schedule = e.RetrySchedule
	default:
		finish(d, store.Cancelled)
		return
	}
	if d.Step < len(schedule) {
		wait := max(schedule[d.Step], min(asked, slices.Max(schedule)))
		jitter := rand.N(wait/10 + 1) //nolint:gosec // It only spreads load.
		d.Status, d.DueAt, d.Parked, d.Step = store.Retrying, s.tx.Now.Add(wait+jitter), 0, d.Step+1
		return
	}
	failedBefore := d.PriorStatus == store.Failed
	if finish(d, store.Failed); d.Status == store.Failed && !failedBefore {
		s.noticed = true
		s.outbox.addNotice(s.tx, notice{
			Type: "delivery.failed", Org: d.Org, Account: d.Account, EndpointID: d.EndpointID,
			DeliveryID: d.ID, EventID: d.EventID, EventType: d.EventType, LastCode: d.LastCode,
			LastStatus: d.LastStatus,
		})
	}
}

func (s *settlement) judgeEndpoint(e *store.Endpoint, attempt *wire.Attempt) {
	now := s.tx.Now
	e.LastAttemptAt = now
	if attempt.Code == proxy.Delivered {
		e.Health = store.Health{LastAttemptAt: now, LastSuccessAt: now}
		return
	}
	// A refusal by the policy is the operator's doing, not the receiver's.
	if wire.IsRefusal(attempt.Code) || e.Status == store.EndpointDisabled {
		return
	}
	if e.ConsecutiveFailures++; e.FailingSince.IsZero() {
		e.FailingSince = now
	}
	var reason string
	switch givesUp := profiles[e.Profile].givesUp; {
	case e.DisableAfter > 0 && e.ConsecutiveFailures >= e.DisableAfter:
		reason = disabledByCount
	case givesUp && attempt.Status == http.StatusGone:
		reason = disabledAsGone
	case givesUp && now.Sub(e.FailingSince) >= giveUpAfter:
		reason = disabledOverTime
	default:
		return
	}
	s.outbox.disable(s.tx, e, reason)
	s.disabled, s.noticed = append(s.disabled, e), true
}
