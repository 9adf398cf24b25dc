package store

import "time"

// gatherer makes batches of a queue's jobs.
type gatherer struct {
	queue <-chan *job
	// lazy has the lazy jobs that have come, which join no batch before lazyUntil unless they fill one.
	lazy      []*job
	lazyUntil time.Time
}

// next waits for a job, and adds whatever else has arrived. It returns nil once the queue is closed and empty.
func (g *gatherer) next() (batch []*job) {
	for {
		lazyAreDue := len(g.lazy) >= maxBatch || len(g.lazy) > 0 && !time.Now().Before(g.lazyUntil)
		isComplete := len(g.queue) == 0 || max(len(batch), len(g.lazy)) >= maxBatch
		switch {
		case isComplete && lazyAreDue:
			return g.withLazy(batch)
		case isComplete && batch != nil:
			return batch
		}
		var timeUp <-chan time.Time
		if len(g.queue) == 0 && len(g.lazy) > 0 {
			timeUp = time.After(time.Until(g.lazyUntil))
		}
		select {
		case j, open := <-g.queue:
			switch {
			case !open:
				return g.withLazy(batch)
			case j.lazy:
				g.lazy = append(g.lazy, j)
			default:
				batch = append(batch, j)
			}
		case <-timeUp:
		}
	}
}

func (g *gatherer) withLazy(batch []*job) []*job {
	batch, g.lazy = append(batch, g.lazy...), nil
	return batch
}
