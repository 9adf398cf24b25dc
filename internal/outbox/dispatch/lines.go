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
	deliveries := make([]*store.Delivery, len(additions))
	for i, a := range additions {
		a.Delivery.Line, deliveries[i] = lineOf(a.Event, a.Delivery), a.Delivery
	}
	lastPlaces := tx.LastPlaces(deliveries...)
	holding := map[*store.Endpoint]bool{}
	for _, a := range additions {
		d := a.Delivery
		enqueue.Apply(d, tx.Now)
		if d.Line != 0 {
			d.Place = a.Event.Seq
			// One that is recovered has the place that it missed. A new one is last, whatever the clocks say.
			if last, found := lastPlaces[d.Line]; found && (d.Origin != store.Recovered || last < d.Place) {
				d.Place = max(d.Place, last+1)
				Block.Apply(d, tx.Now)
			}
			lastPlaces[d.Line] = max(lastPlaces[d.Line], d.Place)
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

// lineOf is a hash. Two lines that shared one would only wait for each other.
func lineOf(event *store.Event, d *store.Delivery) store.Line {
	if event.OrderingKey == "" {
		return 0
	}
	receiver := d.EndpointID
	if d.Origin == store.Direct {
		receiver = event.Scope
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{d.Org, receiver, event.OrderingKey}, "\x00")))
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
