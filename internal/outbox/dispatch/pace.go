package dispatch

import (
	"math"
	"net/http"
	"time"

	"github.com/postern/postern/internal/outbox/store"
)

// An endpoint is paced while it has a rate, or is slowed because its receiver asked for less. Its
// deliveries are then held, and admitted to evenly spaced turns. DNS or the wait for a slot may
// bunch them again, so each also takes its start from the database, just before it is signed.

const (
	// leeway is how early a start may be, so that small delays cost no turn.
	leeway = 50 * time.Millisecond

	// A slowed endpoint pauses, and then leaves firstGap between requests, or twice what it left before.
	shortestPause, longestPause = time.Second, time.Hour
	firstGap, longestGap        = 500 * time.Millisecond, 30 * time.Second
	// easing is what that gap loses each second: a share of itself, or of a second if it is longer.
	easing = 0.1
	// leastGap is where slowing ends.
	leastGap = time.Millisecond
)

// Slowed reports whether an endpoint gets less than it otherwise would, as its receiver asked.
func Slowed(e *store.Endpoint, now time.Time) bool {
	return now.Before(e.Pace.Slowing.PausedUntil) || easedGap(e.Pace.Slowing, now) > rateGap(e)
}

func paced(e *store.Endpoint, now time.Time) bool { return gapOf(e, now) > 0 }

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

// nextTurn is the first that has not been given.
func nextTurn(e *store.Endpoint, now time.Time) time.Time {
	return latest(now, e.Pace.Slowing.PausedUntil, latest(e.Pace.LastTurn, e.Pace.LastStart).Add(gapOf(e, now)))
}

// takeStart reports whether a request may go now, and if so counts it.
func takeStart(e *store.Endpoint, now time.Time) bool {
	start := latest(now, e.Pace.LastStart.Add(gapOf(e, now)))
	if now.Before(e.Pace.Slowing.PausedUntil) || start.Sub(now) > leeway {
		return false
	}
	e.Pace.LastStart = start
	return true
}

func (r result) asksForLess() bool {
	return r.kind == attempted && (r.attempt.Status == http.StatusTooManyRequests ||
		r.attempt.Status == http.StatusServiceUnavailable && r.wait > 0)
}

// slow acts on an answer that asks for less. It reports false for one whose request had
// left before the endpoint was last slowed, and so tells nothing new.
func slow(e *store.Endpoint, r result, now time.Time) (isNews bool) {
	s := &e.Pace.Slowing
	if isNews = r.startedAt.After(s.At); isNews {
		gap := 2 * gapOf(e, now)
		if easedGap(*s, now) == 0 {
			gap = max(gap, firstGap)
		}
		s.At, s.Gap = now, min(gap, longestGap)
	}
	s.PausedUntil = latest(s.PausedUntil, now.Add(min(max(r.wait, shortestPause), longestPause)))
	return isNews
}

// Repace is for an endpoint whose rate has changed or, with afresh, that is to be slowed no
// longer. After the commit, call [Dispatcher.Repaced].
func Repace(tx *store.Tx, e *store.Endpoint, afresh bool) {
	if afresh {
		e.Pace.Slowing = store.Slowing{}
		tx.SaveSlowing(e)
	}
	tx.SetAdmission(e, tx.Now)
}

// Repaced acts on a [Repace] that has been committed.
func (dp *Dispatcher) Repaced() { dp.admitting.raise() }
