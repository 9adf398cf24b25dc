package console

import (
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const (
	// An hour is counted in ticks of ten seconds.
	tickSeconds = 10
	maxTicks    = 3600 / tickSeconds
	maxRefusals = 200
	// repeatReach is how many of the latest refusals a repeat may join, so that
	// one caller in a loop does not push all the others out.
	repeatReach = 16
)

type outcome int

const (
	delivered outcome = iota
	failed
	refused
	putOff
	outcomes
)

func outcomeOf(code proxy.Code) outcome {
	switch {
	case code == proxy.Delivered || code == proxy.Connected:
		return delivered
	case (&proxy.Attempt{Code: code}).Deferred():
		return putOff
	case wire.IsRefusal(code):
		return refused
	}
	return failed
}

func isListed(code proxy.Code) bool {
	return wire.IsRefusal(code) || code == proxy.RateLimited || code == wire.Unauthorized || code == wire.QuotaExceeded
}

// tally counts attempts by outcome.
type tally [outcomes]int

func (t *tally) add(more tally) {
	for o, n := range more {
		t[o] += n
	}
}

func (t tally) total() int { return t[delivered] + t[failed] + t[refused] + t[putOff] }

// cause is what repeats of a refusal have in common.
type cause struct {
	Code                proxy.Code
	Rule, Host          string
	Org, Account, Route string
}

// refusal is one or more of a cause. Its other fields are the latest one's.
type refusal struct {
	cause
	At                 time.Time
	Count              int
	Detail, DeliveryID string
}

// Activity is what this process has seen lately, in a fixed amount of memory.
// The zero Activity is ready, and safe for concurrent use. Feeding it allocates nothing.
type Activity struct {
	mu    sync.Mutex
	ticks [maxTicks]struct {
		number int64
		tally  tally
	}
	refusals [maxRefusals]refusal
	// listed counts all the refusals that have had a place in the ring.
	listed int
}

// Attempt notes an attempt that has ended.
func (a *Activity) Attempt(attempt *proxy.Attempt) {
	end := attempt.StartedAt.Add(attempt.Duration)
	number, how := end.Unix()/tickSeconds, outcomeOf(attempt.Code)
	a.mu.Lock()
	defer a.mu.Unlock()
	tick := &a.ticks[number%maxTicks]
	if tick.number != number {
		tick.number, tick.tally = number, tally{}
	}
	tick.tally[how]++
	if how != delivered && isListed(attempt.Code) {
		a.list(refusal{
			cause: cause{
				Code: attempt.Code, Rule: attempt.Rule, Host: attempt.Host, Org: attempt.Org, Account: attempt.Account,
			},
			At: end, Detail: attempt.Detail, DeliveryID: attempt.DeliveryID,
		})
	}
}

// Call notes a call, if it was refused.
func (a *Activity) Call(call *audit.Record) {
	if !isListed(call.Code) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.list(refusal{
		cause: cause{
			Code: call.Code, Rule: call.Rule, Host: call.Host, Org: call.Org, Account: call.Account, Route: call.Route,
		},
		At: call.Time,
	})
}

func (a *Activity) list(r refusal) {
	r.Count = 1
	for back := range min(a.listed, repeatReach) {
		if earlier := &a.refusals[(a.listed-1-back)%maxRefusals]; earlier.cause == r.cause {
			r.Count += earlier.Count
			*earlier = r
			return
		}
	}
	a.refusals[a.listed%maxRefusals] = r
	a.listed++
}

// latestRefusals are newest first, and of one organization unless org is empty.
func (a *Activity) latestRefusals(org string) []refusal {
	a.mu.Lock()
	list := slices.Clone(a.refusals[:min(a.listed, maxRefusals)])
	a.mu.Unlock()
	list = slices.DeleteFunc(list, func(r refusal) bool { return org != "" && r.Org != org })
	slices.SortFunc(list, func(a, b refusal) int { return b.At.Compare(a.At) })
	return list
}

// tallies returns count periods of step each, oldest first, and when the first
// began. The last holds now.
func (a *Activity) tallies(now time.Time, step time.Duration, count int) ([]tally, time.Time) {
	start := now.Truncate(step).Add(-time.Duration(count-1) * step)
	periods := make([]tally, count)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, tick := range &a.ticks {
		if since := time.Unix(tick.number*tickSeconds, 0).Sub(start); since >= 0 && int(since/step) < count {
			periods[since/step].add(tick.tally)
		}
	}
	return periods, start
}
