package e2e_test

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func TestEachKindOfLineNamesItsCaller(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, pair := w.Receiver("shop", lab.ReceiverConfig{}), auditKeygen(w)
		w.WriteFile("app-1", h.Secret)
		text := "deny_hosts: barred.postern-lab\ncallers:\n" + callerLine("guest", "can: read") + callerLine("app",
			"can: [send, publish, manage, read, tunnel], keys: app-1, accounts: Zo*, "+
				"mode: report, allow_hosts: other.postern-lab")
		s := serve(proxyOn, connectOn, "POSTERN_KEYS_DIR="+w.Dir, "POSTERN_AUDIT_SIGNING_KEY="+pair.PrivateKey,
			"POSTERN_POLICY_FILE="+w.WriteFile("policy.yaml", text))
		app := s.As("app")

		app.Send(shop.URL("/"), `"secret"`, `"key":"app-1"`, `"account":"Zoë <&>"`).Want(200)
		app.Send("https://barred.postern-lab/").Want(403)
		viaProxy(w, s, url.UserPassword("", "app")).Post(plainURL(shop, "/"), "{}").Want(204)
		tunnel := openTunnel(t, s, strings.TrimPrefix(shop.URL(""), "https://"), "acme", "app", 200)
		_, err := io.WriteString(tunnel, "GET / HTTP/1.0\r\n\r\n")
		h.Must(t, err)
		awaitTunnelEnd(s, "acme", "bad_hello")
		endpoint := "/v1/endpoints/" + app.CreateEndpoint(shop.URL("/")).ID
		app.Try("PATCH", endpoint, `{"name":"new","timeout_seconds":9}`).Want(200)
		app.Post(endpoint+"/test", "").Want(200)
		app.AwaitDelivery(app.Publish().Deliveries[0].ID, wire.Delivered, 1)
		app.Post("/v1/endpoints/"+app.CreateEndpoint(shop.URL("/unproven"), `"verify":true`).ID+"/verify", "")
		s.As("guest").Send(shop.URL("/")).Want(403)
		viaProxy(w, s, url.UserPassword("", "guest")).Post(plainURL(shop, "/"), "{}").Want(403)
		s.As("nobody").Send(shop.URL("/")).Want(401)
		s.Stop()

		describe := func(lines []audit.Record) (kinds []string) {
			for _, line := range lines {
				kinds = append(kinds, strings.TrimSpace(
					fmt.Sprintln(line.Kind, line.Code, line.CallerName, line.WouldRefuse)))
			}
			return slices.Compact(slices.Sorted(slices.Values(kinds)))
		}
		if got, want := describe(s.Audit()), []string{
			"call challenge_failed app", "call forbidden guest", "call ok app", "call unauthorized",
			"challenge delivered app host_not_allowed", "checkpoint ok", "delivery delivered app host_not_allowed",
			"policy ok", "proxy delivered app host_not_allowed", "send delivered app host_not_allowed",
			"send host_denied app", "test delivered app host_not_allowed", "tunnel connected app host_not_allowed",
			"tunnel_end bad_hello app host_not_allowed",
		}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		listed := w.Run(nil, s.Stdout(), "audit", "report", "--list", "--json", "--caller", " guest ", "-")
		if lines := h.Lines[audit.Record](t, listed.Stdout); len(lines) != 2 ||
			!slices.Equal(describe(lines), []string{"call forbidden guest"}) {
			t.Errorf("the lines of one caller: %+v", listed)
		}
	})
}
