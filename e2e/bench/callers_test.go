//go:build linux

package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
)

// BenchmarkCallers compares sends with no callers to sends from each of 1,000 in turn. The
// differences are small, so its rounds are short and many.
func BenchmarkCallers(b *testing.B) {
	const callers = 1000
	r := newRig(b)
	issuer := r.world.StartIssuer()
	key := issuer.NewKey("only")
	issuer.Publish(key)
	var tokens, jwts []string
	var policy strings.Builder
	policy.WriteString("callers:\n")
	for n := range callers {
		name := fmt.Sprint("app-", n)
		tokens, jwts = append(tokens, fmt.Sprintf("pst_%052d", n)), append(jwts, issuer.Sign(key, issuer.Claims(name)))
		fmt.Fprintf(&policy, "  %s: {token_sha256: %q, jwt_subjects: %[1]s, can: send, orgs: acme, accounts: ann, "+
			"allow_hosts: '*.%[3]s'}\n", name, h.TokenHash(tokens[n]), lab.Domain)
	}
	open, guarded := r.serve(), r.serve("POSTERN_POLICY_FILE="+r.world.WriteFile("callers.yaml", policy.String()),
		"POSTERN_JWT_ISSUER="+issuer.Name(), "POSTERN_JWT_KEYS="+r.world.WriteFile("keys.json", string(issuer.Keys())))
	sending := func(name string, s *h.Server, credentials []string) *contender {
		l := load{url: s.URL + "/v1/send", body: always(r.draft()), time: time.Second / 2}
		if credentials != nil {
			l.token = func(n int) string { return credentials[n%callers] }
		}
		return r.posting(name, l)
	}
	none, token, jwt := sending("none", open, nil), sending("token", guarded, tokens), sending("jwt", guarded, jwts)
	// A JWT is long, and costs the load and net/http something even where nobody reads it.
	unread := sending("unread", open, jwts)
	compete(shortRounds, none, token, unread, jwt)
	b.ReportMetric(jwt.over(unread), "jwt:unread")
	b.ReportMetric(median(none.rates), "none/s")
	b.ReportMetric(token.over(none), "token:none")
	b.ReportMetric(jwt.over(none), "jwt:none")
}
