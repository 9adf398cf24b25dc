package slots

import (
	"context"
	"time"
)

const (
	// grace is how long a ticket may take to get ready, that is for its claim,
	// authority and DNS, before it stops being in anybody else's way.
	grace = 100 * time.Millisecond
	// longGrace covers the slowest claim, authority and DNS together.
	longGrace = 7 * time.Second
	// maxAheadWait keeps what was pulled ahead from going stale in line.
	maxAheadWait = 2 * time.Second
	// maxPause lets a lane soon notice that a limit was raised.
	maxPause = 5 * time.Second
	// orgPause bounds the futile pulls of a throttled organization with many hosts.
	orgPause = 20 * time.Millisecond
)

// Ticket is the right to pull one piece of work and get it ready.
type Ticket struct {
	scheduler *Scheduler
	lane      *lane
	timer     *time.Timer
	reserved  *Slot
	// cost is the expected time on the wire, or 0 if a slot was reserved instead.
	cost                         time.Duration
	counted, stuck, ready, ended bool
}

func (s *Scheduler) newTicket(l *lane, cost time.Duration) *Ticket {
	t := &Ticket{scheduler: s, lane: l, cost: cost}
	s.lookahead.tickets++
	l.tickets++
	l.org.tickets++
	if cost > 0 {
		s.count(t)
	}
	patience := grace
	if cost == 0 && l.passedOver {
		patience, l.passedOver = longGrace, false
	}
	t.timer = s.after(patience, t.review)
	return t
}

// count holds a ticket against the look-ahead.
func (s *Scheduler) count(t *Ticket) {
	t.counted = true
	s.lookahead.cost += t.cost
	if t.lane.org.counted++; t.lane.org.counted == 1 {
		s.lookahead.orgs++
	}
}

// review takes a ticket out of others' way unless it is about to be served.
func (t *Ticket) review() {
	s := t.scheduler
	s.noticeOverruns()
	switch {
	case t.ended:
	case t.ready && t.counted && t.lane.quick():
		t.timer.Reset(grace)
	default:
		s.stepAside(t)
		t.stuck = true
		t.lane.stuck++
		s.settle(t.lane)
	}
}

func (s *Scheduler) stepAside(t *Ticket) {
	if t.reserved != nil {
		s.free(t.reserved)
		t.reserved = nil
	}
	if t.counted {
		t.counted = false
		s.lookahead.cost -= t.cost
		if t.lane.org.counted--; t.lane.org.counted == 0 {
			s.lookahead.orgs--
		}
	}
}

// Acquire is [Scheduler.Acquire] for the ticket's work, now that it is ready.
func (t *Ticket) Acquire(ctx context.Context, maxWait time.Duration) (*Slot, error) {
	s := t.scheduler
	s.mu.Lock()
	t.ready = true
	if slot := t.reserved; slot != nil && !s.closed {
		t.reserved = nil
		s.start(slot)
		s.dispatch()
		s.mu.Unlock()
		return slot, nil
	}
	if t.cost > 0 {
		maxWait = min(maxWait, maxAheadWait)
	}
	if t.cost > 0 && t.stuck {
		t.stuck = false
		t.lane.stuck--
		s.count(t)
		t.timer.Reset(grace)
	}
	return s.awaitAndUnlock(ctx, s.enqueue(t.lane, t), maxWait)
}

// Close ends the ticket. spent says that an attempt was made, even if it never
// reached the wire. pause, unless 0, keeps the lane from being pulled for a while.
func (t *Ticket) Close(spent bool, pause time.Duration) {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if pause > 0 {
		s.pause(s.lane(t.lane.key), min(pause, maxPause))
	}
	s.newcomers.remove(t.lane.org)
	s.endTicket(t, spent)
	s.dispatch()
}

// endTicket takes a ticket off the books when its work gets a slot or when it is closed, whichever is first.
func (s *Scheduler) endTicket(t *Ticket, started bool) {
	if t.ended {
		return
	}
	t.ended = true
	t.timer.Stop()
	s.stepAside(t)
	l := t.lane
	s.lookahead.tickets--
	l.tickets--
	l.org.tickets--
	if t.stuck {
		l.stuck--
	}
	if started {
		l.window = min(l.window+1, s.orgLookahead())
		if s.config.PaceCount > 0 {
			s.pace.starts = append(s.pace.starts, time.Now())
		}
	}
	s.settle(l)
}

func (s *Scheduler) pause(l *lane, wait time.Duration) {
	l.window = 1
	l.pauses++
	l.org.pauses++
	s.settle(l)
	s.after(min(wait, orgPause), func() {
		l.org.pauses--
		s.settle(l)
	})
	s.after(wait, func() {
		l.pauses--
		s.settle(l)
	})
}
