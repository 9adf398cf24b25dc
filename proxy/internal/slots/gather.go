package slots

import (
	"context"
	"time"
)

// maxGather bounds what gathering can add to an attempt's time.
const maxGather = 10 * time.Millisecond

// crowd is those who wait for one organization's host, whoever their callers are.
type crowd struct {
	waiters int
	gate    *gate
}

// gate holds attempts back until its channel is closed, at the latest when its time is up.
type gate struct {
	opened chan struct{}
	timer  *time.Timer
}

func (k Key) withoutCaller() Key { return Key{Org: k.Org, Host: k.Host} }

// Gather holds an attempt back while its host's crowd has a waiter for every slot, when it would have had to
// wait anyway. All that were held back go on together, and so share one DNS query, which is fresher too.
func (s *Scheduler) Gather(ctx context.Context, key Key) {
	s.mu.Lock()
	c := s.crowds[key.withoutCaller()]
	if c == nil || c.waiters < s.slots {
		s.mu.Unlock()
		return
	}
	if c.gate == nil {
		g := &gate{opened: make(chan struct{})}
		c.gate, g.timer = g, time.AfterFunc(maxGather, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if c.gate == g {
				c.openGate()
			}
		})
	}
	opened := c.gate.opened
	s.mu.Unlock()
	select {
	case <-opened:
	case <-ctx.Done():
	}
}

// countWaiters counts those who begin to wait in a lane, or cease to.
func (s *Scheduler) countWaiters(lane *node, count int) {
	key := lane.key.withoutCaller()
	c := s.crowds[key]
	if c == nil {
		c = &crowd{}
		s.crowds[key] = c
	}
	s.waiters, c.waiters = s.waiters+count, c.waiters+count
	if c.waiters < s.slots {
		c.openGate()
	}
	if c.waiters == 0 {
		delete(s.crowds, key)
	}
}

func (c *crowd) openGate() {
	if c.gate != nil {
		c.gate.timer.Stop()
		close(c.gate.opened)
		c.gate = nil
	}
}
