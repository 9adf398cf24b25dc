package proxy

import (
	"context"
	"time"

	"github.com/postern/postern/proxy/internal/slots"
)

// Lane is one organization's traffic to one host. Fairness is between lanes.
type Lane struct {
	Org string
	// Host is as in [policy.Target].
	Host string
}

// Queue holds deliveries outside the Proxy, which keeps no backlog.
type Queue interface {
	// Pull claims at most limit of a lane's due deliveries, shortly before
	// their turn, and reports whether more are due. One lane is never pulled
	// twice at once.
	Pull(ctx context.Context, lane Lane, limit int) (deliveries []Delivery, more bool)
}

// Delivery is a claimed piece of a [Queue].
type Delivery struct {
	Request
	// Done gets the outcome, exactly once. If that is [Attempt.Deferred], the
	// Queue should release its claim and offer the lane again; the Proxy
	// leaves the lane alone for a while. Unless [Attempt.LaneWaits] is
	// set, the lane's other deliveries should not wait for this one.
	Done func(Attempt)
}

// Offer says that a lane of queue has due deliveries. They share the pipeline,
// buckets and slots with [Proxy.Send]. Offering a lane again is harmless. Offer
// reports false when too many lanes are on offer (1,024 of one organization, or
// 32,768 in all, with as many again kept for quick hosts and for each
// organization's first); offer the lane again later.
func (p *Proxy) Offer(lane Lane, queue Queue) bool {
	return p.slots.Offer(slots.Key(lane), func(tickets []*slots.Ticket) bool {
		deliveries, more := queue.Pull(p.closing, lane, len(tickets))
		for i, ticket := range tickets {
			if i < len(deliveries) {
				// Shutdown waits for pulls first, so this is never too late.
				p.running.Go(func() { p.deliver(deliveries[i], ticket) })
			} else {
				ticket.Close(false, 0)
			}
		}
		return more
	})
}

func (p *Proxy) deliver(delivery Delivery, ticket *slots.Ticket) {
	ctx := context.Background()
	r := p.newRun(delivery.Request)
	r.ticket = ticket
	r.send(ctx, p.pulledBodies)
	r.finish(ctx)

	var pause time.Duration
	switch {
	case !r.attempt.Deferred():
	case r.attempt.Code == Busy, r.heldByAuthority, r.attempt.Code == RateLimited && !r.attempt.LaneWaits:
		// It has waited already, or others in its lane may well go.
		pause = 20 * time.Millisecond
	default:
		pause = r.attempt.RetryAfter
	}
	ticket.Close(!r.attempt.Deferred() && r.attempt.Code != Revoked, pause)
	delivery.Done(r.attempt)
}
