package e2e_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func (v *consoleVisitor) await(path, text string) consolePage {
	v.t.Helper()
	var page consolePage
	h.Eventually(v.t, path+" shows "+text, func() bool {
		page = v.get(path)
		return page.has(text)
	})
	return page
}

func TestConsoleSaysWhatIsDownAndSpendsNothingOnIt(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	var isUp atomic.Bool
	authority := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if isUp.Load() {
			_, _ = io.WriteString(w, `{"allow":true}`)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer authority.Close()
	s := w.Serve("POSTERN_AUTHZ_URL=" + authority.URL)
	v := consoleVisit(t, s.URL)
	s.CreateEndpoint(shop.URL("/"))

	id := s.Publish().Deliveries[0].ID
	delivery := "/ui/deliveries/" + id
	s.Publish()
	v.await("/ui", "The authority does not answer").
		want(http.StatusOK, "Deliveries waiting: 2.", "it answered 502").lacks("0 waiting")
	var asked consolePage
	for range 4 { // One more than a day allows.
		asked = v.post(delivery+"/redeliver", "seen", "0")
		v.follow(asked).want(http.StatusOK, "no redelivery was spent", "POSTERN_AUTHZ_URL did not decide", "refreshes")
	}
	isUp.Store(true)
	v.await(asked.header.Get("Location"), "Attempt 1").lacks("refreshes")
	s.AwaitEmptyBacklog()
	v.await("/ui", "none overdue").lacks("does not answer")
	v.follow(v.post(delivery+"/redeliver", "seen", "0")).want(http.StatusOK, "has been made since").lacks("refreshes")
	for attempts := 2; attempts <= 4; attempts++ {
		s.Post("/v1/deliveries/"+id+"/redeliver", "").Want(http.StatusAccepted)
		s.AwaitDelivery(id, wire.Delivered, attempts)
	}

	w.DNS.Intercept(lab.ServerFailure)
	delivery = "/ui/deliveries/" + s.Publish().Deliveries[0].ID
	v.await("/ui", "The name server does not answer").want(http.StatusOK, "Deliveries waiting: 1.")
	v.get(delivery).want(http.StatusOK, "DNS is unavailable")
}

func TestConsoleSaysWhyADeliveryWaitsOrWasCancelled(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve serveFunc) {
		down := w.Receiver("down", lab.ReceiverConfig{Handler: lab.Status(http.StatusBadGateway)})
		s := serve("POSTERN_POLICY_FILE=" + w.WriteFile("policy.yaml", "accounts: {slow: {rate: 1/h, burst: 1}}\n"))
		v := consoleVisit(t, s.URL)
		waiting := func(org string, fields ...string) (endpoint, delivery string) {
			org = fmt.Sprintf(`"org":%q`, org)
			e := s.CreateEndpoint(down.URL("/"), append(fields, org, `"retry_schedule":["1h"]`)...)
			delivery = s.Publish(org, `"ordering_key":"order-7"`).Deliveries[0].ID
			s.AwaitDelivery(delivery, wire.Retrying, 1)
			return "/endpoints/" + e.ID, delivery
		}
		wantReason := func(id, reason, text string) {
			t.Helper()
			if got := s.Delivery(id).Reason; got != reason {
				t.Errorf("got the reason %q, want %q", got, reason)
			}
			v.get("/ui/deliveries/"+id).want(http.StatusOK, text)
		}

		endpoint, first := waiting("acme")
		v.get("/ui/deliveries/"+first).want(http.StatusOK, "order-7").lacks(`id="reason"`)
		v.follow(v.post("/ui/deliveries/"+first+"/redeliver", "seen", "1")).want(http.StatusOK).lacks("was spent")
		s.AwaitDelivery(first, wire.Retrying, 2)
		second := s.Publish(`"ordering_key":"order-7"`).Deliveries[0].ID
		wantReason(second, "order", first+`">an earlier delivery`)
		s.Post("/v1"+endpoint+"/disable", "").Want(http.StatusOK)
		s.Post("/v1"+endpoint+"/enable", "").Want(http.StatusOK)
		wantReason(second, "endpoint_disabled", "because its endpoint was disabled")

		endpoint, first = waiting("leaving")
		s.Try(http.MethodDelete, "/v1"+endpoint, "").Want(http.StatusNoContent)
		wantReason(first, "endpoint_deleted", "because its endpoint was deleted")

		endpoint, _ = waiting("moving", `"account":"mover"`)
		w.DNS.Intercept(lab.ServerFailure) // It keeps the next one from going before the change.
		first = s.Publish(`"org":"moving"`).Deliveries[0].ID
		s.Try(http.MethodPatch, "/v1"+endpoint, `{"verify":true}`).Want(http.StatusOK)
		v.await("/ui/deliveries/"+first, "passed the challenge")
		w.DNS.Intercept(nil)

		endpoint, first = waiting("banned")
		s.Post("/v1/revocations", `{"org":"banned"}`).Want(http.StatusCreated)
		wantReason(first, "revoked", "because sending was revoked")
		v.get("/ui"+endpoint).want(http.StatusOK, "Sending is revoked").lacks("badge active")
		v.get("/ui/endpoints?org=banned").want(http.StatusOK, ">revoked<").lacks("badge active")
		v.get("/ui/endpoints?org=acme").want(http.StatusOK, "badge active").lacks(">revoked<")

		waiting("paced", `"rate":"1/h"`)
		wantReason(s.Publish(`"org":"paced"`).Deliveries[0].ID, "pace", "It waits for its turn")

		waiting("thrifty", `"account":"slow"`)
		v.await("/ui/deliveries/"+s.Publish(`"org":"thrifty"`).Deliveries[0].ID, "the account's bucket is empty")
	})
}

func TestConsoleShowsAnAttemptReadably(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "https://new.postern-lab/hidden-path", http.StatusPermanentRedirect)
		case "/packed":
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			_, _ = io.WriteString(packer, "plain words "+strings.Repeat("x", 1<<20))
			_ = packer.Close()
		default:
			_, _ = io.WriteString(w, "\x00\x01garbage\xff")
		}
	}})
	s := w.Serve()
	v := consoleVisit(t, s.URL)
	for path, texts := range map[string][]string{
		"moved": {"https://new.postern-lab/hidden-path"}, "packed": {"plain words", "The answer was cut"},
		"binary": {"Binary data"},
	} {
		org := fmt.Sprintf(`"org":%q`, path)
		e := s.CreateEndpoint(shop.URL("/"+path), org, `"name":"Till 3"`)
		stored := v.await("/ui/deliveries/"+s.Publish(org).Deliveries[0].ID, "Attempt 1")
		for _, page := range []consolePage{stored, v.post("/ui/endpoints/" + e.ID + "/test")} {
			page.want(page.status, texts...).lacks("garbage")
			page.want(page.status,
				fmt.Sprintf(`Till 3</bdi>, at <span class="mono">%s:%d<`, shop.Host, shop.Addr.Port()))
		}
	}
	s.Stop()
	if strings.Contains(s.Stdout()+s.Stderr(), "hidden-path") {
		t.Error("a Location is in a log")
	}
	h.Must(t, filepath.WalkDir(w.Dir, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte("hidden-path")) {
			t.Errorf("a Location is in %s", path)
		}
		return err
	}))
}

func TestConsoleSaysWhatARecoverySkipped(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	v := consoleVisit(t, s.URL)
	s.Publish(`"id":"older"`)
	id := s.CreateEndpoint(shop.URL("/"), `"verify":true`, `"account":"ann"`, `"filter":"data.n > 0"`).ID
	endpoint := "/v1/endpoints/" + id
	s.Publish()
	s.Try(http.MethodPatch, endpoint, `{"verify":false}`).Want(http.StatusOK)
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
	revocation := h.Decode[wire.Revocation](s.Post("/v1/revocations", `{"account":"ann"}`))
	s.Publish()
	s.Publish()
	s.Try(http.MethodDelete, "/v1/revocations/"+revocation.ID, "").Want(http.StatusNoContent)
	s.Post(endpoint+"/disable", "").Want(http.StatusOK)
	s.Publish(`"data":{"n":0}`)
	s.Publish(`"id":"missed"`)
	s.Post(endpoint+"/enable", "").Want(http.StatusOK)

	form := "/ui/endpoints/" + id + "/recover"
	v.get(form).want(http.StatusOK, `value="" selected>Since the trouble began`, "to send: <b>1</b>")
	v.follow(v.post(form, "period", "168h")).want(http.StatusOK, "Missed events queued: 1.", "still waiting: 1.",
		"challenge then: 1.", "revoked then: 2.", "filter: 1.", ">missed<").lacks(">older<")
	v.follow(v.post(form, "unwanted", "on", "since", time.Now().UTC().AddDate(0, 0, -3).Format("2006-01-02T15:04"))).
		want(http.StatusOK, "Missed events queued: 1.", "still waiting: 2.", ">older<")
}

func TestConsoleShowsAnEndpointWhole(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve("POSTERN_POLICY_FILE=" + w.WriteFile("policy.yaml", fmt.Sprintf(
		"callers: {ops: {token_sha256: [%s], can: [admin]}, "+
			"billing: {token_sha256: [%s], can: [publish], orgs: [acme]}}\n",
		h.TokenHash(consoleToken), h.TokenHash("billing-"+consoleToken)))).As(consoleToken)
	v := consoleVisit(t, s.URL)
	v.post("/ui/sign-in", "token", consoleToken).want(http.StatusSeeOther)
	certificate, key := h.PEM(t, h.ClientCertificate(t, w.CA, "till.postern-lab"))
	e := s.CreateEndpoint(shop.URL("/"), `"filter":"data.amount > 100"`, `"transform":"{'text': data.note}"`,
		`"rate":"1/h"`,
		fmt.Sprintf(`"oauth2":{"token_url":%q,"client_id":"till","client_secret":"hidden","scopes":["hooks"]}`,
			shop.URL("/token")), fmt.Sprintf(`"tls":{"ca":%q,"client_cert":%q,"client_key":%q}`, w.CA.PEM(), certificate, key))
	endpoint := "/ui/endpoints/" + e.ID
	s.Publish()
	v.await(endpoint, "The filter failed on an event").want(http.StatusOK, "data.amount > 100", "{'text': data.note}",
		shop.URL("/token"), "Scopes: hooks", "<dd>1/h<", e.TLS.CASHA256, e.TLS.ClientCertSHA256, "Valid until",
		"the caller <bdi>ops<").lacks(">hidden<")

	delivery := s.As("billing-" + consoleToken).Publish(`"data":{"amount":101}`).Deliveries[0].ID
	v.await("/ui/deliveries/"+delivery, "transform_failed").want(http.StatusOK, "<dd>billing<", "It cannot be shown")

	v.get(endpoint).lacks("Old secret")
	rotated := v.post(endpoint+"/rotate-secret", "overlap", "2h")
	ends := h.Decode[wire.Endpoint](s.Get("/v1/endpoints/" + e.ID)).OldSecretEndsAt
	if ends == nil || time.Until(*ends) < time.Hour {
		t.Fatalf("the old secret ends at %v", ends)
	}
	for _, page := range []consolePage{rotated, v.get(endpoint)} {
		page.want(http.StatusOK, "too until "+ends.UTC().Format(time.DateTime))
	}
	v.post(endpoint+"/rotate-secret", "overlap", "0s").want(http.StatusOK).lacks("too until")
	v.get(endpoint).lacks("too until")
}

func TestConsoleListsEachRealRefusalOnce(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve("POSTERN_TOKEN=" + consoleToken)
	v := consoleVisit(t, s.URL)
	v.get("/favicon.ico").want(http.StatusUnauthorized)
	v.post("/ui/sign-in", "token", "wrong").want(http.StatusUnauthorized)
	v.post("/ui/sign-in", "token", consoleToken).want(http.StatusSeeOther)
	v.post("/ui/refusals", "url", "https://10.0.0.1/").want(http.StatusOK, "Nothing has been refused")

	s.Send(shop.URL("/")).Want(http.StatusUnauthorized)
	s = s.As(consoleToken)
	e := s.CreateEndpoint(shop.URL("/"))
	w.DNS.Set(shop.Host, h.Loopback(2))
	v.post("/ui/endpoints/" + e.ID + "/test").want(http.StatusForbidden)
	const others = 20
	for range 2 {
		for n := range others {
			s.Post("/v1/endpoints", h.NewEndpoint(fmt.Sprintf("https://h%d.internal/", n))).Want(http.StatusForbidden)
		}
	}
	page := v.get("/ui/refusals").want(http.StatusOK, "unauthorized")
	page.lacks("<small></small>")
	for text, want := range map[string]int{
		`class="cause"`: others + 2, ">address_denied<": 1, `class="whole">2<`: others, "No attempt;": others,
	} {
		if got := strings.Count(page.body, text); got != want {
			t.Errorf("got %s %d times, want %d", text, got, want)
		}
	}
}
