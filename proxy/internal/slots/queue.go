package slots

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Errors of [Queue.Acquire].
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

// Slot is a place on the wire, or the wait for one.
type Slot struct {
	queue *Queue
	lane  *node
	// place is in the lane's waiters, and then in the queue's held.
	place, youngPlace *list.Element
	granted           chan struct{}
	// since is zero until the slot is granted.
	since   time.Time
	overran bool
	// occupied is set while it counts against the cap.
	occupied atomic.Bool
}

// New returns a Queue with all slots free.
func New(slots int, timeout time.Duration) *Queue {
	return &Queue{
		slots: slots, timeout: timeout, wire: semaphore.NewWeighted(int64(slots)),
		nodes: map[Key]*node{}, crowds: map[Key]*crowd{}, history: newHistory(),
	}
}

// Acquire waits until an attempt may go on the wire, for maxWait at most.
func (q *Queue) Acquire(ctx context.Context, key Key, maxWait time.Duration) (*Slot, error) {
	start := time.Now()
	slot, err := q.Reserve(ctx, key, maxWait)
	if err != nil {
		return nil, err
	}
	return slot.Occupy(ctx, maxWait-time.Since(start))
}

// Reserve is the first half of Acquire: it waits for the key's turn. The second is [Slot.Occupy].
func (q *Queue) Reserve(ctx context.Context, key Key, maxWait time.Duration) (*Slot, error) {
	slot := q.enqueue(key)
	select {
	case <-slot.granted:
		return slot.outcome(ErrClosed)
	default:
	}
	timer := time.NewTimer(maxWait)
	defer timer.Stop()
	select {
	case <-slot.granted:
		return slot.outcome(ErrClosed)
	case <-timer.C:
		return slot.outcome(ErrBusy)
	case <-ctx.Done():
		return slot.outcome(ctx.Err())
	}
}

// Occupy waits, if the turn came early, until an attempt before it has ended. If that fails, it
// releases the slot and returns nil.
func (slot *Slot) Occupy(ctx context.Context, maxWait time.Duration) (*Slot, error) {
	if wire := slot.queue.wire; !wire.TryAcquire(1) {
		ctx, cancel := context.WithTimeoutCause(ctx, maxWait, ErrBusy)
		defer cancel()
		restartClock := slot.stopClock()
		err := wire.Acquire(ctx, 1)
		restartClock()
		if err != nil {
			slot.Release()
			return nil, context.Cause(ctx)
		}
	}
	slot.occupied.Store(true)
	return slot, nil
}

// stopClock keeps a wait for others' attempts from counting as this one's time on the wire.
func (slot *Slot) stopClock() (restart func()) {
	q := slot.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.young.Remove(slot.youngPlace)
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		slot.since = time.Now()
		if !slot.overran {
			slot.youngPlace = q.young.PushBack(slot)
		}
	}
}

func (q *Queue) enqueue(key Key) *Slot {
	q.mu.Lock()
	defer q.mu.Unlock()
	slot := &Slot{queue: q, lane: q.laneOf(key), granted: make(chan struct{})}
	slot.place = slot.lane.waiters.PushBack(slot)
	q.addWaiters(slot.lane, 1)
	q.noteActive(slot.lane)
	q.reclassify(slot.lane)
	if q.closed {
		close(slot.granted)
	}
	q.grantAll()
	return slot
}

// outcome ends the wait. A slot that was granted at the last moment still counts.
func (slot *Slot) outcome(otherwise error) (*Slot, error) {
	q := slot.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slot.since.IsZero() {
		return slot, nil
	}
	slot.lane.waiters.Remove(slot.place)
	q.addWaiters(slot.lane, -1)
	q.reclassify(slot.lane)
	return nil, otherwise
}

// Release frees a slot from which nothing was sent.
func (slot *Slot) Release() { slot.release(false, 0) }

// ReleaseAfter frees a slot whose attempt was on the wire for so long, which tells whether its host is quick.
func (slot *Slot) ReleaseAfter(onWire time.Duration) { slot.release(true, onWire) }

func (slot *Slot) release(sent bool, onWire time.Duration) {
	q, lane := slot.queue, slot.lane
	if slot.occupied.Swap(false) {
		q.wire.Release(1)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held.Remove(slot.place)
	if slot.overran {
		lane.overruns--
	} else {
		q.young.Remove(slot.youngPlace)
	}
	if sent {
		lane.wasQuick = q.history.add(lane.digest, onWire, q.timeout)
	}
	lane.addHeld(-1)
	q.postpone(lane, time.Since(slot.since))
	q.reclassify(lane)
	q.grantAll()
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
		slot := at[Slot](lane.waiters.Front())
		lane.waiters.Remove(slot.place)
		q.addWaiters(slot.lane, -1)
		slot.since = time.Now()
		slot.place, slot.youngPlace = q.held.PushBack(slot), q.young.PushBack(slot)
		lane.addHeld(1)
		q.noteActive(lane)
		lane.parent.leaveNewcomers()
		q.postpone(lane, 0)
		q.reclassify(lane)
		close(slot.granted)
	}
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
