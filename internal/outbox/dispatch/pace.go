package dispatch

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/proxy"
)

// An endpoint is paced while it has a rate, or is slowed because its receiver asked for less. Its worker
// then claims one delivery at a time, evenly spaced. DNS or the wait for a slot may bunch the requests
// again, and other replicas have workers of their own. So each request also takes its start from
// the endpoint's row, just before it is signed.
//
// After a 429, that delivery has spent an attempt, which counts toward disabling its endpoint, and is retried like
// any other. Requests that are on the wire finish, and this replica's other deliveries to the endpoint stop at once
// (stopIfAskedForLess). The record then writes a pause and a gap into the endpoint's row (slowDown), where other
// replicas see them. The gap eases off by itself for as long as no further 429 comes (easedGap). Direct deliveries
// have no endpoint to slow.

const (
	// leeway is how early a start may be, so that small delays cost none.
	leeway = 50 * time.Millisecond

	// A slowed endpoint pauses, and then leaves firstGap between requests, or twice what it left before.
	shortestPause, longestPause = time.Second, time.Hour
	firstGap, longestGap        = 500 * time.Millisecond, 30 * time.Second
	// easing makes that gap fall by 0.1 s each second down to 1 s, and by a tenth each second from there.
	easing = 0.1
	// leastGap is where slowing ends.
	leastGap = time.Millisecond
)

// Slowed reports whether an endpoint gets less than it otherwise would, as its receiver asked.
func Slowed(e *store.Endpoint, now time.Time) bool {
	return now.Before(e.Pace.Slowing.PausedUntil) || easedGap(e.Pace.Slowing, now) > rateGap(e)
}

// SlowedUntil returns when [Slowed] ends, unless the receiver asks for less again. It is easedGap backwards.
func SlowedUntil(e *store.Endpoint) time.Time {
	gap, usual := e.Pace.Slowing.Gap.Seconds(), max(rateGap(e), leastGap).Seconds()
	loss := max(gap-max(usual, 1), 0) + max(math.Log(min(gap, 1)/usual), 0)
	return e.Pace.Slowing.PausedUntil.Add(time.Duration(loss / easing * float64(time.Second)))
}

// Paced reports whether an endpoint's deliveries start one by one.
func Paced(e *store.Endpoint, now time.Time) bool {
	return gapOf(e, now) > 0 || now.Before(e.Pace.HeldUntil)
}

// gapOf is the time to leave between an endpoint's requests.
func gapOf(e *store.Endpoint, now time.Time) time.Duration {
	return max(rateGap(e), easedGap(e.Pace.Slowing, now))
}

func rateGap(e *store.Endpoint) time.Duration {
	return e.Rate.Per / time.Duration(max(e.Rate.Count, 1))
}

func easedGap(s store.Slowing, now time.Time) time.Duration {
	gap, loss := s.Gap.Seconds(), easing*max(now.Sub(s.PausedUntil), 0).Seconds()
	steadily := min(loss, max(gap-1, 0))
	eased := time.Duration((gap - steadily) * math.Exp(steadily-loss) * float64(time.Second))
	if eased < leastGap {
		return 0
	}
	return eased
}

func latest(first time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if other.After(first) {
			first = other
		}
	}
	return first
}

// startAfter returns the start that follows the last, which may be zero. One that has only just been missed
// stays as it was, so that small delays do not add up.
func startAfter(last time.Time, e *store.Endpoint, now time.Time) time.Time {
	start := latest(pausedUntil(e), latest(last, e.Pace.LastStart).Add(gapOf(e, now)))
	if now.Sub(start) > leeway {
		return now
	}
	return start
}

// takePaceStart counts a request to a paced endpoint, or else returns how long it is until one may go.
func (j *job) takePaceStart(ctx context.Context) (wait time.Duration, err error) {
	if j.endpoint == nil || !Paced(j.endpoint, j.startedAt) {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, store.RecheckTimeout)
	defer cancel()
	err = j.worker.store.Write(ctx, store.LockOrg(j.Delivery.Org, ""), func(tx *store.Tx) error {
		e := tx.EndpointOf(j.Delivery)
		if e == nil {
			return errors.New("the endpoint has been deleted")
		}
		start := latest(tx.Now, pausedUntil(e), e.Pace.LastStart.Add(gapOf(e, tx.Now)))
		wait = start.Sub(tx.Now)
		if wait <= leeway && !tx.Now.Before(pausedUntil(e)) {
			e.Pace.LastStart, j.startedAt, wait = start, tx.Now, 0
			tx.SaveLastStart(e)
		}
		j.storedStart = e.Pace.LastStart
		return nil
	})
	return wait, err
}

func asksForLess(status int, retryAfter time.Duration) bool {
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable && retryAfter > 0
}

// stopIfAskedForLess stops the queue until this answer is recorded. It runs while the answer's slot is still
// held, so that no other delivery of the endpoint can slip in.
func (j *job) stopIfAskedForLess(answer *proxy.Attempt) {
	if j.endpoint != nil && asksForLess(answer.Response.Status, answer.RetryAfter) {
		j.stoppedQueue = true
		j.worker.update(func(l *load) { l.stops++ })
	}
}

// slowDown acts on an answer that asks for less. It reports false for one whose request had left before the
// endpoint was last slowed, and so tells nothing new.
func slowDown(e *store.Endpoint, startedAt time.Time, retryAfter time.Duration, now time.Time) (isNews bool) {
	s := &e.Pace.Slowing
	isNews = startedAt.After(s.At)
	if isNews {
		gap := 2 * gapOf(e, now) // A gap that has almost eased off is near what the receiver can take.
		if easedGap(*s, now) == 0 {
			gap = max(gap, firstGap)
		}
		s.At, s.Gap = now, min(gap, longestGap)
	}
	s.PausedUntil = latest(s.PausedUntil, now.Add(min(max(retryAfter, shortestPause), longestPause)))
	return isNews
}

// Hold keeps an endpoint's deliveries from starting for a while, and a while of 0 lets them go. A hold that
// has more than half of that time left stays as it is.
func Hold(tx *store.Tx, e *store.Endpoint, while time.Duration) {
	if while == 0 || e.Pace.HeldUntil.Sub(tx.Now) < while/2 {
		e.Pace.HeldUntil = tx.Now.Add(while)
		tx.SavePace(e)
	}
}

func pausedUntil(e *store.Endpoint) time.Time {
	return latest(e.Pace.Slowing.PausedUntil, e.Pace.HeldUntil)
}
