package dispatch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/proxy"
)

const (
	// maxClaim is how many deliveries share a claim, and so most likely a DNS query. maxInTurn is how many share
	// one turn at a slot.
	maxClaim, maxInTurn = 32, 4
	// Prefetching pays while a receiver answers within prefetchAnswer, and a delivery waits no longer for its
	// slot than that took, or than prefetchLead.
	prefetchAnswer, prefetchLead = 250 * time.Millisecond, 100 * time.Millisecond
	// linger keeps a worker that prefetches for a moment after its queue has run dry.
	linger = 100 * time.Millisecond
	// While maxUnrecorded results wait for the database, a worker claims nothing, and looks again after unrecordedWait.
	maxUnrecorded, unrecordedWait = 1024, 100 * time.Millisecond
	// recheckEvery bounds a worker's sleep, since neither a new policy nor another replica's change wakes it.
	recheckEvery, paceRecheckEvery = time.Second, 5 * time.Second
)

// worker claims the due deliveries of one queue, and starts a goroutine for each.
//
// It claims in one of two ways. As a rule it first waits for a slot, and then claims what that turn is good for,
// which is mostly one delivery. So a queue that waits long for its turn holds no claim and no body, and what it
// sends is fresh. But each answer within prefetchAnswer raises the worker's prefetch, and up to that many it claims
// ahead, in batches: reading and DNS then overlap with the attempts before, and the slots stay full. A later answer
// or a deferral resets the prefetch, and a long wait for a slot shrinks it.
type worker struct {
	*Dispatcher
	queue store.Queue
	pool  pool
	began time.Time
	// wake is raised whenever the worker may have something new to do.
	wake signal
	load load

	// lastRead lets all of the queue's deliveries share one read of their endpoint.
	lastRead atomic.Pointer[endpointRead]

	// caller published the latest delivery, and so stands for the next. Only run uses it.
	caller string
}

type endpointRead struct {
	endpoint *store.Endpoint
	version  store.Version
}

// load is what a worker has under way. The mutex of [workers] guards it.
type load struct {
	// due is set if the queue may have deliveries to claim.
	due bool
	// active counts the deliveries that are claimed. Of those, beforeSlot are on their way to a slot, with a
	// reservation or without, and inSlot are in one.
	active, beforeSlot, inSlot int
	// prefetch is how many may be on their way without a reservation.
	prefetch int
	// stops counts the answers that have asked for less, and are not yet recorded.
	stops int
	// lastStart is when the latest delivery of a paced endpoint was to be claimed.
	lastStart time.Time
}

func (w *worker) run() {
	var isDue bool
	err := w.store.Peek(w.life, func(r *store.Reader) error {
		w.update(func(l *load) { l.due = false })
		w.caller, isDue = r.NextPublisher(w.queue, w.store.Now())
		return nil
	})
	w.update(func(l *load) { l.due = l.due || isDue || err != nil })
	for w.Err() == nil {
		load := w.currentLoad()
		count, needsReservation := load.claimable()
		switch {
		case load.due && count > 0:
			wait := w.claim(count, needsReservation)
			if w.shouldYield() {
				w.yield()
				return
			}
			if wait > 0 {
				w.sleep(wait, w.wake)
			}
		case load.due || load.active > 0:
			w.sleep(forever, w.wake)
		case load.prefetch > 1:
			w.sleep(linger, w.wake)
			fallthrough
		default:
			if w.leaveIfIdle() {
				return
			}
		}
	}
}

func (w *worker) update(change func(*load)) {
	w.workers.mu.Lock()
	defer w.workers.mu.Unlock()
	change(&w.load)
}

func (w *worker) currentLoad() load {
	w.workers.mu.Lock()
	defer w.workers.mu.Unlock()
	return w.load
}

// claimable returns how many deliveries may be claimed now, and whether a slot must be reserved for that.
func (l load) claimable() (count int, needsReservation bool) {
	// A prefetch that is too small to refill the slots in use would only slow the queue down.
	if l.prefetch >= max(1, l.inSlot) {
		if free := l.prefetch - l.beforeSlot; 2*free >= l.prefetch { // Waiting until half is free makes batches.
			return min(free, maxClaim), false
		}
		return 0, false
	}
	// Deliveries that have not reached the wire hold the next up, so that a queue whose DNS hangs claims for one turn at a time.
	if l.beforeSlot <= l.inSlot {
		return maxInTurn, true
	}
	return 0, false
}

// claim starts up to count deliveries. If the queue may not go yet, it returns how long to wait.
func (w *worker) claim(count int, needsReservation bool) (wait time.Duration) {
	endpoint, start, wait := w.nextStart()
	var reserved []*proxy.Reservation
	defer func() {
		for _, unused := range reserved {
			unused.Cancel()
		}
	}()
	asked := time.Now()
	if wait == 0 && needsReservation {
		var err error
		reserved, err = w.config.Pipeline.Reserve(w.life, w.caller, w.queue.Lane(), count)
		if err != nil {
			return forever // Postern is shutting down.
		}
		count = len(reserved)
		endpoint, start, wait = w.nextStart() // The wait for the slot may have been long.
	}
	if wait > 0 {
		return wait
	}
	if !start.IsZero() {
		count = 1
	}

	version := w.store.DeliveriesVersion(w.queue.Org)
	w.update(func(l *load) { l.due = false })
	claimed, more, err := w.store.Claim(w.life, w.queue, count)
	w.update(func(l *load) {
		l.due = l.due || more || err != nil
		l.active, l.beforeSlot = l.active+len(claimed), l.beforeSlot+len(claimed)
		if len(claimed) > 0 {
			l.lastStart = start
		}
	})
	for _, c := range claimed {
		j := &job{
			worker: w, Claimed: c, deliveryVersion: version, endpoint: endpoint, claimTook: time.Since(asked), slotWait: prefetchedWait,
		}
		if needsReservation {
			j.reserved, j.slotWait = reserved[0], reservedWait
			reserved = reserved[1:]
		}
		w.caller = c.Event.Caller
		w.running.Go(j.deliver)
	}
	if err != nil {
		w.warn("claiming deliveries", err)
		return time.Second
	}
	return 0
}

// nextStart returns how long the queue must wait. Unless its endpoint is paced, start is zero. That
// endpoint is nil for direct deliveries, and once it has been deleted.
func (w *worker) nextStart() (e *store.Endpoint, start time.Time, wait time.Duration) {
	if w.store.Failing() { // While commits fail, an attempt could not be recorded.
		w.finder.askForSweep()
		return nil, start, recheckEvery
	}
	if w.unrecorded.Load() >= maxUnrecorded {
		return nil, start, unrecordedWait
	}
	if w.currentLoad().stops > 0 {
		return nil, start, recheckEvery
	}
	if wait := w.pausedFor(w.queue); wait > 0 {
		return nil, start, min(wait, recheckEvery)
	}
	e, err := w.currentEndpoint(w.life)
	if err != nil {
		w.warn("reading an endpoint", err)
		return nil, start, recheckEvery
	}
	now := w.store.Now()
	if e == nil || e.Status != store.EndpointActive || !Paced(e, now) {
		return e, start, 0
	}
	start = startAfter(w.currentLoad().lastStart, e, now)
	return e, start, min(max(0, start.Sub(now)), paceRecheckEvery)
}

// currentEndpoint asks the database only if the last read may be out of date.
func (w *worker) currentEndpoint(ctx context.Context) (*store.Endpoint, error) {
	if w.queue.EndpointID == "" {
		return nil, nil
	}
	if last := w.lastRead.Load(); last != nil && !last.version.Outdated() {
		return last.endpoint, nil
	}
	ctx, cancel := context.WithTimeout(ctx, store.RecheckTimeout)
	defer cancel()
	read := &endpointRead{version: w.store.EndpointVersion(w.queue.EndpointID)}
	err := w.store.Peek(ctx, func(r *store.Reader) error {
		read.endpoint = r.Endpoint(w.queue.EndpointID)
		return nil
	})
	if err != nil {
		return nil, err
	}
	w.lastRead.Store(read)
	return read.endpoint, nil
}

// adapt sets the prefetch by how an attempt went. A delivery that ended without a request, such as one that is
// refused or outdated, counts as answered at once, so that a queue full of those empties in batches.
func (l *load) adapt(attempt *proxy.Attempt, claimTook time.Duration, slots int) {
	answer := attempt.Phases.Connect.Duration + attempt.Phases.Exchange.Duration
	if !attempt.Address.IsValid() {
		answer = attempt.Duration
	}
	switch {
	case attempt.Deferred() || answer >= prefetchAnswer:
		l.prefetch = 0
	case claimTook+attempt.Phases.SlotWait.Duration > max(answer, prefetchLead):
		l.prefetch -= (l.prefetch + 3) / 4
	default: // The prefetch grows to what the slots get through in prefetchLead, but at least one for each.
		perSlot := max(1, float64(prefetchLead)/float64(max(answer, 1)))
		l.prefetch = min(2*l.prefetch+1, int(min(perSlot*float64(slots), float64(2*max(maxClaim, slots)))))
	}
}
