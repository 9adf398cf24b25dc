package egress

import (
	"cmp"
	"context"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/resolver"
)

// Question asks whether a URL may be sent to. Offline leaves DNS out.
type Question struct {
	URL     string
	Tenant  policy.Tenant
	Offline bool
}

// Explain answers a caller's question. Its error is a problem.
func (p *Pipeline) Explain(ctx context.Context, q Question) (*wire.Verdict, error) {
	if q.URL == "" {
		return nil, wire.MissingURL()
	}
	if err := (proxy.Sender{Org: cmp.Or(q.Tenant.Org, "anyone"), Account: q.Tenant.Account}).Validate(); err != nil {
		return nil, wire.Invalid(err)
	}
	var attempt proxy.Attempt
	if q.Offline {
		attempt = proxy.Judge(p.Policy(), q.URL, q.Tenant, resolver.Answer{})
	} else if attempt = p.Check(ctx, q.URL, q.Tenant); attempt.Deferred() {
		// Postern's own fault is no verdict on the URL.
		return nil, wire.Problemf(attempt.Code, "%s", attempt.Detail).After(attempt.RetryAfter)
	}
	return new(wire.NewVerdict(q.URL, &attempt)), nil
}
