package proxy

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/postern/postern/policy"
)

const (
	// comeBackAfter is the wait suggested with Busy and Unavailable.
	comeBackAfter = time.Second
	// After an announcement that took this long, a revocation may have come meanwhile.
	slowAnnounce  = 10 * time.Millisecond
	authorityRule = "authority"
)

// run is one attempt under way. Each step either returns true, or has given the
// attempt its code.
type run struct {
	proxy   *Proxy
	request Request
	use     policy.Use
	attempt Attempt

	policy     *policy.Policy
	target     policy.Target
	urlVerdict policy.Verdict
	authority  Confirm

	hasTokens bool
}

func (p *Proxy) newRun(request Request) run {
	return run{
		proxy: p, request: request,
		attempt: Attempt{
			Sender: request.Sender, Labels: request.Labels, EventID: request.ID, KeyName: request.KeyName,
			StartedAt: time.Now(),
		},
	}
}

func (p *Proxy) untilClosing(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.closing, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// checkTarget runs the steps between the URL and the buckets. Tunnels and fetches share them.
func (r *run) checkTarget(ctx context.Context) bool {
	return r.ready() && r.authorize(ctx) && r.resolve(ctx)
}

// valid keeps the fields of an invalid request, which have no bound, off the record.
func (r *run) valid(err error) bool {
	if err == nil {
		return true
	}
	r.attempt.EventID, r.attempt.KeyName = "", ""
	if r.request.Sender.Validate() != nil {
		r.attempt.Sender = Sender{}
	}
	return r.fail(InvalidRequest, err.Error())
}

func (r *run) ready() bool {
	if r.proxy.config.Ready == nil {
		return true
	}
	if err := r.proxy.config.Ready(); err != nil {
		return r.later(Unavailable, ScopeAll, err.Error())
	}
	return true
}

func (r *run) authorize(ctx context.Context) bool {
	if r.proxy.config.Authorize == nil {
		return true
	}
	var err error
	r.authority, err = r.proxy.config.Authorize(ctx, r.request.Sender)
	return r.permitted(err)
}

func (r *run) permitted(err error) bool {
	if err == nil {
		return true
	}
	r.attempt.Rule = authorityRule
	switch {
	case errors.Is(err, ErrRevoked):
		return r.fail(Revoked, err.Error())
	case errors.Is(err, ErrForbidden):
		return r.fail(policy.Forbidden, err.Error())
	}
	return r.later(Unavailable, ScopeRequest, err.Error())
}

func (r *run) takeTokens(ctx context.Context) bool {
	decision := r.proxy.config.Limiter.Take(ctx, r.request.Org, r.request.Account)
	r.hasTokens = decision.Allowed
	if decision.Allowed {
		return true
	}
	r.attempt.Rule, r.attempt.Scope = "rate:"+decision.Bucket, ScopeOrg
	if decision.Bucket == "account" {
		r.attempt.Scope = ScopeAccount
	}
	r.attempt.RetryAfter = max(decision.RetryAfter, time.Millisecond)
	return r.fail(RateLimited, fmt.Sprintf("the %s's bucket is empty; it has a token again in %s",
		decision.Bucket, r.attempt.RetryAfter.Round(time.Millisecond)))
}

func (r *run) refund(ctx context.Context) {
	if r.hasTokens {
		r.proxy.config.Limiter.Refund(context.WithoutCancel(ctx), r.request.Org, r.request.Account)
	}
}

// lookAgain catches what changed while the attempt waited for its slot.
func (r *run) lookAgain(ctx context.Context) bool {
	if r.policyInForce() != r.policy && (!r.checkURL() || !r.checkAnswer()) {
		return false
	}
	if r.authority != nil && !r.permitted(r.authority(ctx)) {
		return false
	}
	if ctx.Err() != nil {
		return r.interrupted()
	}
	return r.ready()
}

// announceLast is for an attempt that has had its last look, and so takes another if the announcement was slow.
func (r *run) announceLast(ctx context.Context) bool {
	start := time.Now()
	return r.announce() && (time.Since(start) < slowAnnounce || r.lookAgain(ctx))
}

// announce calls [Config.Announce].
func (r *run) announce() bool {
	if r.proxy.config.Announce == nil {
		return true
	}
	id := rand.Uint64() //nolint:gosec // It only pairs two records.
	r.attempt.ID = hex.EncodeToString(binary.BigEndian.AppendUint64(nil, id))
	if err := r.proxy.config.Announce(r.attempt); err != nil {
		return r.later(Unavailable, ScopeAll, err.Error())
	}
	return true
}

func (r *run) fail(code Code, detail string) bool {
	r.attempt.Code, r.attempt.Detail = code, detail
	return false
}

// later ends an attempt for a reason on this side, which says nothing about the receiver.
func (r *run) later(code Code, scope Scope, detail string) bool {
	r.attempt.RetryAfter, r.attempt.Scope = comeBackAfter, scope
	return r.fail(code, detail)
}

func (r *run) interrupted() bool {
	if r.proxy.closing.Err() != nil {
		return r.later(Unavailable, ScopeAll, "Postern is shutting down; try again shortly")
	}
	return r.later(Unavailable, ScopeLane, "the caller left before anything was sent")
}

func (r *run) givenUp() {
	r.later(Unavailable, ScopeRequest, "its sender gave it up before anything was sent")
}

func (r *run) finish(ctx context.Context) {
	r.attempt.Duration = time.Since(r.attempt.StartedAt)
	// Background work that goes back untouched has only waited.
	onlyWaited := r.request.Background && r.attempt.Deferred() && !r.attempt.Address.IsValid() && r.attempt.ID == ""
	if r.proxy.config.Observe != nil && !onlyWaited {
		r.proxy.config.Observe(ctx, r.attempt)
	}
}
