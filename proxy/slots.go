package proxy

import (
	"context"
	"math"
	"time"

	"github.com/postern/postern/proxy/internal/slots"
)

const (
	// reservationLife is how long a reserved slot waits for its request to be read and checked. After that
	// the request waits like any other, so that slow DNS keeps no slot idle.
	reservationLife = 100 * time.Millisecond
	// After a longWait for its turn, a lane may use that for several requests.
	longWait = 100 * time.Millisecond
)

// Lane is one organization's traffic to one host.
type Lane struct {
	Org string
	// Host is as in [policy.Target].
	Host string
}

// Reservation is a turn that was granted before its request was at hand. It lets work that is kept
// elsewhere wait for its turn at no cost, and be fresh when that comes. Pass it to
// [Outgoing.AwaitSlot], or cancel it.
type Reservation struct {
	lane  Lane
	slot  *slots.Slot
	lapse *time.Timer
}

// Reserve waits for a lane's turn, for as long as it takes. It fails only if ctx ends or the Proxy is
// shutting down. After a long wait the turn may be good for up to most requests, one after the other. Those can
// then be read together, and share a DNS query and a connection. It is good for one while a send is waiting.
func (p *Proxy) Reserve(ctx context.Context, caller string, lane Lane, most int) (reserved []*Reservation, _ error) {
	start := time.Now()
	first := p.slots.Enqueue(slots.Key{Caller: caller, Org: lane.Org, Host: lane.Host})
	if err := first.AwaitTurn(ctx, math.MaxInt64); err != nil {
		return nil, err
	}
	turn := []*slots.Slot{first}
	if time.Since(start) > longWait && p.waitingSends.Load() == 0 {
		turn = append(turn, first.Followers(most-1)...)
	}
	for _, slot := range turn {
		reserved = append(reserved, &Reservation{lane, slot, time.AfterFunc(reservationLife, slot.Release)})
	}
	return reserved, nil
}

// Cancel gives the slot back, unless it has been used or has lapsed. It may be called on nil.
func (r *Reservation) Cancel() {
	if r != nil && r.lapse.Stop() {
		r.slot.Release()
	}
}

// use returns the slot, or nil if it has lapsed or is another lane's.
func (r *Reservation) use(lane Lane) *slots.Slot {
	if r != nil && r.lane == lane && r.lapse.Stop() {
		return r.slot
	}
	r.Cancel()
	return nil
}

// LaneDigest stands for a [Lane], and does not give away its names. It is the same in every process.
type LaneDigest = slots.Digest

// IsQuick reports whether a lane is known to answer quickly.
func (p *Proxy) IsQuick(lane Lane) bool {
	return p.slots.IsQuick(slots.Key{Org: lane.Org, Host: lane.Host})
}

// RestoreQuickLanes tells a new Proxy which lanes were quick before a restart, up to the last 32,768.
// Without that it cannot tell them from a backlog that hangs. Call it once, before any attempt. The
// channel gets a value when [Proxy.QuickLaneChanges] has some.
func (p *Proxy) RestoreQuickLanes(lanes []LaneDigest) <-chan struct{} {
	return p.slots.RestoreQuick(lanes)
}

// QuickLaneChanges says which lanes have become quick, or ceased to be, since it was last called.
func (p *Proxy) QuickLaneChanges() map[LaneDigest]bool { return p.slots.QuickChanges() }

// Stats is the state of a [Proxy] at one moment.
type Stats struct {
	Slots int
	// OnWire has an entry for each slot in use.
	OnWire []Holder
	// Waiting counts the attempts that wait for a slot, and the reservations.
	Waiting         int
	IdleConnections int
}

// Holder is an attempt that holds a slot.
type Holder struct {
	Lane
	Since time.Time
	Quick bool
}

// Stats returns the present state.
func (p *Proxy) Stats() Stats {
	holders, waiting := p.slots.Stats()
	stats := Stats{Slots: p.config.Concurrency, Waiting: waiting, IdleConnections: p.pool.Idle() + p.fetches.Idle()}
	for _, holder := range holders {
		stats.OnWire = append(stats.OnWire, Holder{Lane{holder.Org, holder.Host}, holder.Since, holder.Quick})
	}
	return stats
}
