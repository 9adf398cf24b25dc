package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// reloadCheck is how soon a hold notices that its rate may have been raised.
const reloadCheck = time.Second

// holds keeps the deliveries of an empty bucket from being claimed until it has a token.
// They stay on disk as they are, so waiting costs nothing and shows as overdue. There is
// one hold at most for each bucket that has deliveries waiting.
type holds struct {
	dispatcher *Dispatcher

	mu sync.Mutex
	// byOrg has an organization's holds by account. That of "" is its own bucket's.
	byOrg map[string]map[string]*hold
}

type hold struct {
	org, account string
	until        time.Time
	// rules were in force when the bucket was found empty. A reload replaces them.
	rules *policy.Policy
	// lanes were passed over, and are offered again when the hold ends.
	lanes map[store.Lane]bool
}

func newHolds(dp *Dispatcher) *holds {
	return &holds{dispatcher: dp, byOrg: map[string]map[string]*hold{}}
}

// add holds the bucket that an attempt found empty.
func (hs *holds) add(attempt *proxy.Attempt) {
	h := &hold{
		org: attempt.Org, until: time.Now().Add(attempt.RetryAfter),
		rules: hs.dispatcher.config.Pipeline.Policy(), lanes: map[store.Lane]bool{},
	}
	if !attempt.LaneWaits {
		h.account = attempt.Account
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.byOrg[h.org] == nil {
		hs.byOrg[h.org] = map[string]*hold{}
	}
	if hs.byOrg[h.org][h.account] == nil {
		hs.byOrg[h.org][h.account] = h
		hs.reviewLater(h)
	}
}

func (hs *holds) reviewLater(h *hold) {
	time.AfterFunc(min(time.Until(h.until), reloadCheck), func() {
		dp := hs.dispatcher
		switch {
		case dp.Err() != nil:
		case time.Now().Before(h.until) && dp.config.Pipeline.Policy() == h.rules:
			hs.reviewLater(h)
		default:
			hs.remove(h)
			for lane := range h.lanes {
				dp.finder.offer(lane)
			}
		}
	})
}

func (hs *holds) remove(h *hold) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if delete(hs.byOrg[h.org], h.account); len(hs.byOrg[h.org]) == 0 {
		delete(hs.byOrg, h.org)
	}
}

// claim is [store.Store.Claim] for the deliveries that are not held.
func (hs *holds) claim(ctx context.Context, lane store.Lane, limit int) ([]store.Claimed, bool, error) {
	switch held, othersHeld := hs.passOver(lane, ""); {
	case held:
		return nil, false, nil
	case !othersHeld:
		return hs.dispatcher.store.Claim(ctx, lane, limit)
	}
	return hs.dispatcher.store.ClaimExcept(ctx, lane, limit, func(account string) bool {
		held, _ := hs.passOver(lane, account)
		return held
	})
}

// passOver reports whether an account is held, and whether any of its organization is.
func (hs *holds) passOver(lane store.Lane, account string) (held, anyHeld bool) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h := hs.byOrg[lane.Org][account]
	if h != nil {
		h.lanes[lane] = true
	}
	return h != nil, len(hs.byOrg[lane.Org]) > 0
}

// emptyBucket says whose bucket holds an account's deliveries, if any does.
func (hs *holds) emptyBucket(org, account string) string {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	switch {
	case hs.byOrg[org][""] != nil:
		return "organization"
	case hs.byOrg[org][account] != nil:
		return "account"
	}
	return ""
}
