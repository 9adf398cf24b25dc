package e2e_test

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

func TestASuggestedPolicyRefusesNothingThatReportModePassed(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, bank := w.Receiver("shop", lab.ReceiverConfig{}), w.Receiver("bank", lab.ReceiverConfig{})
	down := w.Receiver("down", lab.ReceiverConfig{Handler: lab.Status(500)})
	reporting := "# Under review.\r\ndeny_hosts: barred.postern-lab\r\ncallers:\n" +
		callerLine("billing", "can: send, mode: report, allow_hosts: "+shop.Host) +
		callerLine("crm", "can: send, mode: report") + callerLine("open", "can: send") +
		"orgs:\n  'ac*': {mode: report, allow_hosts: other.postern-lab}\n"
	s := servePolicy(w, reporting)
	billing, crm := s.As("billing"), s.As("crm")
	billing.Send(shop.URL("/")).Want(200)
	billing.Send(bank.URL("/")).Want(200)
	billing.Send("https://barred.postern-lab/").WantProblem(403, policy.HostDenied)
	crm.Send(down.URL("/"))
	crm.Send(strings.Replace(bank.URL("/"), bank.Host, "Bank.postern-lab.", 1)).Want(200)
	s.As("open").Send(bank.URL("/")).Want(200)
	h.Eventually(t, "each send has its line", func() bool { return len(auditLinesOf(s, "send")) == 6 })
	log := w.WriteFile("log", s.Stdout())
	run := func(args ...string) h.Result { return w.Run(s.Settings(), "", append(args, log)...) }

	hasty := w.WriteFile("hasty.yaml", strings.ReplaceAll(reporting, "report", "enforce"))
	if got := run("audit", "replay", "--policy", hasty); !strings.Contains(got.Stdout, "5 would be refused") {
		t.Fatalf("the lists as they are: %+v", got)
	}
	suggested := run("policy", "suggest")
	if suggested.Status != 0 || strings.Contains(suggested.Stdout, "report") ||
		strings.Count(suggested.Stdout, "barred") != 1 || !strings.HasPrefix(suggested.Stdout, "# Under review.\n") ||
		!strings.Contains(suggested.Stderr, `"callers.crm.allow_hosts" is enforced; hosts added: 2`) {
		t.Fatalf("%+v", suggested)
	}
	if got := run("audit", "replay", "--policy", w.WriteFile("new.yaml", suggested.Stdout)); got.Status != 0 ||
		!strings.HasPrefix(got.Stdout, "of 6 attempts, 0 would be refused") {
		t.Errorf("%+v under\n%s", got, suggested.Stdout)
	}

	w.DNS.Set("inside.postern-lab", h.Loopback(9))
	billing.Send("https://inside.postern-lab/").WantProblem(403, policy.AddressDenied)
	h.Eventually(t, "it has its line", func() bool { return len(auditLinesOf(s, "send")) == 7 })
	got := w.Run(s.Settings(), s.Stdout(), "audit", "replay", "--policy", w.WriteFile("new.yaml", suggested.Stdout), "-")
	if !strings.Contains(got.Stdout, "\n0 newly refused; 1 refused before too") {
		t.Errorf("with a host that its address kept out: %+v", got)
	}

	reload(w, s, suggested.Stdout)
	billing.Send(bank.URL("/")).Want(200)
	billing.Send(down.URL("/")).WantProblem(403, policy.HostNotAllowed)
	crm.Send(shop.URL("/")).WantProblem(403, policy.HostNotAllowed)
	s.As("open").Send(shop.URL("/")).Want(200)

	const lists = "callers:\n  billing:\n    allow_hosts:\n      - bank.postern-lab\n      - shop.postern-lab\n  crm:\n"
	if got := w.Run(nil, "", "policy", "suggest", log); got.Status != 0 || !strings.HasPrefix(got.Stdout, lists) {
		t.Errorf("with no policy file: %+v", got)
	}
}

func TestSuggestLeavesOutNamesThatNeverResolved(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	late := strings.Replace(shop.URL("/"), "shop", "late", 1)
	s := servePolicy(w, "mode: report\n")
	s.Send(shop.URL("/")).Want(200)
	s.Send("https://Shpo.postern-lab./").WantProblem(502, proxy.DNSNotFound)
	s.Send(late).WantProblem(502, proxy.DNSNotFound)
	w.DNS.Set("late.postern-lab", h.Loopback(1))
	s.Send(late).Want(200)
	s.Stop()

	got := w.Run(s.Settings(), s.Stdout(), "policy", "suggest", "-")
	if got.Status != 0 || got.Stdout != "allow_hosts:\n  - late.postern-lab\n  - shop.postern-lab\n" ||
		!strings.Contains(got.Stderr, "left out shpo.postern-lab, which never resolved") ||
		strings.Count(got.Stderr, "left out") != 1 {
		t.Errorf("%+v", got)
	}
}
