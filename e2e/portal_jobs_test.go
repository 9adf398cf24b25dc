//go:build integration

package e2e_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/signer"
)

// journey is one customer who does every job that the portal offers.
type journey struct {
	*customerTab
	w    *h.World
	s    *h.Server
	shop h.Receiver
	// While it is broken the shop answers 500. client is the name in the latest certificate that it was shown.
	broken atomic.Bool
	client atomic.Pointer[string]
	secret string
}

func TestPortalJobsInChromium(t *testing.T) {
	for _, run := range []struct {
		name, database  string
		replicas        int
		proxied, framed bool
	}{
		{name: "direct", database: "SQLite", replicas: 1},
		{name: "replicas behind a proxy", database: "PostgreSQL", replicas: 2, proxied: true},
		{name: "in a frame", database: "SQLite", replicas: 1, proxied: true, framed: true},
	} {
		t.Run(run.name, func(t *testing.T) {
			f, j := startFront(t), &journey{w: h.NewWorld(t)}
			j.shop = j.w.Receiver("shop", lab.ReceiverConfig{
				Handler: j.receive, TLS: func(config *tls.Config) { config.ClientAuth = tls.RequestClientCert },
			})
			env := append(databases[run.database](t), portalOn, "POSTERN_PORTAL_NAME=Shop")
			if run.proxied {
				env = append(env, "POSTERN_PORTAL_URL="+f.hooks+"/my/webhooks")
			}
			if run.framed {
				env = append(env, "POSTERN_PORTAL_FRAME_ANCESTORS="+f.app)
			}
			var listeners []string
			for range run.replicas {
				j.s = j.w.Serve(env...)
				listeners = append(listeners, j.s.Listener("portal"))
			}
			f.replicas.Store(&listeners)
			j.s.Try(http.MethodPut, "/v1/event-types/order.paid",
				`{"description":"An order was paid.","example":{"amount":250}}`).Want(200)
			j.s.Try(http.MethodPut, "/v1/event-types/user.left",
				`{"description":"A user closed their account."}`).Want(200)
			j.customerTab = openCustomerTab(t, f, run.framed)
			j.inspects = !run.proxied

			for _, job := range []func(){
				j.addByKeyboard, j.testAndRedeliver, j.pauseAndRecover, j.rotate, j.shape, j.setAccess, j.lookUp,
				j.ignoreAnotherSitesForm, j.passTheChallengeAndDelete, j.beSignedOutByTheApplication, j.signOut,
			} {
				job()
			}
		})
	}
}

func (j *journey) receive(w http.ResponseWriter, r *http.Request) {
	if len(r.TLS.PeerCertificates) > 0 {
		j.client.Store(&r.TLS.PeerCertificates[0].Subject.CommonName)
	}
	switch {
	case r.URL.Path == "/token":
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"access_token":"granted"}`)
	case j.broken.Load():
		http.Error(w, "the ledger is locked "+consoleMarkup, http.StatusInternalServerError)
	default:
		answerChallenges(w, r)
	}
}

func (j *journey) link(fields ...string) string {
	return portalLink(j.s, append(fields, `"return_url":"`+j.front.app+`/back"`)...).String()
}

func (j *journey) latest() lab.Request {
	requests := j.shop.Requests()
	return requests[len(requests)-1]
}

func (j *journey) wantSignedWith(secrets ...string) {
	j.t.Helper()
	for _, secret := range secrets {
		key, err := signer.New(signer.Standard, "", secret)
		h.Must(j.t, err)
		_, err = key.Verify(j.latest().Header, j.latest().Body, time.Now())
		h.Must(j.t, err)
	}
}

func (j *journey) sendTest() {
	j.t.Helper()
	j.follow("#test", "Send a test event")
	j.choose("type", "order.paid")
	j.follow("#confirm", "The test event was delivered")
	j.follow("#back", "Latest deliveries")
}

func (j *journey) addByKeyboard() {
	j.arrive(j.link(), "No endpoints yet")
	j.look("empty")
	j.tabTo("#new")
	j.pressEnter("An order was paid.")
	j.tabTo("#name")
	j.keys("Billing")
	j.tabTo("#url")
	j.keys("http://shop")
	j.tabTo(`[value="order.paid"]`)
	j.keys(" ")
	j.tabTo("#confirm")
	j.pressEnter("must start with https://")
	j.look("new")
	j.paste("url", j.shop.URL("/in"))
	j.pressEnter("It will not be shown again")
	j.look("secret")
	j.secret = j.copySecret("Billing", "active", "order.paid")
	if strings.Contains(j.on("html", "e.outerHTML"), j.secret) {
		j.t.Error("the secret is shown again")
	}
	if got := j.s.Publish(`"type":"user.left"`).Deliveries; len(got) != 0 {
		j.t.Errorf("a type that was not ticked went to %v", got)
	}
}

func (j *journey) testAndRedeliver() {
	j.sendTest()
	j.wantSignedWith(j.secret)
	if !strings.Contains(string(j.latest().Body), `"data":{"amount":250}`) {
		j.t.Errorf("the test was %s", j.latest().Body)
	}
	j.broken.Store(true)
	j.follow("#test", "Send a test event")
	j.follow("#confirm", "the ledger is locked", "must answer with a status from 200 to 299")
	j.look("test")

	id := j.s.Publish().Deliveries[0].ID
	j.s.AwaitDelivery(id, wire.Retrying, 1)
	j.follow(`nav [href*="/deliveries"]`, "retrying")
	j.choose("endpoint_id", "Billing")
	j.choose("status", "Retrying")
	j.follow("#search", "order.paid")
	j.look("deliveries")
	j.lacks("bad_status")
	j.follow("td a", "Attempt 1", "the ledger is locked", "What to do")
	j.look("delivery")
	j.broken.Store(false)
	j.follow("#redeliver", "Attempt 2", "delivered")
	j.follow("#redeliver", "Attempt 3")
	j.s.AwaitDelivery(id, wire.Delivered, 3)
	j.follow(`dd a[href*="/endpoints/"]`, "Latest deliveries")
}

func (j *journey) pauseAndRecover() {
	j.follow("#pause", "Pause this endpoint?")
	j.look("pause")
	j.follow("#confirm", "The endpoint is paused")
	j.look("paused")
	missed := j.s.Publish()
	j.follow("#resume", "Missed events to send: 1.")
	j.look("resume")
	j.follow("#skip", "The endpoint is resumed", "choose Recover")
	j.follow("#recover", "Missed events to send: 1.")
	j.look("recover")
	j.choose("period", "The last hour")
	j.follow("#confirm", "Missed events to send: 1.") // The count was of another period.
	j.follow("#confirm", "Missed events queued: 1.")
	h.Eventually(j.t, "it arrives", func() bool { return j.latest().Header.Get("Webhook-Id") == missed.ID })
}

func (j *journey) rotate() {
	j.follow("#rotate", "Rotate the secret?")
	j.look("rotate")
	j.choose("overlap", "1 hour")
	j.follow("#confirm", "Secret rotated")
	next := j.copySecret("The old one signs too until")
	j.sendTest()
	if next == j.secret {
		j.t.Error("the secret is the same")
	}
	j.wantSignedWith(j.secret, next)
}

func (j *journey) shape() {
	j.follow("#shape", "Filter and transform")
	j.paste("filter", "data.amount >")
	j.follow("#preview", "Filter: ", "column", "it ends too early")
	j.lacks("EOF")
	j.paste("filter", "data.amount > 100")
	j.paste("transform", `{"text": "Paid: " + string(data.amount)}`)
	j.follow("#preview", "This sample would be sent", `{"text":"Paid: 250"}`)
	j.look("shape")
	j.paste("data", `{"amount": 5}`)
	j.follow("#preview", "would not be sent: the filter turns it down")
	j.follow("#confirm", "Your change is saved", "data.amount > 100")

	small, large := j.s.Publish(`"data":{"amount":5}`), j.s.Publish(`"data":{"amount":101}`)
	j.s.AwaitDelivery(large.Deliveries[0].ID, wire.Delivered, 1)
	if body := string(j.latest().Body); len(small.Deliveries) != 0 || body != `{"text":"Paid: 101"}` {
		j.t.Errorf("the small one went to %v, and the large one as %s", small.Deliveries, body)
	}
}

func (j *journey) setAccess() {
	certificate, key := h.PEM(j.t, h.ClientCertificate(j.t, j.w.CA, "CN=acme"))
	set := func(link, shown string, fields ...string) {
		j.follow("#"+link, "Back to the endpoint")
		for field := range slices.Chunk(fields, 2) {
			j.paste(field[0], field[1])
		}
		j.look(link)
		j.follow("#confirm", "Your change is saved", shown)
	}
	set("set-rate", "At most 50 a second", "rate", "50")
	set("set-headers", "X-Api-Key", "headers", "x-api-key: hidden-1")
	set("oauth2", "Client shop", "oauth2.token_url", j.shop.URL("/token"), "oauth2.client_id", "shop",
		"oauth2.client_secret", "hidden-2")
	set("tls", "A client certificate", "tls.client_cert", certificate,
		"tls.client_key", key)
	set("edit", "Billing, production", "name", "Billing, production")
	j.sendTest()
	j.look("endpoint")
	if got := j.latest().Header; got.Get("X-Api-Key") != "hidden-1" || got.Get("Authorization") != "Bearer granted" ||
		j.client.Load() == nil || *j.client.Load() != "acme" {
		j.t.Errorf("the receiver got %v, from %v", got, j.client.Load())
	}
	j.follow("#oauth2", "Leave it empty to keep")
	if strings.Contains(j.on("html", "e.outerHTML"), "hidden-") {
		j.t.Error("a credential is shown again")
	}
	j.follow("#remove", "Your change is saved")
	j.sendTest()
	if j.latest().Header.Get("Authorization") != "" {
		j.t.Error("the token is still sent")
	}
}

func (j *journey) lookUp() {
	j.follow("#guide", "signed in the standard scheme", "createHmac")
	j.look("receiver")
	j.follow(`nav [href*="/event-types"]`, "A user closed their account.")
	j.look("event-types")
	j.follow("dt a", `"amount": 250`)
	j.look("event-type")
	j.follow(`nav [href*="/limits"]`, "Waiting deliveries")
	j.look("limits")
	if row := j.on("tbody tr", `[...e.cells].slice(1).map(c => c.innerText)`); row != "10,9" {
		j.t.Errorf("of endpoints, the limit and what is left are %s", row)
	}
}

func (j *journey) ignoreAnotherSitesForm() {
	j.follow(".brand", "Billing, production")
	endpoint := j.on("td a", "e.href")
	j.showApp(`<form method="post" action="` + strings.Replace(endpoint, "?", "/delete?", 1) + `"><button>Win a prize</button></form>`)
	j.follow("button", "Shop")
	if list := h.Decode[wire.List[wire.Endpoint]](j.s.Get("/v1/endpoints")); len(list.Items) != 1 {
		j.t.Fatal("another site's form deleted the endpoint")
	}
}

func (j *journey) passTheChallengeAndDelete() {
	j.arrive(j.link(`"profile":"screenshare"`), "Billing, production")
	j.follow("#new", "Add an endpoint")
	j.paste("name", consoleMarkup)
	j.paste("url", j.shop.URL("/second"))
	j.follow("#confirm", "gets no events until")
	j.copySecret("unverified")
	j.broken.Store(true)
	j.follow("#verify", "has status 500", "the ledger is locked")
	j.look("unverified")
	j.follow(".brand", "unverified")
	j.look("endpoints")
	j.follow("td a", "unverified")
	j.broken.Store(false)
	j.follow("#verify", "answered the challenge", "active")
	j.follow("#delete", "Delete this endpoint?")
	j.look("delete")
	j.follow("#confirm", "The endpoint is deleted")
	if rows := j.on("tbody", "e.rows.length"); rows != "1" {
		j.t.Errorf("%s endpoints are left", rows)
	}
}

func (j *journey) beSignedOutByTheApplication() {
	j.arrive(j.link(), "Billing, production")
	j.follow(`nav [href*="/deliveries"]`, "order.paid")
	j.follow("td a", "Paid: 101")
	j.s.Try(http.MethodDelete, "/v1/portal-links?org=acme", "").Want(http.StatusNoContent)
	j.follow(`nav [href*="/limits"]`, sessionIsOver)
	j.leadsTo(func() { j.on("html", "(history.back(), true)") }, sessionIsOver)
}

func (j *journey) signOut() {
	link := j.link(`"read_only":true`)
	j.arrive(link, "Billing, production", "View only")
	j.look("read-only")
	j.follow(`nav [href*="/deliveries"]`, "order.paid")
	j.follow("td a", "Paid: 101")
	j.follow("#sign-out", sessionIsOver)
	j.leadsTo(func() { j.on("html", "(history.back(), true)") }, sessionIsOver)
	j.look("ended")
	j.arrive(link, linkIsSpent)
	j.front.page.Store(new("Back in the app"))
	j.follow("#return", "Back in the app")
	if j.on("html", "window == top") != "true" {
		j.t.Error("the application opened inside the frame")
	}
}
