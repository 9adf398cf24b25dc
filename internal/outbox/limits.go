package outbox

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
)

// Limits are the most operations of one group in any one period. They are
// counted in the database, so they hold across restarts and replicas.
type Limits struct {
	Account, Org ratelimit.Rate
}

// limitGroup names the operations that share a pair of limits.
type limitGroup struct {
	name, members string
	limits        Limits
}

func (o *Outbox) verifying() limitGroup {
	return limitGroup{"verify", "verify, test and rotate-secret", o.config.VerifyLimits}
}

func (o *Outbox) managing() limitGroup {
	return limitGroup{"manage", "create, redeliver and recover", o.config.ManageLimits}
}

type bucket struct {
	kind, key string
	rate      ratelimit.Rate
}

func (g limitGroup) buckets(who policy.Tenant) []bucket {
	var buckets []bucket
	if g.limits.Org != ratelimit.Off() {
		buckets = append(buckets, bucket{"organization", g.name + ":org:" + who.Org, g.limits.Org})
	}
	if g.limits.Account != ratelimit.Off() && who.Account != "" {
		buckets = append(buckets, bucket{"account", g.name + ":account:" + who.Account, g.limits.Account})
	}
	return buckets
}

// check reports whether one more operation would pass a limit.
func (g limitGroup) check(r *store.Reader, now time.Time, who policy.Tenant) error {
	for _, b := range g.buckets(who) {
		if wait := r.OperationAt(b.key, b.rate.Count).Add(b.rate.Per).Sub(now); wait > 0 {
			return wire.Problemf(proxy.RateLimited, "%s share a limit of %s for each %s; try again in %s",
				g.members, b.rate, b.kind, wait.Truncate(time.Second)+time.Second).After(wait)
		}
	}
	return nil
}

// spend counts an operation. It writes, so it comes after every other check.
func (g limitGroup) spend(tx *store.Tx, who policy.Tenant) error {
	if err := g.check(&tx.Reader, tx.Now, who); err != nil {
		return err
	}
	for _, b := range g.buckets(who) {
		tx.AddOperation(b.key)
	}
	return nil
}

func (o *Outbox) checkQuota(tx *store.Tx, e *store.Endpoint) error {
	if e.Imported {
		return nil
	}
	who := e.Owner()
	const full = "this %s has %s, not counting disabled ones, " +
		"which is all that POSTERN_ENDPOINT_QUOTA allows; disable or delete one"
	if count := tx.EnabledEndpoints(policy.Tenant{Org: who.Org}); count >= o.config.EndpointQuota {
		return wire.Problemf(wire.QuotaExceeded, full, "organization", wire.Plural(count, "endpoint")).Because(wire.EndpointsFull)
	}
	if who.Account == "" {
		return nil
	}
	if count := tx.EnabledEndpoints(policy.Tenant{Account: who.Account}); count >= o.config.EndpointQuota {
		return wire.Problemf(wire.QuotaExceeded, full, "account", wire.Plural(count, "endpoint")).Because(wire.AccountEndpointsFull)
	}
	return nil
}

// keptPerEnabled is how many endpoints a customer may bring an organization to, for each that may be enabled.
const keptPerEnabled = 10

// kept counts disabled endpoints too, which a customer could otherwise pile up without end.
func (o *Outbox) kept(r *store.Reader, org string) Allowance {
	return Allowance{Most: keptPerEnabled * int64(o.config.EndpointQuota), Used: int64(r.AllEndpoints(org))}
}

// checkKept does not bind the application, which may disable endpoints in place of deleting them.
func (o *Outbox) checkKept(ctx context.Context, tx *store.Tx, org string) error {
	if auth.From(ctx).IsCustomer() && o.kept(&tx.Reader, org).Left() == 0 {
		return wire.Problemf(wire.QuotaExceeded, "this organization has too many disabled endpoints; delete one").
			Because(wire.KeptEndpointsFull)
	}
	return nil
}

func (o *Outbox) checkBacklog(tx *store.Tx, org string, adding int) error {
	if adding == 0 || tx.Backlog(org)+adding <= o.config.MaxBacklog {
		return nil
	}
	problem := wire.Problemf(wire.QuotaExceeded,
		"this organization has %s waiting, and POSTERN_MAX_BACKLOG allows %d; "+
			"let them drain, or disable the endpoint that holds them up",
		wire.Plural(tx.Backlog(org), "delivery"), o.config.MaxBacklog).Because(wire.BacklogFull)
	problem.Retryable = true
	return problem
}

// checkUsage bounds an organization's share of the disk, which its backlog does not: an event
// stays until retention ends, whether it was delivered or went nowhere.
func (o *Outbox) checkUsage(tx *store.Tx, event *store.Event, alsoAdding store.Usage) error {
	most := o.config.MaxUsage.All
	if most == 0 || tx.Usage(event.Org).Plus(alsoAdding).Plus(event.Weight).All <= most {
		return nil
	}
	return wire.Problemf(wire.QuotaExceeded, "this organization's stored events have reached the %s that "+
		"POSTERN_MAX_STORED allows; erase events, or wait until POSTERN_RETENTION removes some",
		humanize.IBytes(uint64(most))) //nolint:gosec // A quota is positive.
}

// evictUnmatched comes before an organization gets more events that match no endpoint. To refuse
// those would also refuse the wanted events of their batch, so the oldest go.
func (o *Outbox) evictUnmatched(tx *store.Tx, org string, adding int64) {
	most := o.config.MaxUsage.Unmatched
	if most == 0 || adding == 0 {
		return
	}
	// After the limit was lowered, each write takes only a part of the excess.
	excess := min(tx.Usage(org).Unmatched+adding-most, 2*adding)
	if excess > 0 && tx.DeleteOldestUnmatched(org, excess) {
		o.unmatchedWarning.Do(func() {
			o.config.Logger.Warn("POSTERN_MAX_UNMATCHED is full, so the oldest events that matched no endpoint "+
				"are deleted, and cannot be recovered", "org", org)
		})
	}
}
