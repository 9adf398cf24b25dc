package slots

import (
	"container/list"
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// Slot is a place on the wire, or the wait for one. It waits for its turn, is granted, is occupied, and is released.
type Slot struct {
	scheduler *Scheduler
	lane      *node
	// place is in the lane's waiters, and then in the scheduler's held.
	place, youngPlace *list.Element
	granted           chan struct{}
	// since is zero until the slot is granted.
	since   time.Time
	overran bool
	// occupied is set while it counts against the cap.
	occupied atomic.Bool
	// A follower takes over the slot of the attempt before it. usedBefore is how long their turn had lasted by then.
	isFollower bool
	usedBefore time.Duration
}

// AwaitTurn waits until the slot is granted, for maxWait at most. If that fails, the slot is released.
func (slot *Slot) AwaitTurn(ctx context.Context, maxWait time.Duration) error {
	select {
	case <-slot.granted:
		return slot.endWait(ErrClosed)
	default:
	}
	timer := time.NewTimer(maxWait)
	defer timer.Stop()
	select {
	case <-slot.granted:
		return slot.endWait(ErrClosed)
	case <-timer.C:
		return slot.endWait(ErrBusy)
	case <-ctx.Done():
		return slot.endWait(ctx.Err())
	}
}

// endWait returns nil for a slot that was granted, even at the last moment.
func (slot *Slot) endWait(otherwise error) error {
	slot.scheduler.mu.Lock()
	defer slot.scheduler.mu.Unlock()
	if !slot.since.IsZero() {
		return nil
	}
	slot.withdraw()
	return otherwise
}

func (slot *Slot) withdraw() {
	slot.scheduler.removeWaiter(slot)
	slot.scheduler.reclassify(slot.lane)
}

// Followers asks for up to most further slots in the turn of one that is granted, by the fourth rule.
func (slot *Slot) Followers(most int) []*Slot {
	s := slot.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	followers := make([]*Slot, max(0, min(most, s.attemptsInATurn(slot.lane)-1)))
	for i := range followers {
		followers[i] = s.addWaiter(slot.lane)
		followers[i].isFollower = true
		slot.lane.waiters.MoveToFront(followers[i].place)
	}
	slices.Reverse(followers)
	s.grantAll()
	return followers
}

// Occupy waits until the attempt may go on the wire: for its turn and, if that came early, until an attempt
// before it has ended. If that fails, the slot is released.
func (slot *Slot) Occupy(ctx context.Context, maxWait time.Duration) error {
	deadline := time.Now().Add(maxWait)
	if err := slot.AwaitTurn(ctx, maxWait); err != nil {
		return err
	}
	if wire := slot.scheduler.wire; !wire.TryAcquire(1) {
		ctx, cancel := context.WithDeadlineCause(ctx, deadline, ErrBusy)
		defer cancel()
		restartClock := slot.stopClock()
		err := wire.Acquire(ctx, 1)
		restartClock()
		if err != nil {
			slot.Release()
			return context.Cause(ctx)
		}
	}
	slot.occupied.Store(true)
	return nil
}

// stopClock keeps a wait for others' attempts from counting as this one's time on the wire.
func (slot *Slot) stopClock() (restart func()) {
	s := slot.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	s.young.Remove(slot.youngPlace)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		slot.since = time.Now()
		if !slot.overran {
			slot.youngPlace = s.young.PushBack(slot)
		}
	}
}

// Release frees a slot from which nothing was sent, whether it was granted or not.
func (slot *Slot) Release() { slot.release(false, 0) }

// ReleaseAfter frees a slot whose attempt was on the wire for so long, which tells whether its host is quick.
func (slot *Slot) ReleaseAfter(onWire time.Duration) { slot.release(true, onWire) }

func (slot *Slot) release(sent bool, onWire time.Duration) {
	s, lane := slot.scheduler, slot.lane
	if slot.occupied.Swap(false) {
		s.wire.Release(1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot.since.IsZero() {
		slot.withdraw()
		return
	}
	s.held.Remove(slot.place)
	if slot.overran {
		lane.overruns--
	} else {
		s.young.Remove(slot.youngPlace)
	}
	if sent {
		lane.wasQuick = s.history.add(lane.digest, onWire, s.timeout)
	}
	lane.addHeld(-1)
	// A shared turn is charged as its last attempt alone. Sharing stops while a send waits, and a whole turn's
	// charge would then keep that send's organization waiting for several rounds.
	used := time.Since(slot.since)
	s.postpone(lane, used)
	s.reclassify(lane)
	if follower := s.nextFollower(lane, slot.usedBefore+used); follower != nil {
		follower.usedBefore = slot.usedBefore + used
		s.grant(follower)
	}
	s.grantAll()
}
