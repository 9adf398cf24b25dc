package outbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/resolver"
	"github.com/postern/postern/signer"
)

// Enqueue stores a delivery to a URL of its own. It returns once that is on disk.
func (o *Outbox) Enqueue(ctx context.Context, in wire.NewDelivery, traceParent string) (wire.Delivery, error) {
	if err := may(ctx, auth.Publish); err != nil {
		return wire.Delivery{}, err
	}
	request, err := o.config.Composer.Compose(ctx, &in.Draft)
	if err != nil {
		return wire.Delivery{}, err
	}
	destination := &store.Destination{
		URL: in.URL, Org: in.Org, Account: in.Account, EndpointID: in.EndpointID, ID: in.ID,
		Scheme: signer.Scheme(in.Scheme), HeaderPrefix: in.HeaderPrefix, Secret: in.Secret, Key: in.Key,
		ContentType: in.ContentType, Headers: in.Headers, RetrySchedule: profile.LongSchedule(),
	}
	if in.RetrySchedule != nil {
		destination.RetrySchedule, err = parseSchedule(in.RetrySchedule)
		if err != nil {
			return wire.Delivery{}, err
		}
	}
	owner := policy.Tenant{Org: request.Org, Account: request.Account}
	rules := o.config.Pipeline.Policy().For(request.Caller)
	target, verdict := rules.CheckURL(request.URL, owner)
	if !verdict.Allowed {
		return wire.Delivery{}, wire.Refusal(new(proxy.Judge(rules, request.URL, owner, resolver.Answer{})))
	}
	event := &store.Event{
		Org: request.Org, ID: request.ID, Scope: scopeOf(target), Form: store.Payload,
		Body: request.Body, Caller: request.Caller, Credential: auth.From(ctx).Credential().String(),
		OrderingKey: strings.TrimSpace(in.OrderingKey),
	}
	if err := checkName("ordering_key", event.OrderingKey); err != nil {
		return wire.Delivery{}, err
	}

	var d *store.Delivery
	var view wire.Delivery
	locks := store.Locks{Orgs: []string{event.Org}, OrderingKey: event.OrderingKey}
	err = o.store.Write(ctx, locks, func(tx *store.Tx) error {
		if tx.Revoked(owner) {
			return errRevoked
		}
		if earlier := tx.Event(event.Org, event.ID, event.Scope); earlier != nil {
			for _, only := range tx.DeliveriesOf(earlier) {
				if sameEvent(earlier, event) && sameDestination(*only.Destination, *destination) {
					var attempts []store.Attempt
					d, attempts = tx.DeliveryWithAttempts(only.ID)
					view = viewDelivery(&tx.Reader, d, attempts)
					return nil
				}
			}
			return errIDConflict
		}
		event.Weight = store.Weigh(event, 1)
		if err := cmp.Or(o.checkBacklog(tx, event.Org, 1), o.checkUsage(tx, event, store.Usage{})); err != nil {
			return err
		}
		d = &store.Delivery{
			Sender: request.Sender, Origin: store.Direct, Destination: destination, Host: target.Host,
			TraceParent: traceParent,
		}
		tx.AddEvent(event)
		dispatch.Add(tx, event, d)
		view = viewDelivery(&tx.Reader, d, nil)
		return nil
	})
	if err != nil {
		return wire.Delivery{}, err
	}
	return view, nil
}

// scopeOf stands for a URL, however that is spelt. It is a hash, because the URL may hold a
// secret and its column is not encrypted.
func scopeOf(target policy.Target) string {
	sum := sha256.Sum256([]byte(target.Scheme + "://" + target.Authority() + target.RequestURI))
	return hex.EncodeToString(sum[:16])
}

// sameDestination leaves out the URL, which the event's scope has settled.
func sameDestination(a, b store.Destination) bool {
	aHeader, _ := wire.Headers(a.Headers).HTTP() // Both have been composed.
	bHeader, _ := wire.Headers(b.Headers).HTTP()
	a.URL, a.Headers, b.URL, b.Headers = "", nil, "", nil
	return reflect.DeepEqual(a, b) && maps.EqualFunc(aHeader, bHeader, slices.Equal)
}
