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
	// scope is what must wait.
	scope    proxy.Scope
	wait     time.Duration
	obstacle Obstacle
	// dialled is set if the try cost a connection and an audit line.
	dialled bool
}

func (n notNow) result() *result { return &result{kind: deferred, notNow: n} }

// putBack leaves a delivery at the front of its queue, and makes that wait.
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

func endpointScope(q store.Queue) store.Queue { return store.Queue{EndpointID: q.EndpointID} }

// pause makes a queue wait, and with it all others of the same scope.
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
	dp.pauses.Add(scopeOf(n.scope, q), pause{time.Now().Add(wait), n.obstacle, dp.config.Pipeline.Policy()})
}

// pauseEndpoint stands in for a wait that the endpoint's row has, or is about to have. So it ends early
// when that row next changes.
func (dp *Dispatcher) pauseEndpoint(q store.Queue, wait time.Duration) {
	dp.pauses.Add(endpointScope(q), pause{until: time.Now().Add(wait)})
}

func (dp *Dispatcher) endpointPausedFor(q store.Queue) time.Duration {
	if p, found := dp.pauses.Peek(endpointScope(q)); found && q.EndpointID != "" {
		return max(0, time.Until(p.until))
	}
	return 0
}

// pausesOf lists those that concern a queue, but for its endpoint's. Some may be over.
func (dp *Dispatcher) pausesOf(q store.Queue) (found []pause) {
	for _, scope := range [...]proxy.Scope{proxy.ScopeAll, proxy.ScopeOrg, proxy.ScopeAccount, scopeQueue} {
		if p, paused := dp.pauses.Peek(scopeOf(scope, q)); paused && p.rules == dp.config.Pipeline.Policy() {
			found = append(found, p)
		}
	}
	return found
}

func (dp *Dispatcher) pausedFor(q store.Queue) time.Duration {
	wait := dp.endpointPausedFor(q)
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
