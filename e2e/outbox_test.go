package e2e_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

func TestARetryAfterARestartSendsTheSameBytes(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve serveFunc) {
		var healthy atomic.Bool
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
			if !healthy.Load() {
				w.Header().Set("Connection", "close")
				http.Error(w, "later\x00", http.StatusServiceUnavailable)
			}
		}})
		w.WriteFile("keys/shop", h.Secret+"\n")
		s := serve("POSTERN_KEYS_DIR=keys")
		body := h.Draft(shop.URL("/in"), `"payload":`+awkwardPayload, `"id":"evt_1"`, `"secret"`, `"key":"shop"`,
			`"headers":{"X-Key":"theirs"}`)
		id := h.Decode[wire.Delivery](s.Post("/v1/deliveries", body).Want(202)).ID
		if d := s.AwaitDelivery(id, wire.Retrying, 1); d.LastCode != proxy.BadStatus || d.LastStatus != 503 ||
			d.NextAttemptAt == nil {
			t.Errorf("%+v", d)
		}
		s.Stop()

		healthy.Store(true)
		s = serve("POSTERN_KEYS_DIR=keys")
		s.Post("/v1/deliveries/"+id+"/redeliver", "").Want(202)
		s.AwaitDelivery(id, wire.Delivered, 2)
		got := last(shop.Requests())
		verifyStandard(t, h.Secret, got)
		if string(got.Body) != awkwardPayload || got.Header.Get("Content-Length") != fmt.Sprint(len(awkwardPayload)) ||
			got.Header.Get("webhook-id") != "evt_1" || got.Header.Get("X-Key") != "theirs" ||
			s.Get("/v1/deliveries/"+id+"/payload").Body != awkwardPayload {
			t.Errorf("got %v %s", got.Header, got.Body)
		}

		if repeat := h.Decode[wire.Delivery](s.Post("/v1/deliveries", body).Want(202)); repeat.ID != id {
			t.Errorf("a repeat made %s", repeat.ID)
		}
		s.Post("/v1/deliveries", strings.Replace(body, "1.0", "1", 1)).WantProblem(409, wire.IDConflict)
		elsewhere := h.Decode[wire.Delivery](s.Post("/v1/deliveries", strings.Replace(body, "/in", "/other", 1)).
			Want(202))
		s.AwaitDelivery(elsewhere.ID, wire.Delivered, 1)
		if shop.Counts().Requests != 3 {
			t.Errorf("%d requests", shop.Counts().Requests)
		}
		s.Post("/v1/deliveries", h.Draft("https://10.0.0.1/")).WantProblem(403, policy.IPLiteral)
	})
}

func TestSimultaneousCallsKeepQuotasAndIDs(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve serveFunc) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := serve()
		inOneOrg := atOnce(func(int) h.Reply { return s.Post("/v1/endpoints", h.NewEndpoint(shop.URL("/"))) })
		byOneAccount := atOnce(func(n int) h.Reply {
			return s.Post("/v1/endpoints",
				h.NewEndpoint(shop.URL("/"), `"account":"ann"`, fmt.Sprintf(`"org":"org%d"`, n)))
		})
		endpoints := itemsOf[wire.Endpoint](s, "/v1/endpoints?org=acme")
		if got := fmt.Sprint(inOneOrg, byOneAccount,
			len(endpoints)); got != "map[201:10 409:20] map[201:10 409:20] 10" {
			t.Fatal(got)
		}

		statuses := atOnce(func(int) h.Reply { return s.Post("/v1/events", h.NewEvent(`"id":"once"`)) })
		s.AwaitEmptyBacklog()
		if statuses[202] != 30 || shop.Counts().
			Requests != 10 || len(itemsOf[wire.DeliveryRow](s, "/v1/deliveries")) != 10 {
			t.Errorf("%v, and %d requests", statuses, shop.Counts().Requests)
		}
		s.Post("/v1/events", h.NewEvent(`"id":"once"`, `"data":2`)).WantProblem(409, wire.IDConflict)
		s.Publish(`"id":"once"`, `"data":2`, `"org":"another"`)

		s.Post("/v1/endpoints", h.NewEndpoint(shop.URL("/"), `"id":"`+endpoints[0].ID+`"`)).
			WantProblem(409, wire.IDConflict)
		at := "/v1/endpoints/" + endpoints[0].ID
		s.Post(at+"/disable", "").Want(200)
		s.CreateEndpoint(shop.URL("/"))
		s.Post(at+"/enable", "").WantProblem(409, wire.QuotaExceeded)
	})
}

func TestNoIDCrossesOrganizations(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve serveFunc) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := serve()
		ids := map[string]string{"endpoints": s.CreateEndpoint(shop.URL("/")).ID, "events": "evt_1"}
		ids["deliveries"] = s.Publish(`"id":"evt_1"`).Deliveries[0].ID
		ids["revocations"] = h.Decode[wire.Revocation](s.Post("/v1/revocations", `{"org":"acme","account":"ann"}`).
			Want(201)).ID
		document := h.Decode[struct {
			OpenAPI string
			Paths   map[string]map[string]struct{ OperationID string }
		}](s.Get("/openapi.json").Want(200))

		routes := 0
		for path, methods := range document.Paths {
			for method := range methods {
				routes++
				if !strings.Contains(path, "{id}") {
					continue
				}
				body := `{}`
				if strings.HasSuffix(path, "recover") {
					body = `{"since":"2020-01-01T00:00:00Z"}`
				}
				at := strings.Replace(path, "{id}", ids[strings.Split(path, "/")[2]], 1)
				s.Try(strings.ToUpper(method), at+"?org=other", body).WantProblem(404, wire.NotFound)
				s.Try(strings.ToUpper(method), at+"?org=", body).WantProblem(400, proxy.InvalidRequest)
				s.Try(strings.ToUpper(method), strings.Replace(path, "{id}", "%00%ff'", 1), body).
					WantProblem(404, wire.NotFound)
			}
		}
		if document.OpenAPI != "3.1.0" || routes != 42 {
			t.Errorf("OpenAPI %s has %d routes", document.OpenAPI, routes)
		}
		for _, list := range []string{"endpoints", "events", "deliveries", "revocations", "event-types"} {
			if own, other := s.Get("/v1/"+list+"?org=acme").Want(200), s.Get("/v1/"+list+"?org=other").
				Want(200); own.Body == other.Body ||
				other.Body != `{"items":[],"next_cursor":null}`+"\n" {
				t.Errorf("%s: %s and %s", list, own.Body, other.Body)
			}
		}
		s.Get("/v1/endpoints/" + strings.ToUpper(ids["endpoints"]) + "?org=acme").Want(200)
	})
}

func TestListsPageNewestFirst(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve serveFunc) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := serve()
		e := s.CreateEndpoint(shop.URL("/"))
		var want, got []string
		for range 55 {
			want = slices.Insert(want, 0, s.Publish().ID)
		}
		s.AwaitEmptyBacklog()
		const filters = "/v1/deliveries?status=Delivered&since=2020-01-01T01:00:00+01:00&endpoint_id="
		first := h.Decode[wire.List[wire.DeliveryRow]](s.Get(filters + e.ID).Want(200))
		for _, row := range append(first.Items,
			itemsOf[wire.DeliveryRow](s, filters+e.ID+"&cursor="+*first.NextCursor)...) {
			got = append(got, row.EventID)
		}
		if len(first.Items) != 50 || !slices.Equal(got, want) ||
			len(itemsOf[wire.DeliveryRow](s, "/v1/deliveries?event_id="+want[3])) != 1 {
			t.Errorf("got %v", got)
		}
		for _, query := range []string{
			"limit=0", "limit=1001", "cursor=x", "status=lost", "since=yesterday", "orgg=acme",
			"org=a&org=b", "org=%00",
		} {
			s.Get("/v1/deliveries?"+query).WantProblem(400, proxy.InvalidRequest)
		}
	})
}

func TestEndpointFields(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	w.DNS.Set("private."+lab.Domain, h.Loopback(3))
	s := w.Serve("POSTERN_MANAGE_ORG_RATE=1/h")
	for _, field := range []string{
		`"name":" "`, `"org":""`, `"id":"7"`, `"profile":"other"`, `"scheme":"md5"`, `"secret":"x"`, `"event_types":[]`,
		`"event_types":["a.*"]`, `"event_types":"a"`, `"event_filters":{"a":[]}`, `"retry_count":6`,
		`"retry_schedule":["1m 5m"]`, `"timeout_seconds":4`, `"disable_after":-1`, `"headers":{"Host":"x"}`,
		`"headers":{"X-A":null}`, `"header_prefix":"svix"`, `"verify":"yes"`,
	} {
		problem := s.Post("/v1/endpoints", h.NewEndpoint(shop.URL("/"), field)).WantProblem(400, proxy.InvalidRequest)
		if name := strings.Split(field, `"`)[1]; !strings.HasPrefix(problem.Detail, name+": ") {
			t.Errorf("%s: %s", field, problem.Detail)
		}
	}
	s.Post("/v1/endpoints", h.NewEndpoint("https://private."+lab.Domain)).WantProblem(403, policy.AddressDenied)

	const id = `"id":"5D0C7E1A-93B4-4F62-8A17-C2E90B6D4F38"`
	e := s.CreateEndpoint(shop.URL("/"), id, `"scheme":"ed25519"`, `"headers":{"x-key":"HIDDEN"}`,
		`"event_types":["user"]`)
	if again := s.CreateEndpoint(shop.URL("/"), id, `"scheme":"ed25519"`, `"headers":{"x-key":"HIDDEN"}`,
		`"event_types":["user"]`); again.Secret != e.Secret {
		t.Error("a repeat made another endpoint")
	}
	s.Post("/v1/endpoints", h.NewEndpoint(shop.URL("/other"), id)).WantProblem(409, wire.IDConflict)
	s.Post("/v1/endpoints", h.NewEndpoint(shop.URL("/"))).WantProblem(429, proxy.RateLimited)
	if imported := s.CreateEndpoint("https://not-yet."+lab.Domain, `"imported":true`, `"profile":"screenshare"`,
		`"event_types":["x"]`); imported.Status != wire.EndpointActive {
		t.Errorf("%+v", imported)
	}

	at := "/v1/endpoints/" + e.ID
	s.Try("PATCH", at, `{"url":"https://private.`+lab.Domain+`"}`).WantProblem(403, policy.AddressDenied)
	changed := s.Try("PATCH", at, `{"name":"renamed","event_types":null}`).Want(200)
	if got := h.Decode[wire.Endpoint](changed); got.Name != "renamed" || got.URL != e.URL ||
		!strings.HasPrefix(got.PublicKey, "whpk_") ||
		!slices.Equal(got.HeaderNames, []string{"X-Key"}) ||
		strings.Contains(changed.Body+s.Get("/v1/endpoints").Body, "HIDDEN") {
		t.Errorf("%s", changed.Body)
	}
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
	s.Try("DELETE", at, "").Want(204)
	s.Get(at).WantProblem(404, wire.NotFound)
}

func TestAFieldWithNothingToSayIsStillThere(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: lab.Hang})
	s := w.Serve("POSTERN_TIMEOUT=1m")
	answers := s.Get("/v1/endpoints/"+s.CreateEndpoint(shop.URL("/")).ID).
		Body + s.Get("/v1/deliveries/"+s.Publish().Deliveries[0].ID).Body +
		s.Send("https://localhost/").Body
	for _, field := range []string{
		`"disabled_reason":""`, `"last_code":""`, `"last_status":0`, `"address":""`, `"status":0`,
	} {
		if !strings.Contains(answers, field) {
			t.Errorf("no %s in %s", field, answers)
		}
	}
}

func TestRevocationsAndErasures(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve serveFunc) {
		down := w.Receiver("down", lab.ReceiverConfig{Handler: lab.Status(500)})
		s := serve("POSTERN_MAX_BACKLOG=3")
		anns, _ := s.CreateEndpoint(down.URL("/"), `"account":"ann"`), s.CreateEndpoint(down.URL("/"),
			`"account":"bob"`)
		first := s.Publish(`"id":"first"`).Deliveries
		s.AwaitDelivery(first[0].ID, wire.Retrying, 1)
		s.Post("/v1/events", h.NewEvent()).WantProblem(409, wire.QuotaExceeded)
		s.Send(down.URL("/"), `"account":"ann"`).Want(502)

		revocation := h.Decode[wire.Revocation](s.Post("/v1/revocations", `{"org":"acme","account":"ann"}`).Want(201))
		s.Send(down.URL("/"), `"account":"ann"`).WantProblem(403, proxy.Revoked)
		s.Send(down.URL("/"), `"account":"ann"`, `"org":"other"`).Want(502)
		s.Post("/v1/deliveries", h.Draft(down.URL("/"), `"account":"ann"`)).WantProblem(403, proxy.Revoked)
		s.Post("/v1/endpoints/"+anns.ID+"/test", "").WantProblem(403, proxy.Revoked)
		s.Post("/v1/deliveries/"+first[0].ID+"/redeliver", "").WantProblem(403, proxy.Revoked)
		s.Try("PATCH", "/v1/endpoints/"+anns.ID, `{"url":"https://nowhere.`+lab.Domain+`"}`).
			WantProblem(403, proxy.Revoked)
		if second := s.Publish().Deliveries; s.Delivery(first[0].ID).Status != wire.Cancelled || len(second) != 1 ||
			second[0].EndpointID == anns.ID {
			t.Errorf("%+v", second)
		}
		s.Try("DELETE", "/v1/revocations/"+revocation.ID, "").Want(204)
		s.Send(down.URL("/"), `"account":"ann"`).Want(502)

		for _, unset := range []string{`" "`, `null`} {
			s.Post("/v1/erasures", `{"org":"acme","event_id":`+unset+`}`).WantProblem(400, proxy.InvalidRequest)
			s.Post("/v1/revocations", `{"org":"acme","account":`+unset+`}`).WantProblem(400, proxy.InvalidRequest)
		}
		s.Post("/v1/revocations", `{"org":"acme"}`).Want(201)
		one := h.Decode[wire.Erased](s.Post("/v1/erasures", `{"org":"acme","event_id":"first"}`).Want(200))
		all := h.Decode[wire.Erased](s.Post("/v1/erasures", `{"org":"acme"}`).Want(200))
		if got := fmt.Sprint(one, all, itemsOf[wire.EventType](s, "/v1/event-types"),
			s.Metric("postern_backlog")); got != "{1 2 0} {1 1 2} [] 0" {
			t.Error(got)
		}
		s.Post("/v1/events", h.NewEvent()).WantProblem(403, proxy.Revoked)
	})
}

func TestTheApplicationDecidesAndIsTold(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve serveFunc) {
		var verdict atomic.Pointer[string]
		verdict.Store(new(`{"allow":"maybe"}`))
		app := w.Receiver("app", lab.ReceiverConfig{
			Handler: func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, *verdict.Load()) },
			TLS: func(c *tls.Config) {
				c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
					return w.CA.Issue("localhost")
				}
			},
		})
		gone := w.Receiver("gone", lab.ReceiverConfig{Handler: lab.Status(410)})
		appURL := fmt.Sprint("https://localhost:", app.Addr.Port())
		s := serve("POSTERN_AUTHZ_URL="+appURL+"/authz", "POSTERN_NOTIFY_URL="+appURL+"/notify")
		e := s.CreateEndpoint(gone.URL("/"), `"account":"ann"`, `"retry_schedule":[]`)

		s.Send(gone.URL("/")).WantProblem(503, proxy.Unavailable)
		undecided := s.Publish().Deliveries[0].ID
		h.Eventually(t, "the application is asked again", func() bool { return app.Counts().Requests >= 3 })
		if asked := string(last(app.Requests()).Body); s.Delivery(undecided).
			Status != wire.Pending || asked != `{"org":"acme","account":"ann","endpoint_id":"`+e.ID+`"}` {
			t.Errorf("asked %s", asked)
		}
		verdict.Store(new(`{"allow":false}`))
		s.Send(gone.URL("/")).WantProblem(403, proxy.Revoked)
		s.AwaitDelivery(undecided, wire.Cancelled, 0)
		if gone.Counts().Requests > 0 {
			t.Error("something was sent")
		}

		verdict.Store(new(`{"allow":true}`))
		s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Failed, 1)
		for _, told := range []string{`"type":"endpoint.disabled"`, `"type":"delivery.failed"`} {
			h.Eventually(t, "the application gets "+told, func() bool {
				return slices.ContainsFunc(app.Requests(), func(r lab.Request) bool {
					return r.RequestURI == "/notify" && strings.Contains(string(r.Body), told)
				})
			})
		}
	})
}
