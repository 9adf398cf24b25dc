package budget

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"
)

// errQueueFull means that an organization has too much waiting in a [Queue].
var errQueueFull = errors.New("too much of this organization's work is waiting")

// Queue is for work that waits, where a [Budget] refuses. It lets each organization do one heavy thing at a
// time, and serves organizations in the order in which they came. So one with much to do keeps another waiting
// for one thing at most. It is safe for concurrent use.
type Queue struct {
	capacity, maxQueued int
	running             *semaphore.Weighted

	mu    sync.Mutex
	byOrg map[string]*orgQueue
}

// orgQueue is there while anything of an organization runs or waits.
type orgQueue struct {
	head          *semaphore.Weighted
	members, size int
}

// Work describes one thing for a [Queue].
type Work struct {
	Org string
	// Size counts toward what its organization may have waiting, and Weight toward what may run at once.
	Size, Weight int
}

// NewQueue returns one that runs work of a total weight of capacity at once. Work that is heavier runs alone.
// Work is refused if its organization has a size of more than maxQueued ahead of it.
func NewQueue(capacity, maxQueued int) *Queue {
	return &Queue{
		capacity: capacity, maxQueued: maxQueued, running: semaphore.NewWeighted(int64(capacity)),
		byOrg: map[string]*orgQueue{},
	}
}

// Wait returns once the work may run, unless ctx ends first. Call done afterwards.
func (q *Queue) Wait(ctx context.Context, w Work) (done func(), err error) {
	own, ahead := q.join(w)
	weight := int64(min(w.Weight, q.capacity))
	err = errQueueFull
	if ahead <= q.maxQueued {
		err = own.head.Acquire(ctx, 1)
	}
	if err == nil {
		err = q.running.Acquire(ctx, weight)
		if err != nil {
			own.head.Release(1)
		}
	}
	if err != nil {
		q.leave(w, own)
		return nil, err
	}
	return func() {
		q.running.Release(weight)
		own.head.Release(1)
		q.leave(w, own)
	}, nil
}

func (q *Queue) join(w Work) (own *orgQueue, ahead int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byOrg[w.Org] == nil {
		q.byOrg[w.Org] = &orgQueue{head: semaphore.NewWeighted(1)}
	}
	own = q.byOrg[w.Org]
	own.members, own.size = own.members+1, own.size+w.Size
	return own, own.size - w.Size
}

func (q *Queue) leave(w Work, own *orgQueue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	own.members, own.size = own.members-1, own.size-w.Size
	if own.members == 0 {
		delete(q.byOrg, w.Org)
	}
}
