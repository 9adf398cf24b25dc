package egress

import (
	"cmp"
	"fmt"

	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
	"github.com/postern/postern/resolver"
)

// Limits returns a sender's buckets.
func (b *Rulebook) Limits(org, account string) ratelimit.Limits {
	orgLimit, _ := b.orgLimits.Find(org)
	accountLimit, _ := b.accountLimits.Find(account)
	return ratelimit.Limits{Org: cmp.Or(orgLimit, b.Rates.Org), Account: cmp.Or(accountLimit, b.Rates.Account)}
}

// Judge is [proxy.Judge] under the lists of the sender's caller, which must cover its organization.
func (b *Rulebook) Judge(url string, sender proxy.Sender, answer resolver.Answer) proxy.Attempt {
	tenant := policy.Tenant{Org: sender.Org, Account: sender.Account}
	attempt := proxy.Judge(b.Policy.For(sender.Caller), url, tenant, answer)
	// The account may be an endpoint's, which whoever published need not have.
	err := b.Callers.Named(sender.Caller).MayActFor(policy.Tenant{Org: sender.Org})
	if err != nil && attempt.Code == "" {
		attempt.Code, attempt.Rule, attempt.Detail, attempt.WouldRefuse = policy.Forbidden, "callers", err.Error(), ""
	}
	return attempt
}

// StillPermits is for what a caller has stored, and asks whether they may now act for the
// tenant and sign with the key. Its error is for a [proxy.Confirm].
func (p *Pipeline) StillPermits(caller string, tenant policy.Tenant, key string) error {
	c := p.Rulebook().Callers.Named(caller)
	if err := cmp.Or(c.MayActFor(tenant), c.MaySignWith(key)); err != nil {
		return fmt.Errorf("%w: %w", proxy.ErrForbidden, err)
	}
	return nil
}
