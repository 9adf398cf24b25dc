package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/postern/postern/internal/egress/oauth"
	"github.com/postern/postern/internal/outbox/profile/expression"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const (
	// prefetchedWait is how long a prefetched delivery waits for a slot before it is put back.
	prefetchedWait = 2 * time.Second
	// reservedWait is for one with a reservation. If that lapses or came early, it may have to wait for
	// another attempt to end, so this outlasts the longest timeout.
	reservedWait = 3 * time.Minute
	// After a slowLook, as one that waited for a commit or for the audit log, a delivery is looked at once more.
	slowLook = 10 * time.Millisecond
)

// job is a claimed delivery on its way.
type job struct {
	worker *worker
	store.Claimed
	// endpoint is the worker's copy, which must not be changed.
	endpoint *store.Endpoint
	// deliveryVersion is from before the claim.
	deliveryVersion store.Version
	// reserved is nil if the delivery was prefetched. claimTook includes the wait for it.
	reserved  *proxy.Reservation
	claimTook time.Duration
	slotWait  time.Duration
	// startedAt is when it got its slot or, if paced, its start, by the database's clock. It is zero until then.
	startedAt time.Time
	// storedStart is the latest start in the row of a paced endpoint, if the job has read that.
	storedStart time.Time
	// stoppedQueue is set if its answer asked for less.
	stoppedQueue bool
}

// deliver takes a delivery from its claim to its record. A step that returns a result has ended it.
func (j *job) deliver() {
	w, ctx := j.worker, j.worker.life
	request, result := j.build(ctx)
	var attempt proxy.Attempt
	if result == nil {
		token := w.tokenFor(&request, j.endpoint)
		out := w.config.Pipeline.Begin(request)
		if j.hasRates() { // They may put it back at the last look, which is not worth two audit lines.
			out.AnnounceLate()
		}
		if out.Check(ctx) && token.AddTo(ctx, out) && out.AwaitSlot(ctx, j.reserved, j.slotWait) {
			j.markInSlot()
			var mayGo bool
			mayGo, result = j.lastLook(ctx, out)
			if mayGo {
				j.stopIfAskedForLess(out.Send(ctx))
			}
		}
		attempt = out.End(ctx)
		if result == nil {
			result = j.resultOf(&attempt, token)
		}
	}
	j.markEnded(&attempt, result)
	j.record(result)
	j.markRecorded()
}

// hasRates reports whether [job.checkRates] has anything to check.
func (j *job) hasRates() bool {
	return j.worker.config.Rate.Per > 0 || j.endpoint != nil && Paced(j.endpoint, j.worker.store.Now())
}

func (j *job) markInSlot() {
	j.startedAt = j.worker.store.Now()
	j.worker.update(func(l *load) { l.beforeSlot, l.inSlot = l.beforeSlot-1, l.inSlot+1 })
	j.worker.wake.raise()
}

func (j *job) markEnded(attempt *proxy.Attempt, r *result) {
	j.reserved.Cancel()
	j.Event.Body = nil // The record may have to wait, and needs no body.
	j.worker.update(func(l *load) {
		if j.startedAt.IsZero() {
			l.beforeSlot--
		} else {
			l.inSlot--
		}
		if r.kind != attempted {
			l.lastStart = j.storedStart // Its place in the endpoint's pace was not used.
		}
		l.adapt(attempt, j.claimTook, j.worker.config.Slots)
	})
	j.worker.wake.raise()
}

func (j *job) markRecorded() {
	j.worker.update(func(l *load) {
		l.active--
		if j.stoppedQueue {
			l.stops--
		}
	})
	j.worker.wake.raise()
}

// build returns the request to make, or else what is to become of the delivery.
func (j *job) build(ctx context.Context) (request proxy.Request, _ *result) {
	d, event, e := j.Delivery, j.Event, j.endpoint
	var err error
	switch {
	case j.Blocked:
		return request, &result{kind: blocked}
	case d.Unreadable, event.Unreadable, e.Owns(d) && e.Unreadable && e.Status != store.EndpointDisabled:
		err = errors.New("a row that it needs does not open")
	case d.Origin == store.Direct:
		request, err = directRequest(j.worker.config.Keys, d)
	case e.Owns(d) && e.Status == store.EndpointActive && e.Host == d.Host:
		if r := j.askFilterAgain(ctx); r != nil {
			return request, r
		}
		request, err = RequestTo(e, j.worker.store.Now())
	default:
		return request, &result{kind: outdated}
	}
	if err != nil {
		return request, j.cannotBuild(err)
	}
	request.Body, err = j.body(ctx)
	if err != nil {
		return request, j.expressionFailed(expression.Transform, err)
	}
	request.ID, request.Caller, request.Background = event.ID, event.Caller, true
	request.Labels = proxy.Labels{
		Kind: "delivery", DeliveryID: d.ID, TraceParent: d.TraceParent, Credential: event.Credential,
	}
	if d.Origin == store.Direct { // Its key file may have changed since it was accepted.
		if err := request.Validate(); err != nil {
			return request, j.cannotBuild(err)
		}
	}
	return request, nil
}

// cannotBuild is for such as a key file that has gone. That is the operator's to mend, and spends no attempt.
func (j *job) cannotBuild(err error) *result {
	return j.stalled(notNow{scope: proxy.ScopeRequest, wait: longestDelay}, &proxy.Attempt{
		Sender: j.Delivery.Sender, Labels: proxy.Labels{Kind: "delivery"}, Code: proxy.Unavailable,
		Detail: "preparing delivery " + j.Delivery.ID + ": " + err.Error(),
	})
}

// lastLook runs with the slot held, just before signing. If the delivery may not go and there is no result,
// the proxy has ended the attempt.
func (j *job) lastLook(ctx context.Context, out *proxy.Outgoing) (mayGo bool, _ *result) {
	if r := j.recheckDelivery(ctx); r != nil {
		return false, r
	}
	looked := time.Now()
	if !j.stillPermitted(out) {
		return false, nil
	}
	if r := j.checkRates(ctx); r != nil {
		return false, r
	}
	if !out.Recheck(ctx) {
		return false, nil
	}
	if time.Since(looked) >= slowLook {
		r := j.recheckDelivery(ctx)
		return r == nil, r
	}
	return true, nil
}

// recheckDelivery returns nil unless the delivery or its endpoint has changed, or its receiver has asked for less.
func (j *job) recheckDelivery(ctx context.Context) *result {
	// A 429 stops the queue until its pause is in the endpoint's row. Looking in this order finds one or the other.
	if j.worker.currentLoad().stops > 0 {
		return putBack(0)
	}
	changed, err := j.hasChanged(ctx)
	switch {
	case err != nil:
		return putBack(time.Second)
	case changed:
		return &result{kind: outdated}
	case j.endpoint != nil && j.worker.store.Now().Before(j.endpoint.Pace.Slowing.PausedUntil):
		return putBack(0)
	}
	return nil
}

// checkRates counts the request against POSTERN_DISPATCH_RATE and its endpoint's pace, or against neither. It
// returns nil if both allow it.
func (j *job) checkRates(ctx context.Context) *result {
	w := j.worker
	start, wait := w.dispatchRate.take()
	if wait > 0 {
		return notNow{scope: proxy.ScopeAll, wait: wait}.result()
	}
	wait, err := j.takePaceStart(ctx)
	if err == nil && wait == 0 {
		return nil
	}
	w.dispatchRate.refund(start)
	if err != nil {
		return putBack(time.Second)
	}
	return putBack(0) // Its worker waits for the next start.
}

// stillPermitted ends the attempt as forbidden if its publisher has lost the right to it.
func (j *job) stillPermitted(out *proxy.Outgoing) bool {
	// An endpoint's account is not the publisher's choice.
	tenant, key := policy.Tenant{Org: j.Delivery.Org}, ""
	if j.Delivery.Origin == store.Direct {
		tenant, key = j.Delivery.Owner(), j.Delivery.Destination.Key
	}
	return out.Permit(j.worker.config.StillPermits(j.Event.Caller, tenant, key))
}

// hasChanged looks for what has happened to the delivery or its endpoint since they were read.
func (j *job) hasChanged(ctx context.Context) (changed bool, err error) {
	if j.deliveryVersion.Outdated() {
		ctx, cancel := context.WithTimeout(ctx, store.RecheckTimeout)
		defer cancel()
		err = j.worker.store.Peek(ctx, func(r *store.Reader) error {
			d := r.StillClaimed(j.Claim)
			changed = d == nil || !d.Waiting() || d.BlockedBy(r.Heads(d)) != ""
			return nil
		})
	}
	if changed || err != nil || j.endpoint == nil {
		return changed, err
	}
	e, err := j.worker.currentEndpoint(ctx)
	if !e.Owns(j.Delivery) || e.Version != j.endpoint.Version {
		return true, err
	}
	j.endpoint = e // The same settings may come with another pace.
	return false, nil
}

// resultOf says what follows from an attempt that the proxy has ended.
func (j *job) resultOf(attempt *proxy.Attempt, token *oauth.Use) *result {
	switch later := (notNow{scope: attempt.Scope, wait: attempt.RetryAfter}); {
	case attempt.Code == proxy.Unavailable:
		return j.stalled(later, attempt)
	case attempt.Code == proxy.RateLimited:
		later.obstacle = Obstacle{attempt.Code, attempt.Detail}
		return later.result()
	case attempt.Code == proxy.Busy: // No slot or no room for its body was free. Its worker now waits for a slot first.
		return putBack(briefPause)
	case attempt.Code == proxy.Revoked:
		return &result{kind: revoked}
	case token.Stale(attempt): // It goes again at once, with a new token.
		return putBack(0)
	}
	if attempt.Address.IsValid() {
		j.worker.forgetObstacle(j.worker.queue)
	}
	return attemptResult(attempt)
}

func (j *job) stalled(later notNow, attempt *proxy.Attempt) *result {
	w := j.worker
	w.config.Stalled(attempt)
	w.stallWarnings.Do(func() { w.config.Logger.Warn("deliveries are waiting", "cause", attempt.Detail) })
	later.obstacle, later.dialled = Obstacle{attempt.Code, attempt.Detail}, attempt.Address.IsValid()
	return later.result()
}
