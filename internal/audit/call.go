package audit

import (
	"cmp"
	"strings"
	"time"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// OfCall begins the line of a call that has just come in.
func OfCall(route, caller string) Record {
	return Record{Time: time.Now().UTC(), Kind: KindCall, Route: route, Caller: caller}
}

// SetTenant notes whom a call concerns, unless the names are not fit to be logged.
func (r *Record) SetTenant(org, account string) {
	org, account = strings.TrimSpace(org), strings.TrimSpace(account)
	if (proxy.Sender{Org: cmp.Or(org, account), Account: account}).Validate() == nil {
		r.Org, r.Account = org, account
	}
}

// Succeeded returns the line of a call that was answered with this status.
func (r *Record) Succeeded(status int) Record { return r.ended(OK, status) }

// Failed returns the line of a call that was answered with a problem.
func (r *Record) Failed(problem *wire.Problem) Record {
	line := r.ended(problem.Code, problem.Status)
	if check := problem.Check; check != nil {
		line.Scheme, line.Host, line.Port, line.Rule = check.Scheme, check.Host, check.Port, check.Rule
		line.CNAMEs, line.Addresses = check.CNAMEs, check.Addresses
	}
	return line
}

func (r *Record) ended(code proxy.Code, status int) Record {
	line := *r
	line.Code, line.Status, line.DurationMS = code, status, time.Since(r.Time).Milliseconds()
	return line
}
