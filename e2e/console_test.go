package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/signer"
)

const (
	consoleOnce     = `name="once" value="([^"]+)"`
	consoleSecret   = `id="secret" value="(whsec_[^"]+)"`
	consoleContinue = `id="continue" href="([^"]+)"`
)

func TestConsoleShowsASecretOnce(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	v := consoleVisit(t, s.URL)

	form := []string{
		"once", v.get("/ui/endpoints/new").find(consoleOnce), "name", " Shop ", "org", " acme\r\n", "url",
		" " + shop.URL("/hidden-path") + "\n", "event_types", "order,  invoice.paid,", "retry_schedule", "1M 5m",
	}
	created := v.follow(v.post("/ui/endpoints/new", form...)).want(http.StatusCreated)
	first, endpoint := created.find(consoleSecret), created.find(consoleContinue)
	v.get(endpoint).want(http.StatusOK, "order, invoice.paid", "1m, 5m").lacks("whsec_")
	v.get("/ui/endpoints").want(http.StatusOK, "Shop").lacks("whsec_") // A reload.
	v.follow(v.post("/ui/endpoints/new", form...)).want(http.StatusCreated, first)
	if list := h.Decode[wire.List[wire.Endpoint]](s.Get("/v1/endpoints?org=acme")); len(list.Items) != 1 ||
		list.Items[0].Name != "Shop" {
		t.Fatalf("got %+v", list)
	}

	form = []string{"once", v.get(endpoint + "/rotate-secret").find(consoleOnce), "overlap", "0s"}
	rotated := v.follow(v.post(endpoint+"/rotate-secret", form...)).want(http.StatusOK)
	second := rotated.find(consoleSecret)

	// The repeat reaches a process that has never seen the form.
	s.Stop()
	elsewhere := fmt.Sprint(s.Stdout(), s.Stderr(), created.header, rotated.header)
	v.url = w.Serve().URL
	v.header.Set("Origin", v.url)
	v.follow(v.post(endpoint+"/rotate-secret", form...)).want(http.StatusOK, second)

	v.post(endpoint+"/test").want(http.StatusOK, "The test event was delivered")
	got := shop.Requests()[0]
	for secret, valid := range map[string]bool{first: false, second: true} {
		verifier, err := signer.New(signer.Standard, "", secret)
		h.Must(t, err)
		if _, err := verifier.Verify(got.Header, got.Body, time.Now()); (err == nil) != valid {
			t.Errorf("got %v, want valid = %v", err, valid)
		}
	}
	if strings.Contains(elsewhere, "whsec_") || strings.Contains(elsewhere, "hidden-path") {
		t.Errorf("a secret or a path is in a log or a header:\n%s", elsewhere)
	}
}

func TestConsoleActionsAreAudited(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	v := consoleVisit(t, s.URL)

	v.post("/ui/endpoints/new", "name", "Kept", "org", "acme", "url", "https://10.0.0.1/", "profile", "sent").
		want(http.StatusForbidden, "ip_literal", `value="Kept"`, `value="sent" selected`, `name="url" aria-invalid`)
	consoleAudited(s, audit.Record{Route: "POST /ui/endpoints/new", Code: policy.IPLiteral, Org: "acme"})
	endpoint := v.post("/ui/endpoints/new", "name", "Shop", "org", "acme", "url", shop.URL("/")).find(consoleContinue)
	id := strings.TrimPrefix(endpoint, "/ui/endpoints/")

	v.post(endpoint+"/verify").want(http.StatusBadGateway, "challenge_failed", "has status 204", "127.0.0.1")
	v.post(endpoint+"/test").want(http.StatusOK, "delivered")
	v.post(endpoint+"/rotate-secret", "overlap", "a while").want(http.StatusBadRequest, "is not one duration",
		`value="a while"`)
	v.post(endpoint + "/rotate-secret").want(http.StatusOK)
	v.follow(v.post(endpoint+"/disable")).want(http.StatusOK, "badge disabled", "by hand")
	missed := s.Publish()
	v.follow(v.post(endpoint+"/enable", "do", "skip")).want(http.StatusOK, "badge active")
	v.post(endpoint+"/recover", "since", "yesterday").want(http.StatusBadRequest, "since: must be")
	v.follow(v.post(endpoint+"/recover")).want(http.StatusOK, "Missed events queued: 1.", missed.ID)

	delivery := v.get(endpoint).find(`href="/ui/deliveries/([^"]+)"`)
	for attempts := 1; attempts <= 3; attempts++ {
		s.AwaitDelivery(delivery, wire.Delivered, attempts)
		v.follow(v.post("/ui/deliveries/" + delivery + "/redeliver")).want(http.StatusOK)
	}
	v.post("/ui/deliveries/"+delivery+"/redeliver").want(http.StatusTooManyRequests, "redelivery_limit", "Attempt 3")

	for _, action := range []string{
		"new", "{id}/test", "{id}/rotate-secret", "{id}/disable", "{id}/enable", "{id}/recover",
	} {
		consoleAudited(s, audit.Record{Route: "POST /ui/endpoints/" + action, Code: audit.OK, Org: "acme", Object: id})
	}
	consoleAudited(s, audit.Record{
		Route: "POST /ui/endpoints/{id}/verify", Code: wire.ChallengeFailed, Org: "acme", Object: id,
	})
	consoleAudited(s, audit.Record{
		Route: "POST /ui/deliveries/{id}/redeliver", Code: audit.OK, Org: "acme", Object: delivery,
	})
}

func TestConsoleKeepsTextAsText(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "answer"+consoleMarkup, http.StatusTeapot)
	}})
	s := w.Serve()
	v := consoleVisit(t, s.URL)
	marked := func(field string) string { return fmt.Sprintf("%q:%q", field, field+consoleMarkup) }
	target := shop.URL("/url" + consoleMarkup)
	endpoint := "/ui/endpoints/" + s.CreateEndpoint(target, marked("name"), marked("org"), marked("account"),
		`"retry_schedule":[]`).ID
	delivery := s.Publish(marked("org"), `"data":"<u>planted</u>"`).Deliveries[0].ID
	s.AwaitDelivery(delivery, wire.Failed, 1)
	s.Send("https://10.0.0.1/", marked("org"), marked("account")).Want(http.StatusForbidden)

	org, account, name := "org"+consoleMarkup, "account"+consoleMarkup, "name"+consoleMarkup
	for path, texts := range map[string][]string{
		"/ui": {org}, "/ui/deliveries": {org, account}, "/ui/refusals": {org, account},
		"/ui/endpoints": {name, target, org}, endpoint: {name, target, org}, endpoint + "/disable": {name, target},
		"/ui/deliveries/" + delivery:                      {"answer" + consoleMarkup, `"data":"<u>planted</u>"`},
		"/ui/endpoints?org=" + url.QueryEscape(org):       {name},
		"/ui/deliveries?event_id=" + url.QueryEscape(org): {org},
	} {
		v.get(path).want(http.StatusOK, texts...)
	}
	v.post(endpoint+"/test").want(http.StatusBadGateway, "answer"+consoleMarkup)
	v.post("/ui/refusals", "url", target).want(http.StatusOK, target, "allowed")
	v.post("/ui/endpoints/new", "name", name).want(http.StatusBadRequest, name)
}

func TestConsoleFiltersAndPages(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, down := w.Receiver("shop", lab.ReceiverConfig{}),
		w.Receiver("down", lab.ReceiverConfig{Handler: lab.Status(http.StatusBadGateway)})
	s := w.Serve(h.NoBuckets...)
	v := consoleVisit(t, s.URL)
	own, other := s.CreateEndpoint(shop.URL("/")), s.CreateEndpoint(down.URL("/"), `"org":"other"`,
		`"retry_schedule":[]`)
	failed := s.Publish(`"org":"other"`, `"id":"theirs"`).Deliveries[0].ID
	for n := range 51 {
		s.Publish(fmt.Sprintf(`"id":"order-%02d"`, n))
	}
	s.AwaitEmptyBacklog()
	s.Send("https://10.0.0.1/", `"org":"other"`).Want(http.StatusForbidden)

	newest := v.get("/ui/deliveries?org=acme").
		want(http.StatusOK, "order-50", "order-01", `href="/ui/endpoints?org=acme"`)
	newest.lacks("order-00")
	older := v.get(newest.find(`rel="next" href="([^"]+)"`)).want(http.StatusOK, "order-00")
	older.lacks("order-01")
	older.lacks("theirs")
	for _, query := range []string{
		"status=+FAILED&within=1h&account=", "event_id=theirs%0D%0A",
		"endpoint_id=" + strings.ToUpper(other.ID), "org=other", "event_id=+" + strings.ToUpper(failed),
	} {
		v.get("/ui/deliveries?"+query).want(http.StatusOK, failed).lacks("order-")
	}
	both := v.get("/ui/deliveries?status=failed&within=2h&org=other&cursor=7fffffffffffffff").want(http.StatusOK,
		`value="2h" selected`, `type="hidden" name="org" value="other"`,
		`href="/ui/deliveries?status=failed&within=2h">Show all`)
	if scope := both.find(`(?s)class="scope"(.*?)</form>`); !strings.Contains(scope, `name="status" value="failed"`) ||
		strings.Contains(scope, "cursor") {
		t.Errorf("the form for the organization is %s", scope)
	}
	v.get("/ui/deliveries?org=acme&event_id="+failed).want(http.StatusOK, "No delivery matches")
	v.get("/ui/deliveries?event_id=none").want(http.StatusOK, "No delivery matches")
	v.get("/ui/endpoints?org=acme").want(http.StatusOK, own.ID).lacks(other.ID)
	v.get("/ui/refusals?org=other").want(http.StatusOK, "ip_literal")
	v.get("/ui/refusals?org=acme").want(http.StatusOK).lacks("ip_literal")
	v.get("/ui/deliveries/" + failed + "?org=acme").want(http.StatusNotFound)
	v.post("/ui/endpoints/" + other.ID + "/disable?org=acme").want(http.StatusNotFound)
	v.get("/ui").want(http.StatusOK, "Delivered 51. Failed 1. Refused 1. Put off 0.", "96.2%")
}

func TestConsoleShowsBacklogAndSlots(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	stuck := w.Receiver("stuck", lab.ReceiverConfig{Handler: lab.Hang})
	s := w.Serve("POSTERN_TIMEOUT=60s")
	v := consoleVisit(t, s.URL)
	v.get("/ui").want(http.StatusOK, `id="backlog">0<`, "0 of 3", "All slots are free")
	s.Post("/v1/deliveries", h.Draft(stuck.URL("/"))).Want(http.StatusAccepted)
	h.Eventually(t, "the attempt is on the wire", func() bool { return stuck.Counts().Active == 1 })
	v.get("/ui").want(http.StatusOK, `id="backlog">1<`, "1 of 3", "<b>"+stuck.Host+"</b>", "1 slot, taken")
}

func TestConsoleWithoutDatabase(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	w.DNS.Set("private."+lab.Domain, h.Loopback(2))
	s := w.Serve("POSTERN_DATABASE_URL=off")
	v := consoleVisit(t, s.URL)
	s.Send(shop.URL("/")).Want(http.StatusOK)
	s.Send("https://private." + lab.Domain).Want(http.StatusForbidden)

	v.get("/ui").want(http.StatusOK, "Delivered 1. Failed 0. Refused 1.", "there is no database")
	v.get("/ui/refusals").want(http.StatusOK, "address_denied", "builtin:127.0.0.0/8")
	if verdict := v.post("/ui/refusals", "url", " HTTPS://Private."+lab.Domain+"\n").
		find(`(?s)id="verdict"(.*?)</dl>`); !strings.Contains(verdict, "address_denied") ||
		!strings.Contains(verdict, "→ 127.0.0.2") {
		t.Errorf("got %s", verdict)
	}
	for _, path := range []string{
		"/ui/deliveries", "/ui/deliveries/x", "/ui/endpoints", "/ui/endpoints/new", "/ui/endpoints/x/disable",
	} {
		v.get(path).want(http.StatusOK, "POSTERN_DATABASE_URL")
	}
	v.post("/ui/endpoints/new").want(http.StatusNotFound, "POSTERN_DATABASE_URL")
}

func TestConsoleOfTheDemo(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	demo := w.Spawn([]string{"TMPDIR=" + w.Dir}, "demo", "--keep")
	v := consoleVisit(t, demo.Await(`for operators: +(\S+)/ui\n`))
	for path, texts := range map[string][]string{
		"/ui/endpoints": {
			"badge pending", "badge active", "badge disabled", "acme", "meadow", "harbor",
		},
		"/ui/refusals":                    {"address_denied", "ip_literal", "rate_limited"},
		"/ui/deliveries?status=delivered": {"badge delivered"},
		"/ui/deliveries?org=meadow":       {"refund.issued", "bad_status"},
		"/ui/deliveries?status=failed":    {"badge failed"},
	} {
		for _, text := range texts {
			h.Eventually(t, path+" shows "+text, func() bool { return v.get(path).has(text) })
		}
	}
	const newest = `href="/ui/deliveries/([^"]+)"`
	before := v.get("/ui").find(newest)
	h.Eventually(t, "another delivery is made", func() bool { return v.get("/ui").find(newest) != before })

	endpoint := v.post("/ui/endpoints/new", "name", "Mine", "org", "me", "account", "me", "verify", "on", "url",
		demo.Await(`(\S+) +accepts everything`)).
		find(consoleContinue)
	v.get(endpoint).want(http.StatusOK, "badge pending")
	v.follow(v.post(endpoint+"/verify")).want(http.StatusOK, "badge active")

	// The printed address leads into the portal as often as it is opened.
	for range 2 {
		customer := consoleVisit(t, "")
		link := customer.get(demo.Await(`for your customers: (\S+)\n`)).want(http.StatusSeeOther).header.Get("Location")
		customer.url, link, _ = strings.Cut(link, "/enter")
		customer.follow(customer.get("/enter"+link)).want(http.StatusOK, "Billing sync", "Team chat").lacks("Warehouse")
		customer.get("/endpoints/new").want(http.StatusOK, "An invoice was paid in full.")
	}
	demo.Stop()
}

func TestConsoleGivesARepeatTheResultOfAFormStillUnderWay(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	gate := make(chan struct{})
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-gate:
		case <-r.Context().Done():
		}
	}})
	s := w.Serve("POSTERN_TIMEOUT=60s")
	v := consoleVisit(t, s.URL)
	endpoint := "/ui/endpoints/" + s.CreateEndpoint(shop.URL("/")).ID
	once := v.get(endpoint).find(consoleOnce)

	ctx, drop := context.WithCancel(t.Context())
	first, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+endpoint+"/test",
		strings.NewReader("once="+once))
	h.Must(t, err)
	first.Header = http.Header{"Origin": {s.URL}, "Content-Type": {"application/x-www-form-urlencoded"}}
	go s.Client.Do(first) //nolint:errcheck // It is dropped before any answer.
	h.Eventually(t, "the test is on the wire", func() bool { return shop.Counts().Active == 1 })
	drop()
	time.AfterFunc(300*time.Millisecond, func() { close(gate) })
	v.follow(v.post(endpoint+"/test", "once", once)).want(http.StatusOK, "The test event was delivered")
	if got := shop.Counts().Requests; got != 1 {
		t.Errorf("the receiver got %d requests", got)
	}
}
