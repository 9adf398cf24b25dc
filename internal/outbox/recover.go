package outbox

import (
	"context"
	"slices"

	"github.com/postern/postern/internal/outbox/store"
)

// Recovery is the body of recover.
type Recovery struct {
	Since string `json:"since" format:"date-time"`
}

// Recovered is the answer of recover.
type Recovered struct {
	Queued  int `json:"queued"`
	Skipped int `json:"skipped" doc:"Missed events whose payload lacks the id that the screenshare scheme needs."`
}

// Recover queues each stored, matching event that an endpoint did not get, but
// for those published while it was pending or its owner revoked. It is safe to
// repeat: what already waits is left alone.
func (o *Outbox) Recover(ctx context.Context, ref Ref, in Recovery) (recovered Recovered, err error) {
	since, err := ParseTime("since", in.Since)
	if err != nil {
		return recovered, err
	}
	_, err = o.asOwner(ctx, ref, func(tx *store.Tx, e *store.Endpoint) error {
		if err := checkActive(e); err != nil {
			return err
		}
		return o.managing().spend(tx, ownerOf(e))
	})
	// Events after this have their deliveries already, and would keep the job from ending.
	end := o.store.Now()
	for after, more := store.SeqAt(since)-1, true; more && err == nil; {
		var events []*store.Event
		var step requeued
		_, err = o.asOwner(ctx, ref, func(tx *store.Tx, e *store.Endpoint) error {
			if err := checkActive(e); err != nil {
				return err
			}
			events = tx.EventsAfter(e.Org, after, chunk)
			step = o.requeue(tx, e, slices.DeleteFunc(slices.Clone(events), func(event *store.Event) bool {
				return event.CreatedAt.Before(since)
			}))
			return nil
		})
		if err != nil {
			break
		}
		o.announce(step.queued)
		recovered.Queued, recovered.Skipped, err = recovered.Queued+len(step.queued),
			recovered.Skipped+step.skipped, step.full
		if more = len(events) == chunk && !events[chunk-1].CreatedAt.After(end); more {
			after = events[chunk-1].Seq
		}
	}
	return recovered, err
}

// requeued is what one step of a recovery did.
type requeued struct {
	queued  []*store.Delivery
	skipped int
	// full is set if the backlog had no room for the rest.
	full error
}

// requeue revives the endpoint's own delivery of each missed event, or adds one.
func (o *Outbox) requeue(tx *store.Tx, e *store.Endpoint, events []*store.Event) (step requeued) {
	barred := slices.Clone(e.PendingSpans)
	for _, revocation := range tx.RevocationHistory(ownerOf(e)) {
		barred = append(barred, revocation.Span)
	}
	events = slices.DeleteFunc(events, func(event *store.Event) bool {
		return event.Scope != "" || !subscribes(&e.Spec, event.Type) ||
			slices.ContainsFunc(barred, func(span store.Span) bool { return span.Covers(event.Seq) })
	})
	own := map[int64]*store.Delivery{}
	for _, d := range tx.DeliveriesOf(events...) {
		if ownEndpoint(e, d) != nil {
			own[d.EventSeq] = d
		}
	}

	for _, event := range events {
		d := own[event.Seq]
		if d != nil && (d.Waiting() || d.Status == store.Delivered) {
			continue
		}
		if needsBodyID(e, event) && !hasItsID(tx.EventAt(event.Seq)) {
			step.skipped++
			continue
		}
		if step.full = o.checkBacklog(tx, e.Org, 1); step.full != nil {
			break
		}
		if d == nil {
			d = addDelivery(tx, event, e, store.Recovered, "")
		} else {
			if d.Status, d.Step, d.DueAt, d.Host = store.Pending, 0, tx.Now, e.Host; d.AttemptCount > 0 {
				d.Status = store.Retrying
			}
			tx.SaveDelivery(d)
		}
		step.queued = append(step.queued, d)
	}
	return step
}
