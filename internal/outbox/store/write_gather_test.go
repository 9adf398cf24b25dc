package store

import (
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

func TestLazyJobsSitOutCommitsOnlyUntilTheirTime(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		queue, start := make(chan *job, maxQueued), time.Now()
		g := gatherer{queue: queue, lazyUntil: start.Add(lazyPause)}
		add := func(count int, lazy bool) {
			for range count {
				queue <- &job{lazy: lazy}
			}
		}
		want := func(what string, count int, after time.Duration) {
			if got := len(g.next()); got != count || time.Since(start) != after {
				t.Errorf("%s: %d jobs after %s", what, got, time.Since(start))
			}
		}
		add(3, true)
		add(2, false)
		want("those that are waited for", 2, 0)
		add(maxBatch-3, true)
		want("enough to fill a batch", maxBatch, 0)
		add(1, true)
		want("the rest", 1, lazyPause)
		add(1, true)
		add(1, false)
		want("once the pause is over", 2, lazyPause)

		g.lazyUntil = time.Now().Add(lazyPause)
		add(1, true)
		close(queue)
		want("at the close", 1, lazyPause)
		want("after it", 0, lazyPause)
	})
}
