package dispatch

import (
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/ratelimit"
)

// slidingWindow holds POSTERN_DISPATCH_RATE in every period, where a token bucket would let twice as
// many into one. It remembers the starts of one period. It is safe for concurrent use.
type slidingWindow struct {
	rate ratelimit.Rate

	mu     sync.Mutex
	starts []time.Time
}

// take counts a start and returns its time, or else how long it is until one may be made.
func (w *slidingWindow) take() (start time.Time, wait time.Duration) {
	if w.rate.Per == 0 {
		return start, 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.starts) > 0 && time.Since(w.starts[0]) > w.rate.Per {
		w.starts = w.starts[1:]
	}
	if len(w.starts) >= w.rate.Count {
		return start, w.rate.Per - time.Since(w.starts[0]) + time.Millisecond
	}
	start = time.Now()
	w.starts = append(w.starts, start)
	return start, 0
}

// refund gives back a start that was not made.
func (w *slidingWindow) refund(start time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i, found := slices.BinarySearchFunc(w.starts, start, time.Time.Compare); found {
		w.starts = slices.Delete(w.starts, i, i+1)
	}
}
