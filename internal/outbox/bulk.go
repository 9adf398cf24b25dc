package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/proxy"
)

// chunk is how many rows one step of a long job takes, so that others' writes
// get in between.
const chunk = 128

var errNoLonger = errors.New("the reason for this job has gone")

// changeWaiting applies change to each waiting delivery of a sender, a chunk at
// a time, for as long as still holds. It goes on if the caller leaves.
func (o *Outbox) changeWaiting(
	ctx context.Context, of proxy.Sender, still func(*store.Tx) bool, change func(*store.Tx, *store.Delivery) bool,
) error {
	ctx = context.WithoutCancel(ctx)
	// In this order, so that one which fails meanwhile is met again.
	for _, status := range []store.Status{store.Pending, store.Retrying} {
		for page := (store.Page{Limit: chunk}); ; {
			var found []*store.Delivery
			err := o.store.Read(ctx, func(r *store.Reader) error {
				found = r.Deliveries(store.Filter{Sender: of, Status: status}, page)
				return o.life.Err()
			})
			if err == nil && len(found) > 0 {
				err = o.changeChunk(ctx, found, still, change)
			}
			if errors.Is(err, errNoLonger) {
				return nil
			}
			if err != nil {
				return err
			}
			if len(found) < chunk {
				break
			}
			page.Before = found[len(found)-1].Seq
		}
	}
	return nil
}

func (o *Outbox) changeChunk(
	ctx context.Context, found []*store.Delivery, still func(*store.Tx) bool,
	change func(*store.Tx, *store.Delivery) bool,
) error {
	var locks store.Locks
	for _, d := range found {
		locks.Orgs = append(locks.Orgs, d.Org)
	}
	var changed []*store.Delivery
	err := o.store.Write(ctx, locks, func(tx *store.Tx) error {
		if changed = nil; !still(tx) {
			return errNoLonger
		}
		for _, d := range tx.Reload(found) {
			if d.Waiting() && change(tx, d) {
				tx.SaveDelivery(d)
				changed = append(changed, d)
			}
		}
		return nil
	})
	if err == nil {
		o.announce(changed)
	}
	return err
}

// announce acts on waiting deliveries whose change has been committed.
func (o *Outbox) announce(changed []*store.Delivery) {
	for _, d := range changed {
		if d.Waiting() {
			o.finder.expect(d)
		} else {
			o.config.Finished(d.Status)
		}
	}
}

// finish ends a delivery. One that was delivered before a redelivery stays so.
func finish(d *store.Delivery, status store.Status) {
	if d.PriorStatus == store.Delivered {
		status = store.Delivered
	}
	d.Status, d.PriorStatus, d.DueAt, d.Parked = status, "", time.Time{}, 0
}

// cancelForEndpoint cancels what waits for a disabled endpoint. Whatever it
// misses is cancelled when it is pulled.
func (o *Outbox) cancelForEndpoint(ctx context.Context, e *store.Endpoint) error {
	return o.changeWaiting(ctx, senderOf(e),
		func(tx *store.Tx) bool {
			now := tx.Endpoint(e.ID)
			return now != nil && now.Status == store.EndpointDisabled
		},
		func(_ *store.Tx, d *store.Delivery) bool {
			if d.Origin == store.Direct {
				return false // It only bears the same id.
			}
			finish(d, store.Cancelled)
			return true
		})
}

// follow moves an endpoint's deliveries into the lane of its present host, and
// makes due those that waited for its challenge.
func (o *Outbox) follow(ctx context.Context, e *store.Endpoint) error {
	var now *store.Endpoint
	return o.changeWaiting(ctx, senderOf(e),
		func(tx *store.Tx) bool {
			now = tx.Endpoint(e.ID)
			return now != nil
		},
		func(tx *store.Tx, d *store.Delivery) bool {
			unparks := d.Parked != 0 && now.Status == store.EndpointActive
			if d.Origin == store.Direct || !unparks && d.Host == now.Host {
				return false
			}
			if d.Host = now.Host; unparks {
				d.Parked, d.DueAt = 0, tx.Now
			}
			return true
		})
}
