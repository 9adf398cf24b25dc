package review_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/audit/review"
	"github.com/postern/postern/internal/egress"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

func TestTheReportIsBoundedAndStillAddsUp(t *testing.T) {
	const tenants = 100_010
	var text strings.Builder
	for n := range tenants {
		fmt.Fprintf(&text,
			`{"v":1,"seq":1,"kind":"send","org":"%d","code":"busy","prev":"%064d","hash":"%064[1]d"}`+"\n", n, 0)
	}
	summary, err := review.Summarize(audit.Input{Paths: []string{"-"}, Stdin: strings.NewReader(text.String())})
	h.Must(t, err)
	if first := summary.Refusals[0]; len(summary.Refusals) != 100_001 || first.Rule != review.Other ||
		first.Count != 10 {
		t.Errorf("%d rows, the first being %+v", len(summary.Refusals), first)
	}
}

func TestReplayJudgesEachAnswerOfAHostApart(t *testing.T) {
	var text strings.Builder
	log, err := audit.Open(audit.Config{Path: "-", Stdout: &text})
	h.Must(t, err)
	for _, answer := range [][2]string{
		{"a.postern-lab", "203.0.113.1"}, {"a.postern-lab", "203.0.113.2"}, {"b.postern-lab", "203.0.113.1"},
	} {
		log.Write(audit.Record{
			Kind: "send", Org: "acme", Scheme: "https", Host: "shop.postern-lab", Port: 443, Code: proxy.BadStatus,
			CNAMEs: answer[:1], Addresses: []netip.Addr{netip.MustParseAddr(answer[1])},
		})
	}
	h.Must(t, log.Close())
	rules, err := policy.New(policy.Rules{
		OwnDomains: []string{"b.postern-lab"}, AllowCIDRs: []netip.Prefix{netip.MustParsePrefix("203.0.113.1/32")},
	})
	h.Must(t, err)
	var got string
	_, err = review.Replay(audit.Input{Paths: []string{"-"}, Stdin: strings.NewReader(text.String())},
		judgeBy(rules), func(change *review.Change) error {
			got += fmt.Sprintf("%d %s; ", change.Line, change.Code)
			return nil
		})
	if err != nil || got != "2 address_denied; 3 own_domain; " {
		t.Errorf("got %s, %v", got, err)
	}
}

func judgeBy(rules *policy.Policy) review.Rules {
	return func(past egress.Past) proxy.Attempt {
		return proxy.Judge(rules, past.URL, policy.Tenant{Org: past.Sender.Org}, past.Answer)
	}
}
