package dispatch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/recent"
)

const (
	// A regular sweep is only a safety net. In a shared database it also finds the claims of a dead
	// replica, and so comes as often as a lease ends. While queues wait for room among the slow, it
	// finds those whose hosts have since turned out quick.
	sweepEvery, sharedSweepEvery, crowdedSweepEvery = time.Minute, 10 * time.Second, 5 * time.Second
	// leastSweepPause is the least time between two sweeps.
	leastSweepPause = 50 * time.Millisecond
	// maxResumes bounds the organizations for which a sweep remembers where it stopped.
	maxResumes = 1 << 12
)

// sweep gives due queues their workers. Each of the two pools has its own, which stops when that pool is
// full and goes on from there the next time. So all get their turn, and a crowd is not walked again and again.
type sweep struct {
	wanted atomic.Bool
	// A sweep begins at firstOrg, and within an organization at its entry in resumeAt.
	firstOrg string
	resumeAt recent.Cache[string, store.Queue]
}

func (f *finder) sweepOf(quick bool) *sweep {
	if quick {
		return &f.quickSweep
	}
	return &f.slowSweep
}

// askForSweep is for a queue that may have been missed.
func (f *finder) askForSweep() {
	if !f.missed.Swap(true) {
		f.wake.raise()
	}
}

// askForPlace is for a queue that has no place in its pool.
func (f *finder) askForPlace(p pool) {
	if !f.sweepOf(p.quick).wanted.Swap(true) {
		f.wake.raise()
	}
}

func (dp *Dispatcher) untilSweep() time.Duration {
	f := &dp.finder
	if f.missed.Load() || f.quickSweep.wanted.Load() || f.slowSweep.wanted.Load() {
		return time.Until(f.rested)
	}
	return max(time.Until(f.rested), dp.untilRegularSweep())
}

func (dp *Dispatcher) untilRegularSweep() time.Duration {
	every := sweepEvery
	switch {
	case dp.finder.slowSweep.wanted.Load():
		every = crowdedSweepEvery
	case dp.store.Shared():
		every = sharedSweepEvery
	}
	return time.Until(dp.finder.swept.Add(every))
}

// sweep runs those that are wanted. However often that is, it takes a fifth of a core at most.
func (dp *Dispatcher) sweep() (err error) {
	f, start := &dp.finder, time.Now()
	searchesAll := f.missed.Swap(false) || dp.untilRegularSweep() <= 0
	if searchesAll {
		f.swept = start
	}
	if f.quickSweep.wanted.Swap(false) || searchesAll {
		err = dp.fill(true)
	}
	// One walk serves both pools, unless the quick one has cut it short.
	if err == nil && (f.slowSweep.wanted.Swap(false) || searchesAll && f.quickSweep.wanted.Load()) {
		err = dp.fill(false)
	}
	f.rested = time.Now().Add(max(leastSweepPause, 4*time.Since(start)))
	return err
}

// fill walks once round the queues, or until one pool is full. It also serves the queues of the other
// pool, unless some wait for room there, whose turn comes first.
func (dp *Dispatcher) fill(quick bool) error {
	s, other := dp.finder.sweepOf(quick), dp.finder.sweepOf(!quick)
	if !dp.hasFreePlace(quick) {
		s.wanted.Store(true)
		return nil
	}
	firstOrg, servedOrg, isFull := s.firstOrg, "", false
	visit := func(due store.Due) (next store.Queue, goesOn bool) {
		if from, found := s.resumeAt.Peek(due.Org); found {
			s.resumeAt.Remove(due.Org)
			if due.Compare(from) < 0 {
				s.wanted.Store(true) // The queues that this skips need one more.
				return from, true
			}
		}
		isOwn := dp.poolOf(due.Queue).quick == quick
		if due.At.After(dp.store.Now()) || !isOwn && other.wanted.Load() {
			return due.Next(), true
		}
		hasWorker := dp.work(due.Queue, inBacklog)
		if hasWorker || !isOwn {
			servedOrg = due.Org
			return due.Next(), true
		}
		// The pool, or the organization's part of it, is full. The next sweep goes on from here.
		s.resumeAt.Add(due.Org, due.Queue)
		s.firstOrg, isFull = due.Org, !dp.hasFreePlace(quick)
		if servedOrg == due.Org {
			s.firstOrg = due.NextOrg().Org
		}
		return due.NextOrg(), !isFull
	}
	err := dp.walkQueues(dp.life, firstOrg, "", visit)
	if err == nil && firstOrg != "" && !isFull {
		err = dp.walkQueues(dp.life, "", firstOrg, visit)
	}
	return err
}

// walkQueues visits the queues from one organization on, and before another unless that is empty. Each
// visit says where to go on, and whether.
func (dp *Dispatcher) walkQueues(
	ctx context.Context, fromOrg, beforeOrg string, visit func(store.Due) (next store.Queue, goesOn bool),
) error {
	for from := (store.Queue{Org: fromOrg}); ; {
		var page []store.Due
		err := dp.store.Read(ctx, func(r *store.Reader) error {
			page = r.QueuesFrom(from)
			return nil
		})
		if len(page) == 0 {
			return err
		}
		for _, due := range page {
			goesOn := beforeOrg == "" || due.Org < beforeOrg
			if goesOn && due.Compare(from) >= 0 {
				from, goesOn = visit(due)
			}
			if !goesOn {
				return nil
			}
		}
	}
}
