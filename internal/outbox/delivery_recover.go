package outbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

// holdFor is how long an endpoint stays held after the latest step of a recovery, should that never end.
const holdFor = time.Minute

// Recover queues each stored, matching event of a period that an endpoint did not get, but for those
// published while it was pending or its owner revoked. Those that wait for a retry get an extra attempt. It
// is safe to repeat.
func (o *Outbox) Recover(ctx context.Context, ref Ref, in wire.Recovery) (wire.Recovered, error) {
	r := &recovery{Outbox: o, includeDelivered: in.IncludeDelivered, dryRun: in.DryRun, onlyWanted: in.OnlyWanted}
	_, err := ParseTime("since", in.Since)
	if err == nil {
		r.period, err = parsePeriod(in.Since, in.Until)
	}
	if err == nil && in.Until != "" && !r.period.Until.After(r.period.Since) {
		err = wire.BadField("until", "must be after since")
	}
	if err != nil {
		return wire.Recovered{}, err
	}
	r.endpoint, err = o.asOwner(ctx, ref, func(tx *store.Tx, e *store.Endpoint) error {
		if r.dryRun {
			return nil
		}
		if err := checkActive(e); err != nil {
			return err
		}
		return o.managing().spend(tx, e.Owner())
	})
	if err == nil {
		err = r.run(ctx)
	}
	return r.counts, err
}

// catchUp queues all that an endpoint has missed. It has just been enabled and is held, so that nothing newer goes first.
func (o *Outbox) catchUp(ctx context.Context, e *store.Endpoint) (wire.Recovered, error) {
	ctx = context.WithoutCancel(ctx)
	r := o.allThatWasMissed(e)
	r.holds = true
	err := r.run(ctx)
	// Until a repeat has queued the rest, newer events must wait. A full backlog has left out none with an ordering key.
	if err != nil && wire.AsProblem(err).Cause != wire.BacklogFull {
		return r.counts, err
	}
	_, released := o.withEndpoint(ctx, Ref{ID: e.ID, Org: e.Org}, func(tx *store.Tx, e *store.Endpoint) error {
		dispatch.Hold(tx, e, 0)
		return nil
	})
	return r.counts, cmp.Or(err, released)
}

func (o *Outbox) allThatWasMissed(e *store.Endpoint) *recovery {
	return &recovery{Outbox: o, endpoint: e, period: store.Period{Since: e.CreatedAt}, onlyWanted: true}
}

// recovery walks an organization's events for one endpoint, oldest first and a chunk at a time.
type recovery struct {
	*Outbox
	// endpoint is as it was at the start.
	endpoint                 *store.Endpoint
	period                   store.Period
	includeDelivered, dryRun bool
	// onlyWanted leaves out what the endpoint did not want when that was published.
	onlyWanted bool
	// holds keeps the endpoint's deliveries from starting until the walk has ended.
	holds bool

	counts wire.Recovered
	// full is set once an event was left out, as the backlog had no room for it.
	full error
}

func (r *recovery) run(ctx context.Context) error {
	// Later events have their deliveries already, and would keep the walk from ending.
	end := r.store.Now()
	if !r.period.Until.IsZero() && r.period.Until.Before(end) {
		end = r.period.Until
	}
	for after := store.SeqAt(r.period.Since) - 1; ; {
		var events []*store.Event
		err := r.store.Read(ctx, func(reader *store.Reader) error {
			events = reader.EventsAfter(r.endpoint.Org, after, store.Chunk)
			return r.dispatcher.Err()
		})
		if err == nil {
			err = r.step(ctx, slices.DeleteFunc(slices.Clone(events), func(event *store.Event) bool {
				return !r.period.Contains(event.CreatedAt) || event.Scope != "" || !addresses(event, r.endpoint)
			}))
		}
		if err != nil || r.full != nil && !r.holds || len(events) < store.Chunk || events[store.Chunk-1].CreatedAt.After(end) {
			return cmp.Or(err, r.full)
		}
		after = events[store.Chunk-1].Seq
	}
}

// step runs the filter outside the write, and so the write takes the very events that it has judged.
func (r *recovery) step(ctx context.Context, events []*store.Event) error {
	if len(events) == 0 && !r.holds {
		return nil
	}
	judgements, err := r.judge(ctx, events)
	if err != nil {
		return err
	}
	var counts wire.Recovered
	var full error
	_, err = r.asOwner(ctx, Ref{ID: r.endpoint.ID, Org: r.endpoint.Org}, func(tx *store.Tx, e *store.Endpoint) error {
		if err := checkActive(e); err != nil && !r.dryRun {
			return err
		}
		if e.Filter != r.endpoint.Filter {
			return wire.Problemf(wire.WrongState, "the endpoint's filter changed meanwhile; recover it again")
		}
		if r.holds {
			dispatch.Hold(tx, e, holdFor)
		}
		counts = r.counts
		full = r.requeue(tx, e, tx.ReloadEvents(events), judgements, &counts)
		return nil
	})
	if err != nil {
		return err
	}
	r.counts, r.full = counts, cmp.Or(r.full, full)
	return nil
}

// judgement is what an endpoint's present filter makes of an event, and whether the one of its time refused it.
type judgement struct {
	verdict
	refusedThen bool
}

// judge returns judgements by seq. It holds one body at a time.
func (r *recovery) judge(ctx context.Context, events []*store.Event) (map[int64]judgement, error) {
	judgements := map[int64]judgement{}
	for _, listed := range events {
		now, then := r.endpoint.Filter, r.endpoint.FilterAt(listed.Seq)
		asksPast := r.onlyWanted && then != now
		if now == "" && !asksPast {
			continue
		}
		var event *store.Event
		err := r.store.Read(ctx, func(reader *store.Reader) error {
			event = reader.EventAt(listed.Seq)
			return nil
		})
		var j judgement
		hasBody := event != nil && event.Form != store.Expunged
		if hasBody && now != "" {
			j.verdict, err = r.runFilter(ctx, event.Org, now, profile.Subject(event))
		}
		if hasBody && asksPast && err == nil {
			var past verdict
			past, err = r.runFilter(ctx, event.Org, then, profile.Subject(event))
			j.refusedThen = !past.needsDelivery()
		}
		if err != nil {
			return nil, err
		}
		judgements[listed.Seq] = j
	}
	return judgements, nil
}

// requeue revives the endpoint's own delivery of each missed event, or adds one. It returns a problem if the
// backlog had no room for some.
func (r *recovery) requeue(
	tx *store.Tx, e *store.Endpoint, events []*store.Event, judgements map[int64]judgement, counts *wire.Recovered,
) (full error) {
	revocations := tx.RevocationHistory(e.Owner())
	own := map[int64]*store.Delivery{}
	for _, d := range tx.DeliveriesTo(e, events) {
		own[d.EventSeq] = d
	}
	var then store.PastSubscription
	for _, event := range events {
		d := own[event.Seq]
		if r.onlyWanted && d == nil && event.Seq >= then.Until {
			then = tx.SubscriptionAt(e, event.Seq)
		}
		switch {
		case d != nil && d.Waiting():
			r.hasten(tx, e, d, counts)
		case d != nil && d.Status == store.Delivered && !r.includeDelivered:
			counts.NotMissed++
		case slices.ContainsFunc(e.PendingSpans, func(span store.Span) bool { return span.Covers(event.Seq) }):
			counts.WhilePending++
		case slices.ContainsFunc(revocations, func(r *store.Revocation) bool { return r.Covers(event.Seq) }):
			counts.WhileRevoked++
		case r.onlyWanted && d == nil && !missedAsDisabled(event, then): // It was never meant for the endpoint.
		case d == nil && then.Filtered && judgements[event.Seq].refusedThen:
			counts.FilteredOut++
		case event.Form == store.Expunged:
			counts.Skipped++
		case e.Filter != "" && !judgements[event.Seq].needsDelivery():
			counts.FilteredOut++
		case needsBodyID(e, event) && !hasItsID(tx.EventAt(event.Seq)):
			counts.Skipped++
		case r.dryRun:
			counts.Queued++
		default:
			// Newer events of an ordering key would overtake one that is left out, so it may pass the limit.
			keepsOrder := r.holds && event.OrderingKey != ""
			if err := r.checkBacklog(tx, e.Org, 1); err != nil && !keepsOrder {
				full = err
				continue
			}
			revive(tx, e, event, d, judgements[event.Seq].verdict)
			counts.Queued++
		}
	}
	return full
}

func missedAsDisabled(event *store.Event, then store.PastSubscription) bool {
	return event.Seq > then.EndpointSeq && then.Status == store.EndpointDisabled &&
		mismatch(event, then.EndpointID, then.Subscription) == ""
}

// hasten is for a delivery that still waits. Even one that is not hastened takes the present transform, as
// it may be blocked behind one that is.
func (r *recovery) hasten(tx *store.Tx, e *store.Endpoint, d *store.Delivery, counts *wire.Recovered) {
	waitsForRetry := dispatch.WaitsForRetry(d, tx.Now)
	if waitsForRetry {
		counts.Hastened++
	} else {
		counts.NotMissed++
	}
	if r.dryRun {
		return
	}
	dispatch.Reshape(tx, d, e)
	if waitsForRetry {
		dispatch.Redeliver.Apply(d, tx.Now)
		tx.SaveDelivery(d)
	}
}

// revive takes nil for an event of which the endpoint has no delivery.
func revive(tx *store.Tx, e *store.Endpoint, event *store.Event, d *store.Delivery, v verdict) {
	if d == nil {
		dispatch.Add(tx, event, newDelivery(e, store.Recovered, "", v))
		return
	}
	d.Host = e.Host
	dispatch.Reshape(tx, d, e)
	dispatch.Recover.Apply(d, tx.Now)
	tx.SaveDelivery(d)
}
