package e2e_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/audit/review"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const (
	policyFileSetting = "POSTERN_POLICY_FILE=policy.yaml"
	goodReloads       = `postern_policy_reloads_total{result="ok"}`
	failedReloads     = `postern_policy_reloads_total{result="failed"}`
)

func TestAChangedPolicyHoldsOnAWarmConnection(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{HTTP2: true})
	w.WriteFile("policy.yaml", "{}")
	s := w.Serve(policyFileSetting)
	s.Send(shop.URL("/")).Want(200)

	// In place, as some editors save. The text is longer, so the file need never be empty.
	file, err := os.OpenFile(filepath.Join(w.Dir, "policy.yaml"), os.O_WRONLY, 0)
	h.Must(t, err)
	_, err = file.WriteString("deny_hosts: ['*." + lab.Domain + "']")
	h.Must(t, err)
	h.Must(t, file.Close())
	awaitMetric(s, goodReloads, 1)
	s.Send(shop.URL("/")).WantProblem(403, policy.HostDenied)
	printed := w.Run([]string{policyFileSetting}, "", "policy").Stdout

	w.ReplaceFile("policy.yaml", "# oops\ndeny_host: []")
	s.Await(`policy not reloaded; the old one stays.*policy.yaml:2: unknown key`)
	s.Send(shop.URL("/")).WantProblem(403, policy.HostDenied)
	h.Must(t, os.Remove(filepath.Join(w.Dir, "policy.yaml")))
	awaitMetric(s, failedReloads, 2)
	s.Send(shop.URL("/")).WantProblem(403, policy.HostDenied)

	w.ReplaceFile("policy.yaml", "orgs: {acme: {rate: 1/h, burst: 1}}")
	awaitMetric(s, goodReloads, 2)
	s.Send(shop.URL("/")).Want(200)
	s.Send(shop.URL("/")).WantProblem(429, proxy.RateLimited)
	s.Send(shop.URL("/"), `"org":"other"`).Want(200)
	if counts := shop.Counts(); counts.Connections != 1 || counts.Requests != 3 {
		t.Errorf("counts: %+v", counts)
	}

	s.Stop()
	loads, sends := auditLinesOf(s, audit.KindPolicy), auditLinesOf(s, "send")
	if len(loads) != 5 || loads[2].Code != audit.PolicyInvalid || loads[2].PolicyDigest != loads[1].PolicyDigest ||
		sends[0].PolicyDigest != loads[0].PolicyDigest || sends[1].PolicyDigest != loads[1].PolicyDigest ||
		!strings.Contains(printed, loads[1].PolicyDigest) || strings.Contains(printed, loads[0].PolicyDigest) {
		t.Errorf("the log:\n%s", s.Stdout())
	}
}

func TestAConfigMapSwapIsSeen(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	in := func(name string) string { return filepath.Join(w.Dir, name) }
	w.WriteFile("..one/policy.yaml", "{}")
	w.WriteFile("..two/policy.yaml", "own_domains: "+shop.Host)
	h.Must(t, os.Symlink("..one", in("..data")))
	h.Must(t, os.Symlink("..data/policy.yaml", in("policy.yaml")))
	s := w.Serve(policyFileSetting)
	s.Send(shop.URL("/")).Want(200)

	h.Must(t, os.Symlink("..two", in("..data_tmp")))
	h.Must(t, os.Rename(in("..data_tmp"), in("..data")))
	h.Must(t, os.RemoveAll(in("..one")))
	awaitMetric(s, goodReloads, 1)
	s.Send(shop.URL("/")).WantProblem(403, policy.OwnDomain)
}

func TestAReloadUnderLoadDropsNoRequest(t *testing.T) {
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Forgetful: true})
	w.WriteFile("policy.yaml", "{}")
	s := w.Serve(slices.Concat(h.NoBuckets, []string{policyFileSetting, "POSTERN_SLOT_WAIT=50s"})...)

	var sent atomic.Int64
	var enough atomic.Bool
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(func() {
			for !enough.Load() && sent.Add(1) < 100_000 {
				if reply := s.Send(shop.URL("/")); reply.Status != 200 {
					t.Errorf("got %+v", reply)
					return
				}
			}
		})
	}
	const reloads = 20
	for n := range reloads {
		reload(w, s, fmt.Sprintf("deny_hosts: other%d.%s", n, lab.Domain))
		before := sent.Load()
		h.Eventually(t, "more is sent", func() bool { return sent.Load() > before+16 })
	}
	enough.Store(true)
	senders.Wait()
	s.Stop()

	lines, digests := auditLinesOf(s, "send"), map[string]bool{}
	for _, line := range lines {
		digests[line.PolicyDigest] = true
	}
	if want := int(sent.Load()); shop.Counts().Requests != want || len(lines) != want || len(digests) < reloads {
		t.Errorf("%d sent, %d received, %d lines under %d policies", want, shop.Counts().
			Requests, len(lines), len(digests))
	}
	if result := w.Run(nil, s.Stdout(), "audit", "verify", "-"); result.Status != 0 {
		t.Errorf("verify: %+v", result)
	}
}

func TestCheckOverHTTPNamesTheRule(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	w.DNS.Alias("front."+lab.Domain, shop.Host)
	w.WriteFile("policy.yaml",
		"allow_hosts: '*'\naccounts: {ann: {deny_hosts: "+shop.Host+"}}\norgs: {acme: {allow_hosts: a.example.org}}")
	s := w.Serve(policyFileSetting)
	for fields, want := range map[string]string{
		``:                                "true allow_cidrs:127.0.0.1/32",
		`,"account":" ann"`:               "false accounts.ann.deny_hosts:" + shop.Host,
		`,"account":"ann","offline":true`: "true allow_hosts:*",
		`,"org":"acme"`:                   "false orgs.acme.allow_hosts",
	} {
		verdict := h.Decode[wire.Verdict](s.Post("/v1/check", `{"url":"https://front.`+lab.Domain+`/"`+fields+`}`).
			Want(200))
		if got := fmt.Sprint(verdict.Allowed, " ", verdict.Rule); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
	s.Post("/v1/check", `{}`).WantProblem(400, proxy.InvalidRequest)
	w.DNS.Intercept(lab.ServerFailure)
	s.Post("/v1/check", `{"url":"https://front.`+lab.Domain+`/"}`).WantProblem(503, proxy.Unavailable)
	if shop.Counts().Connections != 0 {
		t.Error("a check connected")
	}
}

func TestReplayPredictsWhatTheNewPolicyDoes(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	for n := range byte(2) {
		w.Receiver(fmt.Sprint("at", n+2),
			lab.ReceiverConfig{Listen: netip.AddrPortFrom(h.Loopback(n+2), shop.Addr.Port())})
	}
	w.DNS.Set("*."+lab.Domain, shop.Public)
	w.DNS.Set("gone." + lab.Domain)
	w.DNS.Alias("masked."+lab.Domain, "edge.rival."+lab.Domain)
	urls := []string{
		"http://" + shop.Host, "https://" + shop.Host + ":1", "https://a:b@" + shop.Host, "https://[::1]/", "nonsense",
	}
	for _, host := range strings.Fields("shop at2 at3 gone masked a.rival pardoned both mine") {
		urls = append(urls, fmt.Sprintf("https://%s.%s:%d/", host, lab.Domain, shop.Addr.Port()))
	}
	w.WriteFile("policy.yaml", "allow_cidrs: 127.0.0.2\ndeny_hosts: [pardoned.postern-lab, both.postern-lab]")
	const next = "allow_cidrs: 127.0.0.3\nown_domains: [mine.postern-lab, " +
		"both.postern-lab]\ndeny_hosts: '*.rival.postern-lab'\n" +
		"orgs: {narrow: {allow_hosts: 'at*.postern-lab'}}\naccounts: {ann: {deny_hosts: shop.postern-lab}}"
	s := w.Serve(policyFileSetting)
	sendAll := func() (codes []proxy.Code) {
		for _, url := range urls {
			for _, tenant := range []string{`"org":"acme"`, `"org":"narrow"`, `"account":"ann"`} {
				codes = append(codes, h.Decode[wire.Sent](s.Send(url, tenant, fmt.Sprintf(`"id":"%d"`, len(codes)))).
					Code)
			}
		}
		return codes
	}
	before := sendAll()
	h.Eventually(t, "all is logged", func() bool { return len(auditLinesOf(s, "send")) == len(before) })
	result := w.Run(nil, s.Stdout(), "audit", "replay", "--json", "--policy", w.WriteFile("new.yaml", next), "-")
	predicted, outcomes := map[string]review.Change{}, map[string]int{}
	for _, change := range h.Lines[review.Change](t, result.Stdout) {
		predicted[change.EventID] = change
		outcomes[change.Now]++
	}
	// Unknown is pardoned.postern-lab, for the two tenants that may now try it.
	if result.Status != 1 || outcomes[review.Unknown] != 2 || outcomes[review.Allowed] != 3 ||
		outcomes[review.Refused] < 15 {
		t.Fatalf("%v: %+v", outcomes, result)
	}

	reload(w, s, next)
	for n, got := range sendAll() {
		change := predicted[fmt.Sprint(n)]
		want := map[string]proxy.Code{
			"": before[n], review.Refused: change.Code, review.Allowed: proxy.Delivered,
			review.Unknown: proxy.Delivered,
		}[change.Now]
		if got != want || change.Now != "" && (got == before[n] || change.Was != before[n]) {
			t.Errorf("%s went from %s to %s; predicted: %+v", urls[n/3], before[n], got, change)
		}
	}
}
