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
	ErrClosed = errors.New("the queue is closed")
)

// Key says whose attempt it is, and to where. Only Caller may be empty.
type Key struct {
	Caller, Org, Host string
}

// Queue hands out slots. One mutex guards all that it points to.
type Queue struct {
	slots int
	// timeout is the usual limit of an attempt, by which hosts are judged.
	timeout time.Duration
	// wire is the cap itself, since [Queue.earlyTurns] lets more turns be granted than there are slots.
	wire *semaphore.Weighted

	mu      sync.Mutex
	closed  bool
	root    node
	nodes   map[Key]*node
	crowds  map[Key]*crowd
	history *history
	// latest has the two callers, and the two organizations, that were active last, the later one first.
	latest [laneLevel][2]activity
	// serials numbers the turns, so that no two are equal.
	serials uint64
	waiters int
	// held has every slot in use, and young those whose attempts may still turn out quick, oldest first.
	held, young list.List
}

// New returns a Queue with all slots free.
func New(slots int, timeout time.Duration) *Queue {
	return &Queue{
		slots: slots, timeout: timeout, wire: semaphore.NewWeighted(int64(slots)),
		nodes: map[Key]*node{}, crowds: map[Key]*crowd{}, history: newHistory(),
	}
}

// Enqueue asks for a slot. The caller goes on with [Slot.Occupy], or releases it.
func (q *Queue) Enqueue(key Key) *Slot {
	q.mu.Lock()
	defer q.mu.Unlock()
	slot := q.addWaiter(q.laneOf(key))
	q.grantAll()
	return slot
}

func (q *Queue) addWaiter(lane *node) *Slot {
	slot := &Slot{queue: q, lane: lane, granted: make(chan struct{})}
	slot.place = lane.waiters.PushBack(slot)
	q.countWaiters(lane, 1)
	q.noteActive(lane)
	q.reclassify(lane)
	if q.closed {
		close(slot.granted)
	}
	return slot
}

func (q *Queue) removeWaiter(slot *Slot) {
	slot.lane.waiters.Remove(slot.place)
	q.countWaiters(slot.lane, -1)
}

// Close fails every wait, now and later. Slots that are held stay so until they are released.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	q.closed = true
	for _, n := range q.nodes {
		for e := n.waiters.Front(); e != nil; e = e.Next() {
			close(at[Slot](e).granted)
		}
	}
}

// grantAll gives out every slot that the rules now allow.
func (q *Queue) grantAll() {
	q.noticeOverruns()
	for !q.closed && q.held.Len() < q.slots+q.earlyTurns() {
		lane := q.next()
		if lane == nil {
			return
		}
		q.postpone(lane, 0)
		q.grant(at[Slot](lane.waiters.Front()))
	}
}

func (q *Queue) grant(slot *Slot) {
	lane := slot.lane
	q.removeWaiter(slot)
	slot.since = time.Now()
	slot.place, slot.youngPlace = q.held.PushBack(slot), q.young.PushBack(slot)
	lane.addHeld(1)
	q.noteActive(lane)
	lane.parent.leaveNewcomers()
	q.reclassify(lane)
	close(slot.granted)
}

// noticeOverruns counts a host as slow while one of its attempts is too old to be quick. It needs no
// timer: an overrun only ever forbids, so it is enough to see it before the next decision.
func (q *Queue) noticeOverruns() {
	for q.young.Len() > 0 {
		slot := at[Slot](q.young.Front())
		if time.Since(slot.since) < q.timeout/quickPart {
			return
		}
		q.young.Remove(slot.youngPlace)
		slot.overran = true
		slot.lane.overruns++
		q.reclassify(slot.lane)
	}
}

func at[T node | Slot](e *list.Element) *T {
	return e.Value.(*T) //nolint:forcetypeassert // Each list holds one type.
}
