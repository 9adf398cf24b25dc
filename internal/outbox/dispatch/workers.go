package dispatch

import (
	"sync"
	"time"

	"github.com/postern/postern/internal/outbox/store"
)

const (
	// Each pool has room for this many workers, and some more for each slot. New work of organizations that have no
	// worker in it yet may fill it to firstWorkerFactor times that, so that others' backlogs do not shut them out.
	maxWorkers, maxWorkersOfOrg, firstWorkerFactor = 1024, 512, 8
	// leastStay is how long a worker keeps its place in a pool that is full.
	leastStay = time.Second
)

// workers has at most one worker for each queue. A queue that finds no room is left to a sweep.
type workers struct {
	// mu also guards the load of each worker.
	mu      sync.Mutex
	byQueue map[store.Queue]*worker
	counts  map[pool]int
}

// pool is a bound on workers. Quick hosts have their own, so that those which hang cannot use it up. With
// an org, it is that organization's part.
type pool struct {
	quick bool
	org   string
}

// finding is how a queue was found to be due.
type finding int

const (
	inBacklog finding = iota
	justCommitted
)

// work sees to it that a queue's due deliveries are claimed. It reports false if there is no room for that now.
func (dp *Dispatcher) work(queue store.Queue, found finding) bool {
	all := &dp.workers
	all.mu.Lock()
	defer all.mu.Unlock()
	if w := all.byQueue[queue]; w != nil {
		w.load.due = true
		w.wake.raise()
		return true
	}
	in := dp.poolOf(queue)
	if dp.Err() != nil || dp.isFull(in, found) {
		dp.finder.askForPlace(in)
		return false
	}
	w := &worker{Dispatcher: dp, queue: queue, pool: in, wake: newSignal(), began: time.Now(), load: load{due: true}}
	all.byQueue[queue] = w
	all.count(in, 1)
	dp.running.Go(w.run)
	return true
}

func (dp *Dispatcher) poolOf(queue store.Queue) pool {
	return pool{dp.config.Pipeline.IsQuick(queue.Lane()), queue.Org}
}

func (dp *Dispatcher) poolSize() int { return maxWorkers + 4*dp.config.Slots }

func (dp *Dispatcher) isFull(p pool, found finding) bool {
	counts, most := dp.workers.counts, dp.poolSize()
	if counts[p] == 0 && found == justCommitted {
		most *= firstWorkerFactor
	}
	return counts[pool{quick: p.quick}] >= most || counts[p] >= maxWorkersOfOrg+2*dp.config.Slots
}

// hasFreePlace reports whether a pool could take a worker of some organization.
func (dp *Dispatcher) hasFreePlace(quick bool) bool {
	dp.workers.mu.Lock()
	defer dp.workers.mu.Unlock()
	return dp.workers.counts[pool{quick: quick}] < dp.poolSize()
}

func (all *workers) count(p pool, change int) {
	all.counts[pool{quick: p.quick}] += change
	all.counts[p] += change
	if all.counts[p] == 0 {
		delete(all.counts, p)
	}
}

func (all *workers) countOf(org string) int {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.counts[pool{true, org}] + all.counts[pool{false, org}]
}

// nudge makes a queue's worker, if it has one, think again about how long to wait.
func (all *workers) nudge(queue store.Queue) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if w := all.byQueue[queue]; w != nil {
		w.wake.raise()
	}
}

// leaveIfIdle takes a worker off the books if it has nothing left to do.
func (w *worker) leaveIfIdle() bool {
	w.workers.mu.Lock()
	defer w.workers.mu.Unlock()
	if w.load.due || w.load.active > 0 {
		return false
	}
	w.leave()
	return true
}

// shouldYield reports whether a worker has had its time in a pool that is full.
func (w *worker) shouldYield() bool {
	w.workers.mu.Lock()
	defer w.workers.mu.Unlock()
	return time.Since(w.began) >= leastStay && w.isFull(w.pool, inBacklog)
}

// yield leaves the pool to others, and a sweep brings the queue back. It first lets the deliveries
// under way end, since they may show that the queue belongs in the other pool.
func (w *worker) yield() {
	for w.currentLoad().active > 0 && w.Err() == nil {
		w.sleep(forever, w.wake)
	}
	w.workers.mu.Lock()
	w.leave()
	w.workers.mu.Unlock()
	if w.poolOf(w.queue) == w.pool {
		w.finder.askForPlace(w.pool)
	} else {
		w.work(w.queue, inBacklog)
	}
}

func (w *worker) leave() {
	delete(w.workers.byQueue, w.queue)
	w.workers.count(w.pool, -1)
}
