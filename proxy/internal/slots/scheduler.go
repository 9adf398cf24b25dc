// Package slots decides which attempt goes on the wire next, and which queued
// work is pulled so as to be ready in time. All of Postern's fairness is here.
//
//   - The organization holding fewest slots goes next; ties, and each one's
//     hosts, go in turn.
//   - Attempts that are not quick leave one slot to the hosts that are. Half of
//     their slots go first to the organization that is newest.
//   - An organization leaves one slot while another has sent within a minute, and
//     then keeps one of its own for its quick hosts, if it has lately had any.
package slots

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

// Errors of [Scheduler.Acquire].
var (
	ErrBusy   = errors.New("no slot came free in time")
	ErrClosed = errors.New("the scheduler is closed")
)

// Key names a lane: one organization's traffic to one host.
type Key struct {
	Org, Host string
}

// Config sizes a Scheduler.
type Config struct {
	Slots int
	// Timeout is the usual limit of an attempt, by which hosts are judged.
	Timeout time.Duration
	// PaceCount, unless 0, is the most pulled attempts that start in any PacePer.
	PaceCount int
	PacePer   time.Duration
}

// Scheduler hands out slots. One mutex guards all that it points to.
type Scheduler struct {
	config Config

	mu        sync.Mutex
	closed    bool
	orgs      map[string]*org // those that hold, wait or offer
	lanes     map[Key]*lane
	lines     [lineCount][]*org // in turn
	turns     uint64
	held      list.List // of *Slot
	slow      int       // held slots that are not quick
	waiting   int
	history   *history
	newcomers newcomers
	// senders are the two latest distinct organizations to send, newest first.
	senders   [2]sender
	lookahead lookahead
	pace      pace
	pulls     sync.WaitGroup
}

type sender struct {
	org string
	at  time.Time
}

// Slot is a place on the wire, or the wait for one.
type Slot struct {
	scheduler *Scheduler
	lane      *lane
	place     *list.Element // in lane.waiters, then in Scheduler.held
	granted   chan struct{}
	ticket    *Ticket
	since     time.Time
	slow      bool
	outOfTurn bool
	onWire    bool // false while waiting, and while only reserved
}

// New returns a Scheduler with all slots free.
func New(config Config) *Scheduler {
	return &Scheduler{config: config, orgs: map[string]*org{}, lanes: map[Key]*lane{}, history: newHistory()}
}

// Acquire waits for a slot, for maxWait at most.
func (s *Scheduler) Acquire(ctx context.Context, key Key, maxWait time.Duration) (*Slot, error) {
	s.mu.Lock()
	return s.awaitAndUnlock(ctx, s.enqueue(s.lane(key), nil), maxWait)
}

func (s *Scheduler) enqueue(l *lane, ticket *Ticket) *Slot {
	slot := &Slot{scheduler: s, lane: l, ticket: ticket, granted: make(chan struct{})}
	slot.place = l.waiters.PushBack(slot)
	s.waiting++
	s.noteSender(l.key.Org)
	s.settle(l)
	if s.closed {
		close(slot.granted)
	}
	s.dispatch()
	return slot
}

func (s *Scheduler) awaitAndUnlock(ctx context.Context, slot *Slot, maxWait time.Duration) (*Slot, error) {
	granted := slot.onWire
	s.mu.Unlock()
	if granted {
		return slot, nil
	}

	timer := time.NewTimer(maxWait)
	defer timer.Stop()
	err := ErrClosed
	select {
	case <-slot.granted:
	case <-timer.C:
		err = ErrBusy
	case <-ctx.Done():
		err = ctx.Err()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if slot.onWire {
		return slot, nil
	}
	slot.lane.waiters.Remove(slot.place)
	slot.lane.passedOver = slot.lane.passedOver || slot.ticket != nil && slot.ticket.cost == 0
	s.waiting--
	s.settle(slot.lane)
	s.dispatch()
	return nil, err
}

// Release frees the slot. sent says whether the time for which it was held
// tells something about the host.
func (slot *Slot) Release(sent bool) {
	s := slot.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	l, took := slot.lane, time.Since(slot.since)
	if sent {
		l.record = l.record.add(took, s.config.Timeout)
		if s.history.save(l.digest, l.record); l.record.quick {
			l.org.quickAt = time.Now()
		}
	}
	if slot.slow {
		s.delaySlowTurn(l.org, took)
	}
	s.free(slot)
	s.dispatch()
}

// Close fails every wait, now and later, and pulls no more. It returns once the
// pulls under way have. Slots that are held stay so until they are released.
func (s *Scheduler) Close() {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		s.pace.stop()
		for _, l := range s.lanes {
			for e := l.waiters.Front(); e != nil; e = e.Next() {
				close(at[Slot](e).granted)
			}
		}
	}
	s.mu.Unlock()
	s.pulls.Wait()
}

func (s *Scheduler) hold(slot *Slot, slow bool) {
	slot.place = s.held.PushBack(slot)
	slot.lane.held++
	slot.lane.org.held++
	if slow {
		s.markSlow(slot)
	}
}

// start begins an attempt in a slot that is held.
func (s *Scheduler) start(slot *Slot) {
	slot.onWire, slot.since = true, time.Now()
	l := slot.lane
	s.noteSender(l.key.Org)
	s.newcomers.remove(l.org)
	s.settle(l)
	if slot.ticket != nil {
		s.endTicket(slot.ticket, true)
	}
}

func (s *Scheduler) markSlow(slot *Slot) {
	if !slot.slow {
		slot.slow = true
		slot.lane.org.slow++
		s.slow++
	}
}

func (s *Scheduler) free(slot *Slot) {
	l := slot.lane
	s.held.Remove(slot.place)
	l.held--
	l.org.held--
	if slot.slow {
		l.org.slow--
		s.slow--
	}
	if slot.outOfTurn {
		s.newcomers.held--
	}
	l.overrun = false // noticeOverruns sets it again if another slot earns it.
	s.settle(l)
}

// noticeOverruns needs no timer: an overrun only ever forbids, so it is enough
// to see it before the next decision.
func (s *Scheduler) noticeOverruns() {
	limit := time.Now().Add(-s.config.Timeout / quickPart)
	for e := s.held.Front(); e != nil; e = e.Next() {
		slot := at[Slot](e)
		if slot.onWire && !slot.lane.overrun && !slot.since.After(limit) {
			slot.lane.overrun = true
			s.settle(slot.lane)
		}
	}
	for e := s.held.Front(); e != nil; e = e.Next() {
		if slot := at[Slot](e); slot.lane.overrun {
			s.markSlow(slot)
		}
	}
}
