package e2e_test

import (
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

const oddSecret = "k3+Qz/lab0=="

func TestTokenServersAsTheyAre(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	var down atomic.Bool
	// The query says how the server wants the secret, and what it answers then.
	login := w.Receiver("login", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		query := r.URL.Query()
		_, secret, _ := r.BasicAuth()
		way, otherwise, _ := strings.Cut(query.Get("way"), "-or-")
		switch way {
		case "encoded":
			secret, _ = url.QueryUnescape(secret)
		case "form":
			secret = r.PostFormValue("client_secret")
		}
		if status, err := strconv.Atoi(otherwise); err == nil && secret == "" {
			w.WriteHeader(status)
			return
		}
		answer := query.Get("answer")
		if secret != oddSecret || r.PostFormValue("resource") != "https://shop" {
			answer = `{"error":"invalid_client"}`
		}
		if strings.HasPrefix(answer, `{"error"`) {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, answer)
	}})
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer T" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}})
	s := w.Serve(h.NoBuckets...)
	e := s.CreateEndpoint(shop.URL("/"), `"retry_schedule":[]`)
	const brief = `{"access_token":"T","expires_in":-1}`
	for _, c := range []struct {
		way, answer, failure string
		// requests is how many the token server gets for two deliveries.
		requests int
	}{
		{"raw", brief, "", 3}, {"encoded", brief, "", 2}, {"form", brief, "", 4}, {"form-or-404", brief, "", 4},
		{"form-or-500", brief, "", 4}, {"form-or-503", brief, "answered 503", 2}, {"form-or-415", brief, "as a form", 2},
		{"encoded", `{"access_token":"T","expires_in":3599.0,"token_type":"BearerToken"}`, "", 1},
		{"encoded", "\uFEFF" + `{"access_token":"Bearer T\n","expires_in":"3599","scope":["a"]}`, "", 1},
		{"encoded", `{"accessToken":"T","expiresIn":1e30,"token_type":null}`, "", 1},
		{"encoded", "access_token=T&token_type=bearer\n", "", 1},
		{"encoded", `{"access_token":"T","token_type":"DPoP"}`, "DPoP", 2},
		{"encoded", `{"error":"unauthorized_client","error_codes":[700016]}`, "400 unauthorized_client AADSTS700016", 6},
		{"form", `{"error":"invalid_scope"}`, "invalid_scope; check oauth2.scopes", 6},
		{"encoded", `<html>Sign in</html>`, "without an access_token", 6},
	} {
		before := len(login.Requests())
		query := url.Values{"way": {c.way}, "answer": {c.answer}}
		s.ChangeEndpoint(e.ID, oauth2Of(login.URL("/?"+query.Encode()), h.Text("client_secret", oddSecret),
			`"resource":" https://shop"`)).Want(http.StatusOK)
		status := map[bool]wire.Status{true: wire.Delivered, false: wire.Failed}[c.failure == ""]
		for range 2 {
			if got := s.AwaitDelivery(s.Publish().Deliveries[0].ID, status, 1).Attempts[0]; !strings.Contains(got.Detail, c.failure) {
				t.Errorf("%s: %s", c.answer, got.Detail)
			}
		}
		if got := len(login.Requests()) - before; got != c.requests {
			t.Errorf("%s %s: %d requests, want %d", c.way, c.answer, got, c.requests)
		}
	}

	query := url.Values{"way": {"encoded"}, "answer": {brief}}
	s.ChangeEndpoint(e.ID, oauth2Of(login.URL("/?"+query.Encode()), h.Text("client_secret", oddSecret),
		`"resource":"https://shop"`)).Want(http.StatusOK)
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
	down.Store(true)
	before := len(login.Requests())
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Failed, 1)
	if got := len(login.Requests()) - before; got != 1 {
		t.Errorf("in an outage, %d requests, want only the way that has worked", got)
	}
}

func TestATightRateLimitDoesNotKeepTheSecretFromItsLastWay(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	login := w.Receiver("login", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("client_secret") != oddSecret {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, `{"access_token":"T"}`)
	}})
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve("POSTERN_ORG_RATE=4/s", "POSTERN_ORG_BURST=1")
	s.CreateEndpoint(shop.URL("/"), `"retry_schedule":[]`, oauth2Of(login.URL("/"), h.Text("client_secret", oddSecret)))
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
	if got := len(login.Requests()); got != 3 {
		t.Errorf("%d requests for the token, want one for each way", got)
	}
}

func TestATokenThatRanOutIsReplaced(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		var issued, ranOut atomic.Int64
		login := w.Receiver("login", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"access_token":"%d"}`, issued.Add(1))
		}})
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == fmt.Sprint("Bearer ", ranOut.Load()) {
				w.WriteHeader(http.StatusForbidden)
			}
		}})
		r := start()
		client := oauth2Of(login.URL("/"))
		e := r.at(0).CreateEndpoint(shop.URL("/"), `"retry_schedule":[]`, client)
		for n, step := range []func(){
			func() {},
			func() { ranOut.Store(1) },
			func() { r.at(1).Post("/v1/endpoints/"+e.ID+"/enable", "").Want(http.StatusOK) },
			func() { r.at(1).ChangeEndpoint(e.ID, client).Want(http.StatusOK) },
		} {
			step()
			deliverEach(r, 2)
			if got := issued.Load(); got != int64(n+1) {
				t.Errorf("%d tokens after step %d", got, n)
			}
		}
	})
}

func TestWhatAnEndpointIsGivenServesOrIsRefused(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	stale, err := w.CA.IssueWith(func(leaf *x509.Certificate) { leaf.NotAfter = time.Now().Add(-time.Hour) })
	h.Must(t, err)
	certificate, key := h.PEM(t, *stale)
	expired := `"tls":{` + h.Text("client_cert", certificate) + "," + h.Text("client_key", key) + "}"
	const short = `"secret":"whsec_YQ=="`
	path := "/v1/endpoints/" + s.CreateEndpoint(shop.URL("/"), short, `"imported":true`).ID
	s.Try(http.MethodPatch, path, `{"name":"it keeps its secret"}`).Want(http.StatusOK)
	for _, c := range []struct{ method, path, body, want string }{
		{http.MethodPost, "/v1/endpoints", h.NewEndpoint(shop.URL("/"), expired), "tls.client_cert: expired on"},
		{http.MethodPatch, path, "{" + expired + "}", "tls.client_cert: expired on"},
		{http.MethodPost, "/v1/endpoints", h.NewEndpoint(shop.URL("/"), short), "secret: is too short"},
		{http.MethodPost, "/v1/endpoints", h.NewEndpoint(shop.URL("/"), `"scheme":"github"`, `"secret":"a"`), "secret: is too short"},
		{http.MethodPost, path + "/rotate-secret", "{" + short + "}", "secret: is too short"},
	} {
		if got := s.Try(c.method, c.path, c.body); got.Status != http.StatusBadRequest || !strings.Contains(got.Body, c.want) {
			t.Errorf("%d %.200s, want %s", got.Status, got.Body, c.want)
		}
	}
}
