package dispatch

import (
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store"
)

// This file has a delivery's states and every move between them. No other code sets a
// delivery's Status, PriorStatus, Parked, Step or DueAt.
//
//	new ─queue─> pending ─retry─> retrying ─deliver, fail, cancel─> delivered, failed, cancelled
//	               │ ▲              │ ▲                               │              │
//	          park ▼ │ unpark       ▼ │                     redeliver ▼      recover ▼
//	              parked           parked                   redelivering    pending, retrying

// state is finer than the status that callers see, to whom all between pending and the end is "retrying".
type state int

const (
	unqueued state = iota
	pending
	retrying
	// redelivering is a finished delivery that has one more attempt ahead.
	redelivering
	// The parked wait for their endpoint to pass its challenge.
	parked
	parkedRedelivery
	delivered
	failed
	cancelled
)

func stateOf(d *store.Delivery) state {
	switch {
	case d.Parked != 0 && d.PriorStatus != "":
		return parkedRedelivery
	case d.Parked != 0:
		return parked
	case d.PriorStatus != "":
		return redelivering
	}
	return statesByStatus[d.Status]
}

var statesByStatus = map[store.Status]state{
	store.Pending: pending, store.Retrying: retrying,
	store.Delivered: delivered, store.Failed: failed, store.Cancelled: cancelled,
}

// Move takes a delivery from one state to another.
type Move int

// The moves.
const (
	enqueue Move = iota
	// Deliver counts even if the delivery was cancelled while on the wire.
	Deliver
	// Retry spends a step of the schedule, which a redelivery does not have.
	Retry
	Fail
	Cancel
	// PutOff spends nothing.
	PutOff
	Park
	Unpark
	// Redeliver gives a finished delivery one more attempt, and brings a waiting one's forward.
	Redeliver
	// Recover starts the whole schedule again.
	Recover
)

var (
	waiting = []state{pending, retrying, redelivering, parked, parkedRedelivery}
	stored  = slices.Concat(waiting, []state{delivered, failed, cancelled})
)

var moves = [...]struct {
	from   []state
	change func(d *store.Delivery, due time.Time)
}{
	enqueue: {[]state{unqueued}, start},
	Deliver: {stored, finish(store.Delivered)},
	Retry: {[]state{pending, retrying, parked}, func(d *store.Delivery, due time.Time) {
		d.Status, d.DueAt, d.Parked, d.Step = store.Retrying, due, 0, d.Step+1
	}},
	Fail:   {waiting, finish(store.Failed)},
	Cancel: {waiting, finish(store.Cancelled)},
	PutOff: {waiting, func(d *store.Delivery, due time.Time) { d.DueAt = due }},
	Park:   {waiting, func(d *store.Delivery, due time.Time) { d.DueAt, d.Parked = due, 1 }},
	Unpark: {[]state{parked, parkedRedelivery}, func(d *store.Delivery, due time.Time) {
		d.DueAt, d.Parked = due, 0
	}},
	Redeliver: {stored, redeliver},
	Recover:   {[]state{failed, cancelled}, start},
}

// Allowed reports whether the delivery's state has this move.
func (m Move) Allowed(d *store.Delivery) bool { return slices.Contains(moves[m].from, stateOf(d)) }

// Apply makes the move if it is allowed, and reports whether it was. A delivery that still
// waits afterwards is due at the given time.
func (m Move) Apply(d *store.Delivery, due time.Time) bool {
	allowed := m.Allowed(d)
	if allowed {
		moves[m].change(d, due)
	}
	return allowed
}

// Add stores a new delivery of an event, due now.
func Add(tx *store.Tx, event *store.Event, d *store.Delivery) {
	enqueue.Apply(d, tx.Now)
	tx.AddDelivery(event, d)
}

func start(d *store.Delivery, due time.Time) {
	if d.Status, d.Step, d.DueAt = store.Pending, 0, due; d.AttemptCount > 0 {
		d.Status = store.Retrying
	}
}

// finish ends a delivery. One that was delivered before a redelivery stays so.
func finish(status store.Status) func(*store.Delivery, time.Time) {
	return func(d *store.Delivery, _ time.Time) {
		if d.Status = status; d.PriorStatus == store.Delivered {
			d.Status = store.Delivered
		}
		d.PriorStatus, d.DueAt, d.Parked = "", time.Time{}, 0
	}
}

func redeliver(d *store.Delivery, due time.Time) {
	if !d.Waiting() {
		d.PriorStatus, d.Status, d.DueAt = d.Status, store.Retrying, due
	}
	if d.Parked = 0; d.DueAt.After(due) {
		d.DueAt = due
	}
}
