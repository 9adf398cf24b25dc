package e2e_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

// tokenWorld is a token server, and a shop that takes its tokens until they are withdrawn.
type tokenWorld struct {
	login, shop       h.Receiver
	issued, withdrawn atomic.Int64
}

// startTokenWorld's server answers as the query of its URL says: "form" wants the secret there,
// "brief" gives tokens that expire at once, and "echo" refuses with all that it was told.
func startTokenWorld(w *h.World) *tokenWorld {
	o := &tokenWorld{}
	o.login = w.Receiver("login", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		if r.URL.RawQuery == "form" {
			id, secret = r.PostFormValue("client_id"), r.PostFormValue("client_secret")
		}
		w.Header().Set("Content-Type", "application/json")
		if id != "postern" || secret != "HIDDEN-secret" || r.PostFormValue("grant_type") != "client_credentials" ||
			r.URL.RawQuery == "echo" {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret)
			return
		}
		seconds := map[bool]int{false: 3600, true: -1}[r.URL.RawQuery == "brief"]
		_, _ = fmt.Fprintf(w, `{"access_token":"HIDDEN-%d","token_type":"bearer","expires_in":%d}`,
			o.issued.Add(1), seconds)
	}})
	o.shop = w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		var n int64
		if _, err := fmt.Sscanf(r.Header.Get("Authorization"), "Bearer HIDDEN-%d", &n); err != nil ||
			n <= o.withdrawn.Load() {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}})
	return o
}

func oauth2Of(tokenURL string, fields ...string) string {
	return `"oauth2":` + h.Object([]string{
		h.Text("token_url", tokenURL), `"client_id":"postern"`, `"client_secret":"HIDDEN-secret"`,
	}, fields...)
}

// deliverEach publishes events at all replicas in turn, and requires that each arrives at its first attempt.
func deliverEach(r *replicas, events int) {
	var ids []string
	for n := range events {
		ids = append(ids, r.at(n).Publish().Deliveries[0].ID)
	}
	for _, id := range ids {
		r.at(0).AwaitDelivery(id, wire.Delivered, 1)
	}
}

func TestDeliveriesShareATokenUntilItIsWithdrawn(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		o := startTokenWorld(w)
		r := start()
		e := r.at(0).CreateEndpoint(o.shop.URL("/"), `"retry_schedule":[]`,
			oauth2Of(o.login.URL("/token"), `"scopes":["read"," write "]`, `"audience":"shop"`))
		wantFetches := func(want int) {
			t.Helper()
			if got := len(o.login.Requests()); got != want {
				t.Fatalf("%d requests for a token, want %d", got, want)
			}
		}
		deliverEach(r, 10)
		wantFetches(1)
		const form = "audience=shop&grant_type=client_credentials&scope=read+write"
		if got := string(o.login.Requests()[0].Body); got != form {
			t.Errorf("asked with %s", got)
		}

		o.withdrawn.Store(1)
		deliverEach(r, 10)
		wantFetches(2)

		shown := r.at(0).Stdout() + r.at(0).Stderr()
		r.crash(0)
		r.at(0).Post("/v1/endpoints/"+e.ID+"/test", "").Want(http.StatusOK)
		wantFetches(2)
		o.withdrawn.Store(2)
		shown += r.at(0).Post("/v1/endpoints/"+e.ID+"/test", "").Want(http.StatusOK).Body
		wantFetches(3)

		shown += r.at(1).Get("/v1/endpoints").Body + r.at(1).Stdout() + r.at(1).Stderr() + r.at(0).Get("/ui/").Body
		if strings.Contains(shown, "HIDDEN") {
			t.Errorf("a secret or a token is shown: %s", shown)
		}
	})
}

func TestTokenServersDiffer(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	o := startTokenWorld(w)
	// With one slot, a delivery that held it while it waited for its token would wait for ever.
	s := w.Serve(append([]string{"POSTERN_CONCURRENCY=1"}, h.NoBuckets...)...)
	e := s.CreateEndpoint(o.shop.URL("/"), `"retry_schedule":[]`)
	for query, want := range map[string]int64{"form": 1, "brief": 3} {
		before := o.issued.Load()
		s.ChangeEndpoint(e.ID, oauth2Of(o.login.URL("/?"+query))).Want(http.StatusOK)
		for range 3 {
			s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
		}
		if got := o.issued.Load() - before; got != want {
			t.Errorf("%s: %d tokens, want %d", query, got, want)
		}
	}

	s.ChangeEndpoint(e.ID, oauth2Of(o.login.URL("/?echo"))).Want(http.StatusOK)
	failed := s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Failed, 1)
	if attempt := failed.Attempts[0]; attempt.Code != wire.OAuthFailed ||
		!strings.Contains(attempt.Detail, "401 invalid_client") ||
		strings.Contains(fmt.Sprint(failed, s.Stdout(), s.Stderr()), "HIDDEN") {
		t.Errorf("%+v", attempt)
	}
}

// The bucket is empty after each fetch, so that no token is sent by the try that fetched it.
func TestAReceiverThatRefusesEveryTokenSpendsAttempts(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	o := startTokenWorld(w)
	o.withdrawn.Store(1 << 20)
	s := w.Serve("POSTERN_ORG_RATE=4/s", "POSTERN_ORG_BURST=1")
	s.CreateEndpoint(o.shop.URL("/"), `"retry_schedule":["1ms"]`, oauth2Of(o.login.URL("/")))
	if d := s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Failed, 2); d.LastStatus != http.StatusUnauthorized ||
		o.issued.Load() != 2 {
		t.Errorf("%d tokens for %+v", o.issued.Load(), d)
	}
}

func TestAPrivateTokenURLIsRefusedLikeAnyTarget(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		o := startTokenWorld(w)
		private := w.Receiver("private", lab.ReceiverConfig{
			Listen: netip.AddrPortFrom(h.Loopback(2), o.login.Addr.Port()),
		})
		moved := w.Receiver("moved", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, private.URL("/"), http.StatusTemporaryRedirect)
		}})
		r := start()
		s := r.at(0)
		e := s.CreateEndpoint(o.shop.URL("/"), `"retry_schedule":[]`, `"disable_after":1`, oauth2Of(o.login.URL("/")))
		for url, code := range map[string]policy.Code{
			private.URL("/"): policy.AddressDenied, "https://" + private.Addr.String(): policy.IPLiteral,
			plainURL(o.login, "/"): policy.SchemeNotHTTPS,
		} {
			for _, reply := range []h.Reply{
				s.Post("/v1/endpoints", h.NewEndpoint(o.shop.URL("/"), oauth2Of(url))),
				s.ChangeEndpoint(e.ID, oauth2Of(url)),
			} {
				got := reply.WantProblem(http.StatusForbidden, code)
				if !strings.HasPrefix(got.Detail, "oauth2.token_url: ") {
					t.Errorf("%s: %s", url, got.Detail)
				}
			}
		}

		deliverEach(r, 2)
		w.DNS.Set(o.login.Host, private.Public)
		o.withdrawn.Store(1)
		attempt := s.AwaitDelivery(r.at(1).Publish().Deliveries[0].ID, wire.Failed, 1).Attempts[0]
		if attempt.Code != wire.OAuthFailed ||
			!strings.HasPrefix(attempt.Detail, "oauth2.token_url: address_denied: ") ||
			s.Endpoint(e.ID).Status != wire.EndpointActive {
			t.Errorf("%+v, and the endpoint is %s", attempt, s.Endpoint(e.ID).Status)
		}
		h.Eventually(t, "the refusal is on record", func() bool {
			return slices.ContainsFunc(append(auditLinesOf(s, "token"), auditLinesOf(r.at(1), "token")...),
				func(line audit.Record) bool { return line.Code == policy.AddressDenied })
		})

		s.ChangeEndpoint(e.ID, oauth2Of(moved.URL("/"))).Want(http.StatusOK)
		s.Post("/v1/endpoints/"+e.ID+"/test", "").WantProblem(http.StatusBadGateway, wire.OAuthFailed)
		if private.Counts().Connections != 0 || o.issued.Load() != 1 {
			t.Errorf("the private host had %+v, and %d tokens were issued", private.Counts(), o.issued.Load())
		}
	})
}
