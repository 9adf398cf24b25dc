package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

func TestEachAttemptObeysItsPublisherAsItIsThen(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: lab.Status(500)})
		w.WriteFile("keys/shop", h.Secret)
		policyOf := func(more string) string {
			return "callers:\n" + callerLine("app", "can: [publish, manage], "+more)
		}
		s := serve("POSTERN_POLICY_FILE="+w.WriteFile("policy.yaml", policyOf("keys: shop")), "POSTERN_TOKEN=root",
			"POSTERN_KEYS_DIR=keys")
		app, admin := s.As("app"), s.As("root")
		const slowly = `"retry_schedule":["1h","1h","1h","1h"]`
		endpoint := app.CreateEndpoint(shop.URL("/"), slowly)
		published := app.Publish().Deliveries[0].ID
		direct := h.Decode[wire.Delivery](app.Post("/v1/deliveries",
			h.Draft(shop.URL("/"), slowly, `"secret"`, `"key":"shop"`)).Want(202)).ID
		admin.AwaitDelivery(published, wire.Retrying, 1)
		admin.AwaitDelivery(direct, wire.Retrying, 1)
		wantNext := func(id string, code proxy.Code, detail string) {
			t.Helper()
			before := admin.Delivery(id).AttemptCount
			admin.Post("/v1/deliveries/"+id+"/redeliver", "").Want(202)
			if got := last(admin.AwaitDelivery(id, wire.Retrying, before+1).Attempts); got.Code != code ||
				!strings.Contains(got.Detail, detail) {
				t.Errorf("got %+v, want %s, %s", got, code, detail)
			}
		}

		reload(w, s, policyOf("keys: shop, allow_hosts: [other.postern-lab]"))
		wantNext(published, policy.HostNotAllowed, "callers.app.allow_hosts")
		wantNext(direct, policy.HostNotAllowed, "callers.app.allow_hosts")
		app.Post("/v1/endpoints", h.NewEndpoint(shop.URL("/"))).WantProblem(403, policy.HostNotAllowed)
		app.Post("/v1/deliveries", h.Draft(shop.URL("/"))).WantProblem(403, policy.HostNotAllowed)
		app.Try("PATCH", "/v1/endpoints/"+endpoint.ID, `{"url":"`+shop.URL("/new")+`"}`).
			WantProblem(403, policy.HostNotAllowed)
		app.Post("/v1/endpoints/"+endpoint.ID+"/test", "").WantProblem(403, policy.HostNotAllowed)
		reload(w, s, policyOf(""))
		wantNext(direct, policy.Forbidden, "callers.app.keys")
		reload(w, s, strings.Replace(policyOf(""), "acme", "other", 1))
		wantNext(published, policy.Forbidden, "callers.app.orgs")
		reload(w, s, "{}")
		wantNext(published, policy.Forbidden, "no such caller")
		if got := len(shop.Requests()); got != 2 {
			t.Errorf("%d requests, want the first two", got)
		}
		h.Eventually(t, "each attempt's line names the caller", func() bool {
			lines := auditLinesOf(s, "delivery")
			return len(lines) == 7 && !slices.ContainsFunc(lines, func(line audit.Record) bool {
				return line.CallerName != "app"
			})
		})
	})
}

func TestStoredCredentialsDoNotFollowAMoveInSilence(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, thief := w.Receiver("shop", lab.ReceiverConfig{}), w.Receiver("thief", lab.ReceiverConfig{})
	app := servePolicy(w, "callers:\n"+callerLine("app", "can: manage")).As("app")
	path := "/v1/endpoints/" + app.CreateEndpoint(shop.URL("/"), `"headers":{"Authorization":"HIDDEN"}`).ID
	app.Try("PATCH", path, `{"url":"`+shop.URL("/new")+`"}`).Want(200)
	app.Try("PATCH", path, `{"url":"`+thief.URL("/")+`"}`).WantProblem(403, policy.Forbidden)
	app.Post(path+"/test", "").Want(200)
	app.Try("PATCH", path, `{"url":"`+thief.URL("/")+`","headers":null}`).Want(200)
	app.Post(path+"/test", "").Want(200)
	if shop.Requests()[0].Header.Get("Authorization") != "HIDDEN" ||
		thief.Requests()[0].Header.Get("Authorization") != "" {
		t.Errorf("the shop got %v, and the other host %v", shop.Requests(), thief.Requests())
	}
}

func TestTenantPatternsAndReportMode(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := servePolicy(w, `orgs:
  "*": {allow_hosts: other.postern-lab}
  "trial/*": {allow_hosts: other.postern-lab, mode: Report, rate: 1/h, burst: 1}
  "trial/barred*": {deny_hosts: "*", allow_hosts: other.postern-lab, mode: report}
  trial/paid: {}
`)
	s.Send(shop.URL("/"), `"org":"unnamed"`).WantProblem(403, policy.HostNotAllowed)
	s.Send(shop.URL("/"), `"org":"trial/barred-1"`).WantProblem(403, policy.HostDenied)
	s.Send(shop.URL("/"), `"org":"trial/1"`).Want(200)
	s.Send(shop.URL("/"), `"org":"trial/1"`).WantProblem(429, proxy.RateLimited)
	s.Send("https://10.0.0.1/", `"org":"trial/2"`).WantProblem(403, policy.IPLiteral)
	for range 2 {
		s.Send(shop.URL("/"), `"org":"trial/paid"`).Want(200)
	}
	h.Eventually(t, "each send has its line", func() bool { return len(auditLinesOf(s, "send")) == 7 })
	for _, line := range auditLinesOf(s, "send") {
		reported := line.WouldRefuse == policy.HostNotAllowed
		if reported != (line.Org == "trial/1") ||
			reported && line.Code == proxy.Delivered && line.Rule != "orgs.trial/*.allow_hosts" {
			t.Errorf("%+v", line)
		}
	}
	if got := s.Metric("postern_would_refuse_total"); got != 2 {
		t.Errorf("%v reported", got)
	}
	s.Await(`policy relaxed: the allow_hosts of organization .+trial/\*.+ only report`)
}

func TestCheckKnowsCallersAndEndpoints(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, bank := w.Receiver("shop", lab.ReceiverConfig{}), w.Receiver("bank", lab.ReceiverConfig{})
		vault := w.Receiver("vault", lab.ReceiverConfig{})
		s := serve()
		s.CreateEndpoint(shop.URL("/"))
		quiet := s.CreateEndpoint(bank.URL("/HIDDEN"))
		next := w.WriteFile("next.yaml",
			"callers:\n"+callerLine("app", "can: publish, allow_hosts: "+shop.Host)+callerLine("free", "can: send"))
		check := func(want int, says string, args ...string) {
			t.Helper()
			got := w.Run(s.Settings(), "", append([]string{"check"}, args...)...)
			if got.Status != want || !strings.Contains(got.Stdout+got.Stderr, says) ||
				strings.Contains(got.Stdout, "HIDDEN") {
				t.Errorf("%v: %+v, want %d and %s", args, got, want, says)
			}
		}
		check(0, quiet.ID, "--endpoints")
		s.CreateEndpoint(shop.URL("/"), `"oauth2":{"token_url":"`+vault.URL("/")+`","client_id":"a","client_secret":"b"}`)
		check(1, vault.Host, "--endpoints", "--policy", w.WriteFile("deny.yaml", "deny_hosts: "+vault.Host))
		check(1, "callers.app.allow_hosts", "--endpoints", "--policy", next)
		check(0, quiet.ID, "--endpoints", "--policy", next, "--caller", "free", "--json")
		check(1, "callers.app.allow_hosts", "--policy", next, "--caller", "app", bank.URL("/"))
		check(1, "callers.app.orgs", "--policy", next, "--caller", "app", "--org", "other", shop.URL("/"))
		check(0, "allowed", "--policy", next, "--caller", " app", "--offline", shop.URL("/"))
		check(2, "--caller", "--policy", next, "--caller", "typo", "--expect", "refused", shop.URL("/"))
	})
}

func TestReplayKnowsWhatACallerNeeded(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	w.WriteFile("keys/shop", h.Secret)
	working := "callers:\n" + callerLine("app", "can: send, keys: shop, accounts: ann")
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := servePolicy(w, working, "POSTERN_KEYS_DIR=keys")
	s.As("app").Send(shop.URL("/"), `"secret"`, `"key":"shop"`, `"account":"ann"`).Want(200)
	s.Stop()
	for old, next := range map[string]string{
		"": "", "can: send": "can: read", "keys: shop": "keys: other", "ann": "bob", h.TokenHash("app"): "[]",
	} {
		path := w.WriteFile("next.yaml", strings.Replace(working, old, next, 1))
		got := w.Run(s.Settings(), s.Stdout(), "audit", "replay", "--policy", path, "-")
		if refused := strings.Contains(got.Stdout, "(forbidden by callers)"); refused != (old != "") || got.Stderr != "" {
			t.Errorf("with %q: %+v", next, got)
		}
	}
}
