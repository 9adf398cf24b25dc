package dispatch

import (
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/proxy"
)

const (
	maxStalledLanes = 1 << 10
	// stallLife outlasts the time between two tries of a lane that is stalled.
	stallLife = 3 * longestPutOff
)

// Obstacle keeps a delivery from its attempt, and spends nothing.
type Obstacle struct {
	// Code is [proxy.RateLimited] or [proxy.Unavailable].
	Code   proxy.Code
	Detail string
}

// stall is the latest time that a lane's delivery was put off as unavailable.
type stall struct {
	at     time.Time
	detail string
}

func (dp *Dispatcher) noteStall(d *store.Delivery, attempt *proxy.Attempt) {
	dp.stalls.Add(d.Lane(), stall{time.Now(), attempt.Detail})
	dp.config.Stalled(attempt)
}

// ObstacleTo returns what this process lately found in the way of a delivery that is due, or was put off.
func (dp *Dispatcher) ObstacleTo(d *store.Delivery) Obstacle {
	if !d.Waiting() || d.DueAt.Sub(dp.store.Now()) > longestPutOff {
		return Obstacle{}
	}
	if latest, found := dp.stalls.Peek(d.Lane()); found && time.Since(latest.at) < stallLife {
		return Obstacle{proxy.Unavailable, latest.detail}
	}
	if bucket := dp.holds.emptyBucket(d.Org, d.Account); bucket != "" {
		return Obstacle{proxy.RateLimited, "the " + bucket + "'s bucket is empty"}
	}
	return Obstacle{}
}
