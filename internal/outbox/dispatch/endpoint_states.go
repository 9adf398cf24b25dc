package dispatch

import (
	"net/http"
	"time"

	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// Why Postern disables an endpoint by itself.
const (
	disabledByCount  = "consecutive_failures"
	disabledAsGone   = "gone"
	disabledOverTime = "failing_for_days"
)

// maxPendingSpans bounds an endpoint's memory of when it was pending. Beyond it
// the oldest two become one, which errs toward not recovering.
const maxPendingSpans = 64

// giveUpAfter is how long a standard endpoint may do nothing but fail.
const giveUpAfter = 5 * 24 * time.Hour

// Enable gives an endpoint the status that its challenge has earned.
func Enable(tx *store.Tx, e *store.Endpoint) {
	if e.Verify && !e.Verified {
		setStatus(tx, e, store.EndpointPending, "")
	} else {
		setStatus(tx, e, store.EndpointActive, "")
	}
}

// Disable is for a call that asks for it. What waits is cancelled after the commit.
func (dp *Dispatcher) Disable(tx *store.Tx, e *store.Endpoint) {
	dp.disable(tx, e, wire.DisabledByHand)
}

// Retire stops an endpoint whose deliveries are being erased, and tells nobody.
func Retire(tx *store.Tx, e *store.Endpoint) {
	setStatus(tx, e, store.EndpointDisabled, wire.DisabledByHand)
	tx.SaveEndpoint(e)
}

// Delete removes an endpoint. What waits is cancelled after the commit.
func Delete(tx *store.Tx, e *store.Endpoint) {
	withdrawFailing(tx, e)
	tx.DeleteEndpoint(e)
	addBulkChange(tx, e, store.BulkAction(store.AsDeleted))
}

// ForgetFailures is for an endpoint that has been enabled, or given another URL. It includes [StartAfresh].
func ForgetFailures(tx *store.Tx, e *store.Endpoint) {
	withdrawFailing(tx, e)
	e.ConsecutiveFailures, e.FailingSince = 0, time.Time{}
	StartAfresh(tx, e)
}

// StartAfresh ends an endpoint's slowing, and drops its token. The caller saves the endpoint.
func StartAfresh(tx *store.Tx, e *store.Endpoint) {
	e.Pace.Slowing = store.Slowing{}
	e.DropToken()
	tx.SavePace(e)
}

func (dp *Dispatcher) disable(tx *store.Tx, e *store.Endpoint, reason string) {
	if e.Status != store.EndpointDisabled {
		setStatus(tx, e, store.EndpointDisabled, reason)
		withdrawFailing(tx, e)
		tx.SaveEndpoint(e)
		addBulkChange(tx, e, store.BulkAction(store.AsDisabled))
		n := noticeOf(wire.NoticeDisabled, e)
		n.DisabledReason = reason
		dp.addNotice(tx, 0, n)
	}
}

func setStatus(tx *store.Tx, e *store.Endpoint, status store.EndpointStatus, reason string) {
	switch was, is := e.Status == store.EndpointPending, status == store.EndpointPending; {
	case is && !was:
		if len(e.PendingSpans) == maxPendingSpans {
			e.PendingSpans[1].From = e.PendingSpans[0].From
			e.PendingSpans = e.PendingSpans[1:]
		}
		e.PendingSpans = append(e.PendingSpans, store.Span{From: tx.NextSeq()})
	case was && !is && !e.Unreadable:
		e.PendingSpans[len(e.PendingSpans)-1].To = tx.NextSeq()
	}
	e.Status, e.DisabledReason = status, reason
}

// judgeEndpoint counts an attempt for or against its endpoint, and slows that if the receiver asks for less. It
// reports whether it has disabled the endpoint.
func (j *job) judgeEndpoint(tx *store.Tx, e *store.Endpoint, r *result) (disabled bool) {
	attempt, now := r.attempt, tx.Now
	// An answer from a URL that has since been replaced says nothing of the endpoint. Neither does a failed filter
	// or transform, which sent nothing.
	if r.kind != attempted || e == nil || e.URL != j.endpoint.URL || isExpressionFailure(attempt.Code) {
		return false
	}
	e.LastAttemptAt = now
	if attempt.Code == proxy.Delivered {
		withdrawFailing(tx, e)
		if e.FailingNotice != 0 {
			j.worker.addNotice(tx, 0, noticeOf(wire.NoticeRecovered, e))
		}
		e.Health = store.Health{LastAttemptAt: now, LastSuccessAt: now}
		return false
	}
	// A refusal by the policy is the operator's doing, not the receiver's.
	refused := wire.IsRefusal(attempt.Code) || attempt.Code == wire.OAuthFailed && attempt.Rule != ""
	if refused || e.Status == store.EndpointDisabled {
		return false
	}
	if asksForLess(attempt.Status, r.retryAfter) {
		isNews := slowDown(e, j.startedAt, r.retryAfter, now)
		tx.SavePace(e)
		if !isNews { // One burst is one failure.
			return false
		}
	}
	e.ConsecutiveFailures++
	if e.FailingSince.IsZero() {
		e.FailingSince = now
	}
	j.worker.noteFailing(tx, e, attempt)
	var reason string
	switch givesUp := profile.Of(e).GivesUp; {
	case e.DisableAfter > 0 && e.ConsecutiveFailures >= e.DisableAfter:
		reason = disabledByCount
	case givesUp && attempt.Status == http.StatusGone:
		reason = disabledAsGone
	case givesUp && now.Sub(e.FailingSince) >= giveUpAfter:
		reason = disabledOverTime
	default:
		return false
	}
	j.worker.disable(tx, e, reason)
	return true
}
