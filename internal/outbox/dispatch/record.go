package dispatch

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// A delivery is unparked when its endpoint passes the challenge. parkedWait is the fallback, should a crash prevent that.
const parkedWait = time.Hour

// result is what is to become of a claimed delivery.
type result struct {
	kind resultKind
	// attempt is set if it was attempted, and retryAfter is then what the receiver asked for.
	attempt    *store.Attempt
	retryAfter time.Duration
	// notNow is set if it is deferred.
	notNow notNow
}

type resultKind int

const (
	attempted resultKind = iota
	deferred
	revoked
	filteredOut
	// blocked is for a delivery that is not the head of its group.
	blocked
	// outdated is for one that has changed, or whose endpoint has changed or is not active.
	outdated
)

func attemptResult(attempt *proxy.Attempt) *result {
	a := wire.NewAttempt(attempt) // No more is kept than is shown.
	return &result{kind: attempted, retryAfter: attempt.RetryAfter, attempt: &store.Attempt{
		Code: a.Code, Rule: a.Rule, Detail: a.Detail,
		StartedAt: a.StartedAt, DurationMS: a.DurationMS, Timing: store.Timing(a.Timing),
		Host: a.Host, Port: a.Port, CNAMEs: a.CNAMEs, Addresses: a.Addresses, Address: a.Address,
		Status: a.Status, ResponseBody: a.ResponseBody, ResponseTruncated: a.ResponseTruncated,
		ResponseBinary: a.ResponseBinary, Location: a.Location,
	}}
}

// record ends the claim. While commits fail it keeps the result and the claim, so that nothing is
// attempted twice for want of disk.
func (j *job) record(r *result) {
	w := j.worker
	if r.kind == deferred {
		w.pause(w.queue, r.notNow)
		if r.notNow.scope != proxy.ScopeRequest {
			j.release()
			return
		}
	}
	var disabled *store.Endpoint
	settle := func(tx *store.Tx, d *store.Delivery, e *store.Endpoint) *store.Attempt {
		disabled = nil
		if j.judgeEndpoint(tx, e, r) {
			disabled = e
		}
		j.move(tx, d, e, r)
		return r.attempt
	}
	w.unrecorded.Add(1)
	err := w.store.Settle(context.Background(), j.Claimed, settle)
	// If the process ends first, so does the claim, and the delivery is attempted again.
	for err != nil && w.sleep(time.Second, nil) {
		w.stallWarnings.Do(func() {
			w.config.Logger.Warn("storing results failed; they are kept, and nothing new is claimed", "error", err)
		})
		err = w.store.Settle(context.Background(), j.Claimed, settle)
	}
	w.unrecorded.Add(-1)
	if err != nil || disabled == nil {
		return
	}
	if w.config.Disabled != nil {
		w.config.Disabled(disabled)
	}
	w.BeginChanges(w.life, disabled.Org, disabled.ID)
}

// release leaves a delivery as it is, at the front of its queue.
func (j *job) release() {
	w := j.worker
	w.store.Release(context.Background(), j.Claim)
	w.work(w.queue, inBacklog)
	if j.deliveryVersion.Outdated() && !w.store.Shared() { // It may have moved to a queue from which the claim hid it.
		w.finder.askForSweep()
	}
}

// move gives the delivery, as it is now, its next state.
func (j *job) move(tx *store.Tx, d *store.Delivery, e *store.Endpoint, r *result) {
	if r.kind == attempted {
		d.AttemptCount++
		d.Manual, r.attempt.Manual = false, j.Delivery.Manual
		if j.endpoint != nil {
			r.attempt.URL = j.endpoint.URL
		}
		d.LastCode, d.LastStatus = r.attempt.Code, r.attempt.Status
	}
	switch {
	case r.kind == attempted && r.attempt.Code == proxy.Delivered:
		Deliver.Apply(d, tx.Now)
	case !d.Waiting():
	case r.kind == attempted:
		j.worker.retryOrFail(tx, d, e, r.retryAfter)
		// A redelivery that was asked for while this attempt was under way follows it.
		if !slices.EqualFunc(d.Redeliveries, j.Delivery.Redeliveries, time.Time.Equal) {
			Redeliver.Apply(d, tx.Now)
		}
	case r.kind == deferred:
		Delay.Apply(d, tx.Now.Add(min(r.notNow.wait, longestDelay)))
	case r.kind == revoked:
		cancelFor(d, store.AsRevoked)
	case r.kind == filteredOut:
		cancelFor(d, store.AsFilteredOut)
	case r.kind == blocked:
		Block.Apply(d, tx.Now)
	case e != nil && e.Status == store.EndpointPending:
		Park.Apply(d, tx.Now.Add(parkedWait))
	case r.kind == outdated: // It stays due, and saving it wakes its queue.
	}
	if !d.Waiting() || d.Origin == store.Direct {
		return
	}
	switch {
	case e == nil:
		cancelFor(d, store.AsDeleted)
	case e.Status == store.EndpointDisabled:
		cancelFor(d, store.AsDisabled)
	case !e.Unreadable:
		d.Host = e.Host
	}
}

func (dp *Dispatcher) retryOrFail(tx *store.Tx, d *store.Delivery, e *store.Endpoint, retryAfter time.Duration) {
	var schedule []time.Duration
	switch {
	case d.Unreadable, e != nil && e.Unreadable: // Its schedule is unknown.
		Delay.Apply(d, tx.Now.Add(longestDelay))
		return
	case !d.ResumeAt.IsZero():
		Resume.Apply(d, d.ResumeAt)
		return
	case d.PriorStatus != "": // A redelivery is one attempt.
	case isExpressionFailure(d.LastCode): // It would fail in the same way again.
	case d.Origin == store.Direct:
		schedule = d.Destination.RetrySchedule
	case e != nil:
		schedule = e.RetrySchedule
	default:
		cancelFor(d, store.AsDeleted)
		return
	}
	if d.Step < len(schedule) {
		wait := max(schedule[d.Step], min(retryAfter, slices.Max(schedule)))
		jitter := rand.N(wait/10 + 1) //nolint:gosec // It only spreads load.
		Retry.Apply(d, tx.Now.Add(wait+jitter))
		return
	}
	failedBefore := d.PriorStatus == store.Failed
	Fail.Apply(d, tx.Now)
	if d.Status == store.Failed && !failedBefore {
		dp.addNotice(tx, 0, wire.Notice{
			Type: wire.NoticeDeliveryFailed, Org: d.Org, Account: d.Account, EndpointID: d.EndpointID, Host: d.Host,
			DeliveryID: d.ID, EventID: d.EventID, EventType: d.EventType, LastCode: d.LastCode,
			LastStatus: d.LastStatus,
		})
	}
}
