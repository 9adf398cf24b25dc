package console

import (
	"time"

	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

type refusalsPage struct {
	Started  time.Time
	Refusals []refusal
	Verdict  *wire.Verdict
}

func (v *visit) refusals() error { return v.showRefusals(nil) }

func (v *visit) showRefusals(verdict *wire.Verdict) error {
	return v.Show("refusals", "Refusals", refusalsPage{
		Started: v.started, Refusals: v.Activity.latestRefusals(v.Org()), Verdict: verdict,
	})
}

// check takes a POST, which keeps the URL out of the browser's history and of logs.
func (v *visit) check() error {
	tenant := policy.Tenant{Org: v.Form.Get("org"), Account: v.Form.Get("account")}
	verdict, err := v.Pipeline.Explain(v.Context(), egress.Question{
		URL: v.Form.Get("url"), Tenant: tenant, Caller: v.Form.Get("caller"), Method: v.Form.Get("method"),
	})
	v.Fail(err)
	return v.showRefusals(verdict)
}
