package egress

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/internal/auth"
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
	// Caller, unless empty, is whose lists apply in place of the asker's.
	Caller string
	// Method is as in [UseOf].
	Method string
}

// UseOf returns the use that a person means by a method: a send if there is none, a tunnel for CONNECT,
// and otherwise a fetch. Its error is a problem.
func UseOf(method string) (policy.Use, error) {
	method = strings.ToUpper(strings.TrimSpace(method))
	switch {
	case method == "":
		return policy.Use{}, nil
	case method == http.MethodConnect:
		return policy.Use{Kind: policy.Tunnel}, nil
	case !httpguts.ValidHeaderFieldName(method):
		return policy.Use{}, wire.BadField("method", "must be one word: GET or another for a fetch, or CONNECT for a tunnel")
	}
	return policy.Use{Kind: policy.Fetch, Method: method}, nil
}

// Explain answers a caller's question. Its error is a problem.
func (p *Pipeline) Explain(ctx context.Context, q Question) (*wire.Verdict, error) {
	if q.URL == "" {
		return nil, wire.MissingURL()
	}
	if err := (proxy.Sender{Org: cmp.Or(q.Tenant.Org, "anyone"), Account: q.Tenant.Account}).Validate(); err != nil {
		return nil, wire.Invalid(err)
	}
	use, err := UseOf(q.Method)
	if err != nil {
		return nil, err
	}
	asker := auth.From(ctx)
	if err := asker.MayActFor(q.Tenant); err != nil {
		return nil, err
	}
	q.Caller = cmp.Or(q.Caller, asker.Name())
	if q.Caller != asker.Name() {
		if err := asker.May(auth.Admin); err != nil {
			return nil, err
		}
	}
	sender := proxy.Sender{Org: q.Tenant.Org, Account: q.Tenant.Account, Caller: q.Caller}
	var attempt proxy.Attempt
	if q.Offline {
		attempt = p.Rulebook().JudgeUse(q.URL, sender, use, resolver.Answer{})
	} else {
		attempt = p.LookUp(ctx, q.URL, sender, use)
	}
	if attempt.Deferred() {
		// Postern's own fault is no verdict on the URL.
		return nil, wire.Problemf(attempt.Code, "%s", attempt.Detail).After(attempt.RetryAfter)
	}
	return new(wire.NewVerdict(q.URL, &attempt)), nil
}
