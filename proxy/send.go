package proxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/postern/postern/internal/budget"
	"github.com/postern/postern/proxy/internal/slots"
)

// Send makes one attempt. If ctx ends while the attempt is waiting, so does the attempt; once on the wire
// it runs to its end, so that its record is true.
func (p *Proxy) Send(ctx context.Context, request Request) Attempt {
	out := p.Begin(request)
	if out.Check(ctx) && out.AwaitSlot(ctx, nil, 0) {
		out.Send(ctx)
	}
	return out.End(ctx)
}

// Outgoing is an attempt that is made step by step, for a sender that has steps of its own in between:
// [Outgoing.Check], [Outgoing.AwaitSlot], [Outgoing.Send] and, however far it got, [Outgoing.End]. A step does
// nothing unless the one before it has passed. An Outgoing is not safe for concurrent use.
type Outgoing struct {
	run
	passed step
	// admitted is set if [Proxy.Shutdown] waits for it.
	admitted      bool
	announcesLate bool
	// waiting ends when the Proxy begins to shut down. It and the body's share last until there is a slot.
	waiting    context.Context //nolint:containedctx // It spans two steps.
	endWaiting context.CancelFunc
	bodyShare  budget.Share
	bodySize   int
	slot       *slots.Slot
	onWire     time.Duration
}

type step int

const (
	begun step = iota
	checked
	slotted
	// cleared has had its last look, and has been announced.
	cleared
	sent
	ended
)

// Begin starts an attempt. The caller must end it.
func (p *Proxy) Begin(request Request) *Outgoing {
	o := &Outgoing{run: p.newRun(request), admitted: p.admit()}
	if !o.admitted {
		o.interrupted()
	}
	return o
}

func (o *Outgoing) isAt(s step) bool { return o.passed == s && o.attempt.Code == "" }

func (o *Outgoing) key() slots.Key {
	return slots.Key{Caller: o.request.Caller, Org: o.request.Org, Host: o.target.Host}
}

// Check judges the request, its sender's authority, a fresh DNS answer and the addresses in that.
func (o *Outgoing) Check(ctx context.Context) bool {
	if !o.isAt(begun) || !o.valid(o.request.Validate()) || !o.checkURL() {
		return false
	}
	bodies := o.proxy.sentBodies
	if o.request.Background {
		bodies = o.proxy.backgroundBodies
	}
	o.bodyShare, o.bodySize = bodies.For(o.request.Caller, o.request.Org), len(o.request.Body)+bodies.overhead
	if !o.bodyShare.Take(o.bodySize) {
		return o.later(Busy, ScopeLane, "too many of the organization's bodies are waiting for a slot; try again shortly")
	}
	o.waiting, o.endWaiting = o.proxy.untilClosing(ctx)
	if !o.request.Background { // Background requests come in batches, and so share DNS queries already.
		o.proxy.slots.Gather(o.waiting, o.key())
	}
	if !o.checkTarget(o.waiting) {
		return false
	}
	o.passed = checked
	return true
}

// SetAuthorization gives the request that header, whose value was not at hand when it began.
func (o *Outgoing) SetAuthorization(value string) {
	header := http.Header{}
	maps.Copy(header, o.request.Header)
	header.Set("Authorization", value)
	o.request.Header = header
}

// FailLike ends the attempt as another has ended on which it depended, such as the request for its token.
func (o *Outgoing) FailLike(other *Attempt) {
	o.attempt.Rule, o.attempt.RetryAfter, o.attempt.Scope = other.Rule, other.RetryAfter, other.Scope
	o.fail(other.Code, other.Detail)
}

// Permit takes a further verdict on the sender's authority, as an error of [Config.Authorize] or nil, and
// reports whether the attempt goes on.
func (o *Outgoing) Permit(verdict error) bool { return o.permitted(verdict) }

// AnnounceLate is for a sender that may well give the attempt up once it has a slot, and wants no record of
// that. Otherwise [Config.Announce] is told before the wait for a slot, so that no slot waits for it.
func (o *Outgoing) AnnounceLate() { o.announcesLate = true }

// AwaitSlot takes a token from each bucket, and then a slot: the reserved one, if that is still to be had.
// reserved may be nil. A maxWait of 0 stands for [Config.SlotWait]. The wait also ends with the context of Check.
func (o *Outgoing) AwaitSlot(ctx context.Context, reserved *Reservation, maxWait time.Duration) bool {
	if !o.isAt(checked) || !o.takeTokens(ctx) || !o.announcesLate && !o.announce() {
		return false
	}
	start, maxWait := time.Now(), cmp.Or(maxWait, o.proxy.config.SlotWait)
	slot := reserved.use(Lane{o.request.Org, o.target.Host})
	if slot == nil {
		slot = o.proxy.slots.Enqueue(o.key())
	}
	if !o.request.Background {
		o.proxy.waitingSends.Add(1)
		defer o.proxy.waitingSends.Add(-1)
	}
	err := slot.Occupy(o.waiting, maxWait)
	o.attempt.Phases.SlotWait = since(start)
	o.stopWaiting()
	switch {
	case errors.Is(err, slots.ErrBusy):
		return o.later(Busy, ScopeLane,
			fmt.Sprintf("no slot came free within %s; try again, or raise POSTERN_CONCURRENCY", maxWait))
	case err != nil:
		return o.interrupted()
	}
	o.slot, o.passed = slot, slotted
	return true
}

func (o *Outgoing) stopWaiting() {
	if o.waiting != nil {
		o.endWaiting()
		o.bodyShare.Return(o.bodySize)
		o.waiting = nil
	}
}

// Recheck looks for a policy or a revocation that came during the wait. After [Outgoing.AnnounceLate] it then
// tells [Config.Announce]. [Outgoing.Send] calls it, unless the sender has.
func (o *Outgoing) Recheck(ctx context.Context) bool {
	if o.isAt(slotted) && o.lookAgain(ctx) && (!o.announcesLate || o.announceLast(ctx)) {
		o.passed = cleared
	}
	return o.isAt(cleared)
}

// Send signs and sends, and returns the attempt so far. The slot is held until End.
func (o *Outgoing) Send(ctx context.Context) *Attempt {
	if o.Recheck(ctx) {
		start := time.Now()
		o.transmit()
		o.passed, o.onWire = sent, time.Since(start)
	}
	return &o.attempt
}

// End gives back what the attempt holds, tells the observer, and returns the outcome. One that its sender
// has given up between two steps is [Unavailable].
func (o *Outgoing) End(ctx context.Context) Attempt {
	if o.passed == ended {
		return o.attempt
	}
	if o.attempt.Code == "" {
		o.givenUp()
	}
	o.stopWaiting()
	switch {
	case o.slot == nil:
	case o.passed == sent && !o.attempt.Deferred():
		o.slot.ReleaseAfter(o.onWire)
	default:
		o.slot.Release()
	}
	if o.passed != sent {
		o.refund(ctx)
	}
	if o.attempt.Address.IsValid() {
		sum := sha256.Sum256(o.request.Body)
		o.attempt.BodySHA256 = hex.EncodeToString(sum[:])
	}
	o.passed = ended
	o.finish(ctx)
	if o.admitted {
		o.proxy.running.Done()
	}
	return o.attempt
}
