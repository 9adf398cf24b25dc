package expression

import (
	"context"
	"errors"
	"sync"
)

const (
	// maxHeavy bounds the memory of all expressions together.
	maxHeavy = 2
	// maxLineBytes keeps one organization's waiting events from filling the room that all requests share.
	maxLineBytes = 8 << 20
)

var errLongLine = errors.New("too many events wait for this organization's expressions")

// turns lets each organization do one heavy thing at a time, and serves organizations in the order
// in which they came. So one organization alone never keeps another waiting.
type turns struct {
	mu      sync.Mutex
	running chan struct{}
	lines   map[string]*line
}

// line is there while anything of an organization runs or waits.
type line struct {
	head           chan struct{}
	members, bytes int
}

func (t *turns) take(ctx context.Context, org string, bytes int, work func() error) error {
	own, ahead := t.join(org, bytes)
	defer t.leave(org, own, bytes)
	if ahead > maxLineBytes {
		return errLongLine
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, gate := range [...]chan struct{}{own.head, t.running} {
		select {
		case gate <- struct{}{}:
			defer func() { <-gate }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return work()
}

func (t *turns) join(org string, bytes int) (own *line, bytesAhead int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines == nil {
		t.running, t.lines = make(chan struct{}, maxHeavy), map[string]*line{}
	}
	if t.lines[org] == nil {
		t.lines[org] = &line{head: make(chan struct{}, 1)}
	}
	own = t.lines[org]
	own.members, own.bytes = own.members+1, own.bytes+bytes
	return own, own.bytes - bytes
}

func (t *turns) leave(org string, own *line, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if own.members, own.bytes = own.members-1, own.bytes-bytes; own.members == 0 {
		delete(t.lines, org)
	}
}
