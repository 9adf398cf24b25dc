package dispatch

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/postern/postern/internal/outbox/store"
)

// Deliveries with one receiver and one ordering key form a line, and only its front, the
// earliest that waits, may start. Each pull checks that. Those behind are blocked, so that
// nothing looks at them, and whatever ends or blocks a delivery advances its line in the same
// commit, so that a front is never blocked.

// Addition is a new delivery of a stored event.
type Addition struct {
	Event    *store.Event
	Delivery *store.Delivery
	// Endpoint, if given, lets a delivery that it paces be held without a pull.
	Endpoint *store.Endpoint
}

// Add stores a new delivery of an event. It is due now, unless it has to wait in its line.
func Add(tx *store.Tx, event *store.Event, d *store.Delivery) {
	AddAll(tx, []Addition{{Event: event, Delivery: d}})
}

// AddAll is Add for many, in order.
func AddAll(tx *store.Tx, additions []Addition) {
	for _, a := range additions {
		a.Delivery.Line = a.lineFor(a.Event.OrderingKey)
	}
	holding := map[*store.Endpoint]bool{}
	for _, a := range additions {
		d := a.Delivery
		enqueue.Apply(d, tx.Now)
		if d.Line != 0 {
			d.Place = a.Event.Seq
			// One that is recovered has the place that it missed. A new one is last, whatever the clocks say.
			last := tx.LastPlace(d.Line, func() []store.Line { return likelyLines(tx, additions) })
			if last != 0 && (d.Origin != store.Recovered || last < d.Place) {
				d.Place = max(d.Place, last+1)
				Block.Apply(d, tx.Now)
			}
		}
		if a.Endpoint != nil && paced(a.Endpoint, tx.Now) && Hold.Apply(d, tx.Now) {
			holding[a.Endpoint] = true
		}
		tx.AddDelivery(a.Event, d)
	}
	for e := range holding {
		tx.AskAdmission(e)
	}
}

// likelyLines are those of the additions, and those that other writes of the commit will add to if
// they have the same receivers. A query for each would cost PostgreSQL a third of its speed.
func likelyLines(tx *store.Tx, additions []Addition) (lines []store.Line) {
	for _, a := range additions {
		lines = append(lines, a.Delivery.Line)
		if a.Event == additions[0].Event {
			for _, key := range tx.OrderingKeys(a.Delivery.Org) {
				lines = append(lines, a.lineFor(key))
			}
		}
	}
	return lines
}

// lineFor is a hash. Two lines that shared one would only wait for each other.
func (a Addition) lineFor(key string) store.Line {
	if key == "" {
		return 0
	}
	receiver := a.Delivery.EndpointID
	if a.Delivery.Origin == store.Direct {
		receiver = a.Event.Scope
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{a.Delivery.Org, receiver, key}, "\x00")))
	return store.Line(binary.BigEndian.Uint64(sum[:]) | 1) //nolint:gosec // Any value but 0 will do.
}

// Advance unblocks the front of each line that these deliveries were in, once they have been
// changed or deleted. After the commit, pass its result to [Dispatcher.Announce].
func Advance(tx *store.Tx, changed []*store.Delivery) (unblocked []*store.Delivery) {
	return slices.DeleteFunc(tx.FrontDeliveries(changed...), func(front *store.Delivery) bool {
		if !Unblock.Apply(front, tx.Now) {
			return true
		}
		tx.SaveUnclaimed(front)
		return false
	})
}
