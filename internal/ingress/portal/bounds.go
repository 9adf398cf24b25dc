package portal

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern/postern/internal/budget"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/recent"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
)

const (
	// refusalDelay is how long a request over a limit waits for its answer. A refusal that came at once would
	// let each connection of a flood ask thousands of times a second.
	refusalDelay = time.Second
	// Requests without a live session share one bucket.
	strangersPerSecond, strangersBurst = 50, 500
	// An organization's scans may take one part in scanShare of the time, after a burst of scanBurst.
	scanShare, scanBurst = 10, time.Minute
	// Up to maxScanning organizations scan at once, and each may have maxQueuedScans more waiting, for longestScanWait.
	maxScanning, maxQueuedScans, longestScanWait = 16, 64, 10 * time.Second
	// maxDebtors is for how many organizations the time of past scans is remembered.
	maxDebtors = 4096
)

// In these limits a session takes the place of the account.
var (
	pageLimits = ratelimit.Limits{Account: perMinute(600, 200), Org: perMinute(1200, 400)}
	formLimits = ratelimit.Limits{Account: perMinute(60, 100), Org: perMinute(120, 200)}
	sendLimits = ratelimit.Limits{Account: perMinute(30, 30), Org: perMinute(60, 60)}
)

func perMinute(count, burst int) ratelimit.Limit {
	return ratelimit.Limit{Rate: ratelimit.Rate{Count: count, Per: time.Minute}, Burst: burst}
}

// bounds keep the portal's visitors from taking what deliveries need. They are each replica's own.
type bounds struct {
	strangers           *rate.Limiter
	pages, forms, sends *ratelimit.Limiter
	// sending has the organizations whose test or challenge is under way.
	sending sync.Map
	scans   *budget.Queue
	// scansPaidAt is when the time of an organization's scans will have been made up for.
	scansPaidAt recent.Cache[string, time.Time]
}

func newBounds() (*bounds, error) {
	var errs []error
	limiter := func(limits ratelimit.Limits) *ratelimit.Limiter {
		l, err := ratelimit.New(func(string, string) ratelimit.Limits { return limits })
		errs = append(errs, err)
		return l
	}
	b := &bounds{
		strangers: rate.NewLimiter(strangersPerSecond, strangersBurst),
		pages:     limiter(pageLimits), forms: limiter(formLimits), sends: limiter(sendLimits),
		scans: budget.NewQueue(maxScanning, maxQueuedScans), scansPaidAt: recent.New[string, time.Time](maxDebtors),
	}
	return b, errors.Join(errs...)
}

// delayStranger slows a request without a session, and refuses none, so that a flood locks no customer out.
// It waits even if the visitor leaves, so that hanging up frees none of the listener's connections sooner.
func (b *bounds) delayStranger() {
	if !b.strangers.Allow() {
		time.Sleep(refusalDelay)
	}
}

func tooMany(wait time.Duration) error {
	return wire.Problemf(proxy.RateLimited, "too many requests").After(wait)
}

// admit counts a session's request.
func (b *bounds) admit(r *http.Request, s *outbox.PortalSession) error {
	limiter := b.pages
	if r.Method == http.MethodPost {
		limiter = b.forms
	}
	decision := limiter.Take(r.Context(), s.Org, s.ID)
	if decision.Allowed {
		return nil
	}
	time.Sleep(refusalDelay)
	return tooMany(decision.RetryAfter)
}

// send runs a test or a challenge. An organization has one at a time, since a slow receiver holds a slot.
func (b *bounds) send(ctx context.Context, s *outbox.PortalSession, attempt func() error) error {
	if _, busy := b.sending.LoadOrStore(s.Org, true); busy {
		return wire.Problemf(proxy.RateLimited, "Another test is under way. Try again when it has ended.")
	}
	defer b.sending.Delete(s.Org)
	if decision := b.sends.Take(ctx, s.Org, s.ID); !decision.Allowed {
		return tooMany(decision.RetryAfter)
	}
	return attempt()
}

// scan runs what reads all of an organization's events of a period: a recovery, or its count. One may take
// a millisecond or a minute, so they take turns, and are limited by their time and not by their number.
func (b *bounds) scan(ctx context.Context, org string, read func() error) error {
	waiting, cancel := context.WithTimeout(ctx, longestScanWait)
	defer cancel()
	done, err := b.scans.Wait(waiting, budget.Work{Org: org, Size: 1, Weight: 1})
	if err != nil {
		return tooMany(longestScanWait)
	}
	defer done()
	start := time.Now()
	paidAt, _ := b.scansPaidAt.Peek(org)
	owed := max(paidAt.Sub(start), 0)
	if wait := owed - scanShare*scanBurst; wait > 0 {
		return tooMany(wait)
	}
	err = read()
	b.scansPaidAt.Add(org, start.Add(owed+scanShare*time.Since(start)))
	return err
}
