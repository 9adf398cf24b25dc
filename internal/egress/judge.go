package egress

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// Judge is [proxy.Proxy.Check] with a given DNS answer in place of a lookup.
// With no addresses it stops after the URL.
func Judge(rules *policy.Policy, url string, tenant policy.Tenant, cnames []string, addrs []netip.Addr) proxy.Attempt {
	target, verdict := rules.CheckURL(url, tenant)
	attempt := proxy.Attempt{Scheme: target.Scheme, Host: target.Host, Port: target.Port, PolicyDigest: rules.Digest()}
	if verdict.Allowed && len(addrs) > 0 {
		attempt.CNAMEs, attempt.Addresses = cnames, addrs
		verdict = verdict.And(rules.CheckAnswer(target, tenant, cnames, addrs))
	}
	attempt.Code, attempt.Rule, attempt.Detail = verdict.Code, verdict.Rule, verdict.Detail
	return attempt
}

// Question asks whether a URL may be sent to. Offline leaves DNS out.
type Question struct {
	URL     string
	Tenant  policy.Tenant
	Offline bool
}

// Explain answers a caller's question. Its error is a problem.
func (p *Pipeline) Explain(ctx context.Context, q Question) (*wire.Verdict, error) {
	if q.URL == "" {
		return nil, wire.Invalidf("url: is missing; give the receiver's https:// URL")
	}
	if err := (proxy.Sender{Org: cmp.Or(q.Tenant.Org, "anyone"), Account: q.Tenant.Account}).Validate(); err != nil {
		return nil, wire.Invalidf("%v", err)
	}
	var attempt proxy.Attempt
	if q.Offline {
		attempt = Judge(p.Policy(), q.URL, q.Tenant, nil, nil)
	} else if attempt = p.Check(ctx, q.URL, q.Tenant); attempt.Deferred() {
		// Postern's own fault is no verdict on the URL.
		return nil, wire.Problemf(attempt.Code, "%s", attempt.Detail).After(attempt.RetryAfter)
	}
	return new(wire.NewVerdict(q.URL, &attempt)), nil
}
