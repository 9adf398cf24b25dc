package slots

import (
	"container/list"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// Errors of [Slot.Occupy].
var (
	ErrBusy   = errors.New("no slot came free in time")
	ErrClosed = errors.New("the scheduler is closed")
)

// Key says whose attempt it is, and to where. Only Caller may be empty.
type Key struct {
	Caller, Org, Host string
}

// Scheduler hands out slots. One mutex guards all that it points to.
type Scheduler struct {
	slots int
	// timeout is the usual limit of an attempt, by which hosts are judged.
	timeout time.Duration
	// wire is the cap itself, since [Scheduler.earlyTurns] lets more turns be granted than there are slots.
	wire *semaphore.Weighted

	mu      sync.Mutex
	closed  bool
	root    node
	nodes   map[Key]*node
	crowds  map[Key]*crowd
	history *history
	// latest has the two callers, and the two organizations, that were active last, the later one first.
	latest [laneLevel][2]activity
	// serials numbers the positions, so that no two are equal.
	serials uint64
	waiters int
	// held has every slot that is granted, and young those whose attempts may still turn out quick, oldest first.
	held, young list.List
}

// New returns a Scheduler with all slots free.
func New(slots int, timeout time.Duration) *Scheduler {
	return &Scheduler{
		slots: slots, timeout: timeout, wire: semaphore.NewWeighted(int64(slots)),
		nodes: map[Key]*node{}, crowds: map[Key]*crowd{}, history: newHistory(),
	}
}

// Enqueue asks for a slot. The caller goes on with [Slot.Occupy], or releases it.
func (s *Scheduler) Enqueue(key Key) *Slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := s.addWaiter(s.laneOf(key))
	s.grantAll()
	return slot
}

func (s *Scheduler) addWaiter(lane *node) *Slot {
	slot := &Slot{scheduler: s, lane: lane, granted: make(chan struct{})}
	slot.place = lane.waiters.PushBack(slot)
	s.countWaiters(lane, 1)
	s.noteActive(lane)
	s.reclassify(lane)
	if s.closed {
		close(slot.granted)
	}
	return slot
}

func (s *Scheduler) removeWaiter(slot *Slot) {
	slot.lane.waiters.Remove(slot.place)
	s.countWaiters(slot.lane, -1)
}

// Close fails every wait, now and later. Slots that are held stay so until they are released.
func (s *Scheduler) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	for _, n := range s.nodes {
		for e := n.waiters.Front(); e != nil; e = e.Next() {
			close(at[Slot](e).granted)
		}
	}
}

// grantAll gives out every slot that the rules now allow.
func (s *Scheduler) grantAll() {
	s.noticeOverruns()
	for !s.closed && s.held.Len() < s.slots+s.earlyTurns() {
		lane := s.chooseLane()
		if lane == nil {
			return
		}
		s.postpone(lane, 0)
		s.grant(at[Slot](lane.waiters.Front()))
	}
}

func (s *Scheduler) grant(slot *Slot) {
	lane := slot.lane
	s.removeWaiter(slot)
	slot.since = time.Now()
	slot.place, slot.youngPlace = s.held.PushBack(slot), s.young.PushBack(slot)
	lane.addHeld(1)
	s.noteActive(lane)
	lane.parent.leaveNewcomers()
	s.reclassify(lane)
	close(slot.granted)
}

// noticeOverruns counts a host as slow while one of its attempts is too old to be quick. It needs no
// timer: an overrun only ever forbids, so it is enough to see it before the next decision.
func (s *Scheduler) noticeOverruns() {
	for s.young.Len() > 0 {
		slot := at[Slot](s.young.Front())
		if time.Since(slot.since) < s.timeout/quickPart {
			return
		}
		s.young.Remove(slot.youngPlace)
		slot.overran = true
		slot.lane.overruns++
		s.reclassify(slot.lane)
	}
}

func at[T node | Slot](e *list.Element) *T {
	return e.Value.(*T) //nolint:forcetypeassert // Each list holds one type.
}
