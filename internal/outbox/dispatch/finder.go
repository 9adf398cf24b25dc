package dispatch

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

const (
	// sharedPoll is how often a replica looks for work that others left or added.
	sharedPoll = 500 * time.Millisecond
	duePage    = 256
)

// finder finds the queues that are due, in three ways. A commit names those that it has made due. The clock
// brings retries, which are read in the order of their due times. And a sweep walks the queues (sweep.go): at the
// start, and whenever one may have been missed or had to be turned away. The backlog stays on disk.
type finder struct {
	wake signal
	// nextLook is when keepFinding will look again, in Unix microseconds. It is 0 while it is looking.
	nextLook atomic.Int64
	// missed is set if some due queue may have no worker, whichever its pool.
	missed                atomic.Bool
	quickSweep, slowSweep sweep

	// Only keepFinding uses the rest. cursor is the latest delivery that the clock has passed.
	cursor store.Due
	// swept is when the last search of all queues began, and rested is when any may begin again.
	swept, rested time.Time
}

// hear is told of each commit.
func (dp *Dispatcher) hear(news *store.News) {
	for _, queue := range news.Endpoints {
		dp.workers.nudge(queue) // Its pace may have changed.
	}
	for queue := range news.Due {
		dp.work(queue, justCommitted)
	}
	switch next := dp.finder.nextLook.Load(); {
	case news.NextDue.IsZero():
	case !news.NextDue.After(dp.store.Now()): // It fell due during the commit, so the clock may have passed it unseen.
		dp.finder.askForSweep()
		dp.finder.wake.raise()
	case next == 0 || news.NextDue.UnixMicro() < next:
		dp.finder.wake.raise()
	}
	for _, status := range news.Finished {
		dp.config.Finished(wire.Status(status))
	}
	if news.BulkChanges {
		dp.bulkChanged.raise()
	}
	if news.Notices {
		dp.noticed.raise()
	}
}

func (dp *Dispatcher) keepFinding() {
	f := &dp.finder
	f.cursor = store.Due{At: dp.store.Now()} // The first sweep finds what is due before this.
	for wait := time.Duration(0); dp.sleep(wait, f.wake); {
		f.nextLook.Store(0)
		var err error
		if dp.store.Failing() { // Nothing is claimed until a commit has worked again.
			f.missed.Store(true)
			err = dp.store.Probe(dp.life)
		}
		if err == nil && dp.untilSweep() <= 0 {
			err = dp.sweep()
		}
		if err == nil {
			wait, err = dp.followClock()
			wait = min(wait, dp.untilSweep())
		}
		if err != nil {
			// The probe makes an outage show even while nothing is being written.
			dp.warn("looking for due deliveries", cmp.Or(dp.store.Probe(dp.life), err))
			f.missed.Store(true)
			wait = time.Second
		}
		f.nextLook.Store(dp.store.Now().Add(wait).UnixMicro())
	}
}

// followClock reads on in the order of due times, and returns how long it is until there is more to read.
func (dp *Dispatcher) followClock() (wait time.Duration, err error) {
	f, now := &dp.finder, dp.store.Now()
	if now.Before(f.cursor.At) { // The clock was set back.
		f.cursor = store.Due{At: now}
	}
	var next, oldest []store.Due
	wait = sweepEvery
	err = dp.store.Read(dp.life, func(r *store.Reader) error {
		if dp.store.Shared() {
			wait, oldest = sharedPoll, r.DueAfter(store.Due{}, duePage) // A dead replica's claims are usually among these.
			if len(oldest) == 0 || oldest[0].At.After(f.cursor.At) {
				next = oldest // Nothing lies before the cursor, so an idle replica asks only once.
				return nil
			}
		}
		next = r.DueAfter(f.cursor, duePage)
		return nil
	})
	if len(next) == duePage && !next[duePage-1].At.After(now) {
		wait = 0
	}
	queues := map[store.Queue]bool{}
	for _, due := range next {
		if due.At.After(now) {
			wait = min(wait, due.At.Sub(now))
			break
		}
		f.cursor, queues[due.Queue] = due, true
	}
	for _, due := range oldest {
		if !due.At.After(now) {
			queues[due.Queue] = true
		}
	}
	for queue := range queues {
		dp.work(queue, inBacklog)
	}
	return wait, err
}
