package dispatch

import (
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const (
	// maxPauses bounds those that are remembered. To forget one costs only a try that is in vain.
	maxPauses = 1 << 13
	// briefPause keeps a queue from spinning where its next delivery may well go.
	briefPause = 20 * time.Millisecond
	// longestDelay is how soon a delivery notices that a key file or the like has been mended.
	longestDelay = 10 * time.Second
	// obstacleLife outlasts the time between two tries of a queue that is held up.
	obstacleLife = 3 * longestDelay
)

// scopeQueue is what waits where the proxy speaks of a lane, which may have several queues.
const scopeQueue = proxy.ScopeLane

// notNow is the one result for a delivery that cannot go yet. It spends no attempt.
type notNow struct {
	// scope is what must wait. With [proxy.ScopeRequest] that is the delivery, and its queue only pauses so as not to spin.
	scope    proxy.Scope
	wait     time.Duration
	obstacle Obstacle
	// dialled is set if the try cost a connection and an audit line.
	dialled bool
}

func (n notNow) result() *result { return &result{kind: deferred, notNow: n} }

// putBack leaves a delivery at the front of its queue, and pauses the queue for wait, which may be 0.
func putBack(wait time.Duration) *result { return notNow{scope: scopeQueue, wait: wait}.result() }

// Obstacle is why a delivery waits, for a page to show.
type Obstacle struct {
	// Code is [proxy.RateLimited] or [proxy.Unavailable].
	Code   proxy.Code
	Detail string
}

// pause is the "not before" of a scope. It is kept under a [store.Queue] that has only the scope's own
// fields. The deliveries stay on disk as they are, so waiting costs nothing, and they show as overdue.
type pause struct {
	until    time.Time
	obstacle Obstacle
	// rules were in force when the pause began. A new policy may have raised a rate, and so ends it.
	rules *policy.Policy
}

func scopeOf(scope proxy.Scope, q store.Queue) store.Queue {
	switch scope {
	case proxy.ScopeAll:
		return store.Queue{}
	case proxy.ScopeOrg:
		return store.Queue{Org: q.Org}
	case proxy.ScopeAccount:
		return store.Queue{Account: q.Account}
	default:
		return q
	}
}

// pause makes a queue wait, and with it all others of the same scope. It cuts no longer pause short.
func (dp *Dispatcher) pause(q store.Queue, n notNow) {
	wait := n.wait
	switch {
	case n.scope == proxy.ScopeRequest && !n.dialled: // That delivery is due later, and the others may go.
		wait = briefPause
	case wait == 0:
		return
	}
	// An organization's workers all wake at once. The more there are, the less often they may do so in vain.
	wait = max(wait, time.Duration(dp.workers.countOf(q.Org))*time.Millisecond)
	scope, next := scopeOf(n.scope, q), pause{time.Now().Add(wait), n.obstacle, dp.config.Pipeline.Policy()}
	if present, _ := dp.pauses.Peek(scope); present.rules != next.rules || next.until.After(present.until) {
		dp.pauses.Add(scope, next)
	}
}

// pausesOf lists those that concern a queue. Some may be over.
func (dp *Dispatcher) pausesOf(q store.Queue) (found []pause) {
	for _, scope := range [...]proxy.Scope{proxy.ScopeAll, proxy.ScopeOrg, proxy.ScopeAccount, scopeQueue} {
		if p, paused := dp.pauses.Peek(scopeOf(scope, q)); paused && p.rules == dp.config.Pipeline.Policy() {
			found = append(found, p)
		}
	}
	return found
}

func (dp *Dispatcher) pausedFor(q store.Queue) (wait time.Duration) {
	for _, p := range dp.pausesOf(q) {
		wait = max(wait, time.Until(p.until))
	}
	return wait
}

// forgetObstacle follows an attempt that got through.
func (dp *Dispatcher) forgetObstacle(q store.Queue) {
	if p, found := dp.pauses.Peek(q); found && time.Now().After(p.until) {
		dp.pauses.Remove(q)
	}
}

// ObstacleTo returns what this process lately found in the way of a delivery that is due, or soon will be.
func (dp *Dispatcher) ObstacleTo(d *store.Delivery) Obstacle {
	if !d.Waiting() || d.DueAt.Sub(dp.store.Now()) > longestDelay {
		return Obstacle{}
	}
	for _, p := range dp.pausesOf(d.Queue()) {
		if p.obstacle.Code != "" && time.Since(p.until) < obstacleLife {
			return p.obstacle
		}
	}
	return Obstacle{}
}
