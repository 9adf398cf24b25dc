package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/ingress/svix"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// atSvix makes a call of Svix's API, given as "METHOD /path".
func atSvix(s *h.Server, call, body string) h.Reply {
	method, path, _ := strings.Cut(call, " ")
	return s.Try(method, "/api/v1"+path, body)
}

type svixThing struct{ ID, Key string }

func makeAtSvix(s *h.Server, path, body string) string {
	s.T.Helper()
	reply := atSvix(s, "POST "+path, body)
	if reply.Status/100 != 2 {
		s.T.Fatalf("%s: %d %s", path, reply.Status, reply.Body)
	}
	return h.Decode[svixThing](reply).ID
}

// svixRoutes has each route of one application with its right, and a body that it takes.
func svixRoutes(app, endpoint, message, attempt string) [][3]string {
	a := "/app/" + app
	e, m := a+"/endpoint/"+endpoint, a+"/msg/"+message
	const named, at, headers = `{"name":"taken"}`, `{"url":"https://taken.postern-lab/"}`, `{"headers":{"X-Taken":"1"}}`
	return [][3]string{
		{"GET " + a, "read"}, {"PATCH " + a, "manage", named}, {"DELETE " + a, "admin"},
		{"GET " + a + "/endpoint", "read"}, {"POST " + a + "/endpoint", "manage", at},
		{"GET " + e, "read"}, {"PATCH " + e, "manage", at}, {"DELETE " + e, "manage"},
		{"GET " + e + "/secret", "manage"}, {"POST " + e + "/secret/rotate", "manage", `{}`},
		{"GET " + e + "/headers", "read"}, {"PUT " + e + "/headers", "manage", headers}, {"PATCH " + e + "/headers", "manage", headers},
		{"GET " + e + "/stats", "read"}, {"GET " + e + "/msg", "read"},
		{"POST " + e + "/recover", "manage", `{"since":"2020-01-01T00:00:00Z"}`},
		{"POST " + e + "/send-example", "read", `{"eventType":"t"}`},
		{"GET " + a + "/msg", "read"}, {"POST " + a + "/msg", "publish", `{"eventType":"t","payload":{}}`},
		{"GET " + m, "read"}, {"DELETE " + m + "/content", "admin"}, {"GET " + m + "/endpoint", "read"},
		{"POST " + m + "/endpoint/" + endpoint + "/resend", "manage"},
		{"GET " + m + "/attempt/" + attempt, "read"}, {"DELETE " + m + "/attempt/" + attempt + "/content", "read"},
		{"GET " + a + "/attempt/endpoint/" + endpoint, "read"}, {"GET " + a + "/attempt/msg/" + message, "read"},
		{"POST /auth/app-portal-access/" + app, "manage", `{}`},
		{"PUT " + a, "manage", named}, {"PUT " + e, "manage", at},
	}
}

func TestNoCallerReachesAnothersThingsThroughSvixsAPI(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, callers := w.Receiver("shop", lab.ReceiverConfig{}), "callers:\n"
		for name, grant := range map[string]string{
			"theirs": "orgs: [theirs], can: [publish, read, manage]", "mine": `orgs: ["mine*"], can: [publish, read, manage]`,
			"idle": "orgs: [theirs], can: [send]", "reader": "orgs: [theirs], can: [read]",
		} {
			callers += fmt.Sprintf("  %s: {token_sha256: %s, %s}\n", name, h.TokenHash(name), grant)
		}
		s := serve("POSTERN_POLICY_FILE="+w.WriteFile("policy.yaml", callers), portalOn)
		theirs, mine := s.As("theirs"), s.As("mine")
		app := makeAtSvix(theirs, "/app", `{"name":"PRIVATE","uid":"theirs"}`)
		endpoint := makeAtSvix(theirs, "/app/theirs/endpoint",
			fmt.Sprintf(`{"url":%q,"description":"PRIVATE","headers":{"X-Shop":"PRIVATE"}}`, shop.URL("/")))
		message := makeAtSvix(theirs, "/app/theirs/msg", `{"eventType":"t","payload":{"a":"PRIVATE"}}`)
		attempt := theirs.AwaitDelivery(itemsOf[wire.DeliveryRow](theirs, "/v1/deliveries")[0].ID, wire.Delivered, 1).Attempts[0].ID
		makeAtSvix(mine, "/app", `{"name":"Mine","uid":"mine"}`)
		snapshot := func() (all string) {
			for _, list := range []string{"orgs", "endpoints", "events", "deliveries"} {
				all += theirs.Get("/v1/" + list).Body
			}
			return all
		}
		before := snapshot()

		want := func(caller *h.Server, call, body, words string, statuses ...int) {
			t.Helper()
			if got := atSvix(caller, call, body); !slices.Contains(statuses, got.Status) || strings.Contains(got.Body, "PRIVATE") ||
				!strings.Contains(got.Body, words) {
				t.Errorf("%s: got %d %s, want %v", call, got.Status, got.Body, statuses)
			}
		}
		for _, name := range []string{"theirs", app} {
			for _, route := range svixRoutes(name, endpoint, message, attempt) {
				want(s, route[0], route[2], "authentication_failed", 401)
				want(mine, route[0], route[2], "", 403, 404)
				want(s.As("idle"), route[0], route[2], "lacks "+route[1], 403)
				if route[1] != "read" {
					want(s.As("reader"), route[0], route[2], "lacks "+route[1], 403)
				}
			}
		}
		for _, route := range svixRoutes("mine", endpoint, message, attempt) {
			if path := route[0]; !strings.HasPrefix(path, "PUT") && (strings.Contains(path, endpoint) || strings.Contains(path, message)) {
				want(mine, path, route[2], "", 403, 404)
			}
		}
		want(mine, "GET /app", "", "Mine", 200)
		want(mine, "POST /app?get_if_exists=true", `{"name":"x","uid":"theirs"}`, "callers.mine.orgs", 403)
		want(mine, "PATCH /app/mine", `{"uid":"theirs-next"}`, "callers.mine.orgs", 403)
		want(mine, "POST /event-type", `{"name":"t","description":""}`, "lacks admin", 403)
		want(s.As("reader"), "GET /app/theirs/endpoint/"+endpoint+"/headers", "", `"sensitive":["X-Shop"]`, 200)
		if after := snapshot(); after != before || len(shop.Requests()) != 1 {
			t.Errorf("their things were\n%s\nand are\n%s", before, after)
		}
	})
}

func TestOnlyASvixEndpointsSecretCanBeReadBackAndThatLeavesALine(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, s := w.Receiver("shop", lab.ReceiverConfig{}), w.Serve()
	native := s.CreateEndpoint(shop.URL("/"), `"name":"Native"`, `"headers":{"X-Shop":"PRIVATE"}`)
	own := s.CreateEndpoint(shop.URL("/"), `"profile":"svix"`)
	for call, status := range map[string]int{"": 200, "/secret": 403, "/headers": 200} {
		if got := atSvix(s, "GET /app/acme/endpoint/"+native.ID+call, "").Want(status).Body; strings.Contains(got, native.Secret) ||
			strings.Contains(got, "PRIVATE") {
			t.Errorf("%s: got %s", call, got)
		}
	}
	if got := h.Decode[svixThing](atSvix(s, "GET /app/acme/endpoint/"+own.ID+"/secret", "").Want(200)); got.Key != own.Secret {
		t.Errorf("got %+v", got)
	}
	// A message reaches both, each in its own way.
	makeAtSvix(s, "/app/acme/msg", `{"eventType":"t","eventId":"order.1","payload":{"a": 1}}`)
	s.AwaitEmptyBacklog()
	for _, request := range shop.Requests() {
		if isBare := string(request.Body) == `{"a": 1}`; isBare != (request.Header.Get("Svix-Id") != "") {
			t.Errorf("got %v %s", request.Header, request.Body)
		}
	}
	s.Get("/v1/events/order.1?org=acme").Want(200)
	s.Stop()
	if !slices.ContainsFunc(s.WholeAudit(), func(line audit.Record) bool {
		return strings.HasSuffix(line.Route, "/secret") && line.Object == own.ID && line.Code == audit.OK
	}) || len(shop.Requests()) != 2 {
		t.Errorf("%d requests, and the log is\n%s", len(shop.Requests()), s.Stdout())
	}
}

func TestBadInputToSvixsAPIIsRefusedByName(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, s := newMendable(w), serve(portalOn, "POSTERN_MAX_BACKLOG=1")
		shop.mended.Store(true)
		makeAtSvix(s, "/app/", `{"name":"a","uid":"a"}`)
		at := h.Text("url", shop.URL("/"))
		makeAtSvix(s, "/app/a/endpoint", `{"uid":"e",`+at+`}`)
		for _, c := range [][3]string{
			{"POST /app", `{}`, "name"}, {"POST /app", `{"name":"a","uid":"app_1"}`, "uid"}, {"POST /app", `[`, "JSON object"},
			{"POST /app", `{"name":"a","colour":1}`, "colour"}, {"POST /app", `{"name":"a","uid":"a\u0000"}`, "uid"},
			{"GET /app?limit=251", "", "limit"}, {"GET /app?order=up", "", "order"}, {"GET /app?iterator=x", "", "iterator"},
			{"GET /app?exclude_apps_with_no_endpoints=true", "", "exclude_apps"}, {"GET /app/a/msg?tag=x", "", "tag"},
			{"GET /app/a/msg?before=today", "", "before"}, {"GET /app/a/msg?with_content=maybe", "", "with_content"},
			{"GET /app/a/attempt/endpoint/e?status=9", "", "status"},
			{"POST /app/a/endpoint", `{}`, "url"}, {"POST /app/a/endpoint", `{"url":"http://shop.postern-lab/"}`, "https_only"},
			{"POST /app/a/endpoint", `{"url":"https://missing.postern-lab/"}`, "dns_not_found"},
			{"POST /app/a/endpoint", `{"filterTypes":[],` + at + `}`, "eventTypes"}, {"PATCH /app/a/endpoint/e", `{"version":2}`, "version"},
			{"PATCH /app/a/endpoint/e", `{"rateLimit":1,"throttleRate":2}`, "rateLimit"},
			{"PATCH /app/a/endpoint/e", `{"throttleRate":-1}`, "throttleRate"}, {"PATCH /app/a/endpoint/e", `{"secret":"x"}`, "secret"},
			{"PUT /app/a/endpoint/e/headers", `{"headers":{"Svix-Id":"1"}}`, "headers"}, {"PUT /app/a/endpoint/e/headers", "", "headers"},
			{"POST /app/a/endpoint/e/secret/rotate", `{"gracePeriodSeconds":-1}`, "gracePeriodSeconds"},
			{"POST /app/a/endpoint/e/recover", `{}`, "since"},
			{"POST /app/a/msg", `{"payload":{}}`, "eventType"}, {"POST /app/a/msg", `{"eventType":"t"}`, "payload"},
			{"POST /app/a/msg", `{"eventType":"t","payload":{},"payloadRetentionPeriod":5}`, "payloadRetentionPeriod"},
			{"POST /app/a/msg", `{"eventType":"t","payload":{},"deliverAt":"2030-01-01T00:00:00Z"}`, "deliverAt"},
			{"POST /app/b/msg", `{"eventType":"t","payload":{},"application":{"name":"c","uid":"c"}}`, "application.uid"},
			{"POST /event-type", `{"name":"t","description":"","schemas":{"2":{}}}`, "schemas"},
			{"POST /event-type", `{"name":"t","description":"","featureFlag":"beta"}`, "featureFlag"},
			{"POST /auth/app-portal-access/a", `{"expiry":604800}`, "expiry"},
		} {
			if got := atSvix(s, c[0], c[1]); got.Status != 422 || !strings.HasPrefix(got.Body, `{"detail":[{"loc":`) ||
				!strings.Contains(got.Body, c[2]) {
				t.Errorf("%s %s: got %d %s", c[0], c[1], got.Status, got.Body)
			}
		}
		for _, odd := range []string{"%00", "%ff", "ep_%00", strings.Repeat("x", 300)} {
			for _, route := range slices.Concat(svixRoutes(odd, "e", "m", "att_"), svixRoutes("a", odd, odd, odd)[5:]) {
				if got := atSvix(s, route[0], route[2]); got.Status >= 500 {
					t.Errorf("%s: got %d %s", route[0], got.Status, got.Body)
				}
			}
			s.AwaitEmptyBacklog() // It has room for only one round's message.
		}
		const nul, far = `"a\u0000"`, "9999-12-31T23:59:59-23:00"
		for _, c := range [][2]string{
			{"PATCH /app/a", `{"metadata":{` + nul + `:` + nul + `}}`},
			{"PATCH /app/a/endpoint/e", `{"description":` + nul + `,"metadata":{` + nul + `:` + nul + `}}`},
			{"PUT /event-type/t", `{"description":"","schemas":{"1":{"examples":[` + nul + `]}}}`},
			{"POST /app/a/endpoint/e/recover", `{"since":"0000-01-01T00:00:00Z","until":"` + far + `"}`},
			{"GET /app/a/endpoint/e/stats?until=" + far}, {"GET /app/a/endpoint/e/msg?after=" + far},
			{"GET /app/a/attempt/endpoint/e?iterator=-1.x.y&before=" + far}, {"GET /app/a/msg?event_types=a*&after=" + far},
		} {
			if got := atSvix(s, c[0], c[1]); got.Status >= 500 || got.Status == 404 {
				t.Errorf("%s: got %d %s", c[0], got.Status, got.Body)
			}
		}
		atSvix(s, "DELETE /app/a/msg//content", "").Want(404)
		atSvix(s, "GET /app/a/msg?with_content=%20false", "").Want(200)
		if got := atSvix(s, "POST /app?get_if_exists=%zz", `{"name":"a"}`).Want(422).Body; !strings.Contains(got, `["query"]`) {
			t.Errorf("got %s", got)
		}
		// An SDK repeats only what gets a 5xx, and a backlog will pass.
		shop.mended.Store(false)
		makeAtSvix(s, "/app", `{"name":"two","uid":"two"}`)
		makeAtSvix(s, "/app/two/endpoint", `{`+at+`}`)
		const message = `{"eventType":"t","payload":{}}`
		atSvix(s, "POST /app/two/msg", message).Want(202)
		atSvix(s, "POST /app/two/msg", message).Want(503)
		// For two endpoints there will never be room.
		makeAtSvix(s, "/app/two/endpoint", `{`+at+`}`)
		atSvix(s, "POST /app/two/msg", message).Want(409)
	})
}

func TestSvixsListsPageBothWays(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, s := w.Receiver("shop", lab.ReceiverConfig{Handler: lab.Status(500)}), serve()
		e := s.CreateEndpoint(shop.URL("/"), `"retry_schedule":["1ms","1ms"]`)
		for n := range 5 {
			s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Failed, 3)
			makeAtSvix(s, "/app", fmt.Sprintf(`{"name":"%d"}`, n))
			makeAtSvix(s, "/app/acme/endpoint", `{"filterTypes":["other"],`+h.Text("url", shop.URL("/"))+`}`)
			makeAtSvix(s, "/event-type", fmt.Sprintf(`{"name":"t%d","description":""}`, n))
		}
		type item struct{ ID, Name string }
		for path, count := range map[string]int{
			"/app?": 6, "/app?order=descending&": 6, "/app/acme/endpoint?": 6, "/app/acme/msg?": 5, "/event-type?": 5,
			"/app/acme/attempt/endpoint/" + e.ID + "?": 15, "/app/acme/endpoint/" + e.ID + "/msg?": 5,
		} {
			get := func(query string) svix.List[item] {
				return h.Decode[svix.List[item]](atSvix(s, "GET "+path+query, "").Want(200))
			}
			page := get("limit=2")
			forward := page.Data
			for !page.Done {
				page = get("limit=2&iterator=" + *page.Iterator)
				forward = append(forward, page.Data...)
			}
			backward := page.Data
			for page.Done = false; !page.Done; backward = append(page.Data, backward...) {
				page = get("limit=2&iterator=" + *page.PrevIterator)
			}
			if all := get("").Data; len(all) != count || !slices.Equal(forward, all) || !slices.Equal(backward, all) {
				t.Errorf("%s has %v; forward %v; backward %v", path, all, forward, backward)
			}
			if beyond := get("iterator=" + *get("").Iterator); len(beyond.Data) > 0 || beyond.Iterator != nil || !beyond.Done {
				t.Errorf("%s has %+v beyond its end", path, beyond)
			}
			if !strings.HasSuffix(path, "/msg?") {
				continue
			}
			const after = "limit=3&after=2020-01-01T00:00:00Z"
			oldest := get(after)
			newest := get(after + "&iterator=" + *oldest.PrevIterator)
			if oldest.Done || !newest.Done || !slices.Equal(slices.Concat(newest.Data, oldest.Data), forward) {
				t.Errorf("%s after a time has %v, and then %v", path, oldest, newest)
			}
		}
	})
}

func TestSvixsEventTypesWithTheirSchemasComeInPagesOfBoundedSize(t *testing.T) {
	t.Parallel()
	s := h.NewWorld(t).Serve()
	const types, schemaBytes = 135, 65_000
	for n := range types {
		s.Try("PUT", fmt.Sprint("/v1/event-types/t", n),
			`{"description":"d","schema":{`+h.Text("title", strings.Repeat("x", schemaBytes))+`}}`).Want(200)
	}
	const all = "GET /event-type?with_content=true&limit=250"
	first := h.Decode[svix.List[struct{}]](atSvix(s, all, "").Want(200))
	if got := len(first.Data); first.Done || got > 8<<20/schemaBytes+1 {
		t.Fatalf("the first page has %d types", got)
	}
	rest := h.Decode[svix.List[struct{}]](atSvix(s, all+"&iterator="+*first.Iterator, "").Want(200))
	if !rest.Done || len(first.Data)+len(rest.Data) != types {
		t.Errorf("the pages have %d and %d types", len(first.Data), len(rest.Data))
	}
}

func TestARestoreRepeatsWhatWasStoppedThroughSvixsAPI(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	key := "POSTERN_MASTER_KEY=" + h.MasterKey
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "PRIVATE") }})
	s := w.Serve(key)
	makeAtSvix(s, "/app", `{"name":"a","uid":"a"}`)
	makeAtSvix(s, "/app", `{"name":"gone","uid":"gone"}`)
	makeAtSvix(s, "/app/a/endpoint", `{"uid":"e",`+h.Text("url", shop.URL("/"))+`}`)
	message := "/app/a/msg/" + makeAtSvix(s, "/app/a/msg", `{"eventType":"t","payload":{"a":"PRIVATE"}}`)
	d := s.AwaitDelivery(itemsOf[wire.DeliveryRow](s, "/v1/deliveries")[0].ID, wire.Delivered, 1)
	wantRun(w, nil, "", 0, "backup backup.db")
	atSvix(s, "DELETE "+message+"/content", "").Want(204)
	atSvix(s, "DELETE "+message+"/attempt/"+d.Attempts[0].ID+"/content", "").Want(204)
	atSvix(s, "PATCH /app/a/endpoint/e", `{"disabled":true}`).Want(200)
	atSvix(s, "DELETE /app/gone", "").Want(204)
	s.Stop()
	env := []string{key, "POSTERN_DATA_DIR=restored"}
	wantRun(w, env, s.Stdout(), 0, "restore backup.db --audit -", "3 erasures", "1 disabling,")
	s = w.Serve(env...)
	atSvix(s, "GET /app/gone", "").Want(404)
	if got := atSvix(s, "GET "+message, "").Want(200).Body + s.Get("/v1/deliveries/"+d.ID).Body; strings.Contains(got, "PRIVATE") {
		t.Errorf("got %s", got)
	}
}

func TestARepeatedCallOfSvixsAPIMakesAndUndoesNothing(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, s := w.Receiver("shop", lab.ReceiverConfig{}), w.Serve()
	at := h.Text("url", shop.URL("/"))
	for _, status := range []int{201, 200, 200} {
		atSvix(s, "PUT /app/acme", `{"name":"Acme"}`).Want(status)
		atSvix(s, "PUT /app/acme/endpoint/e", `{`+at+`}`).Want(status)
	}

	// A secret may lack its prefix.
	bare := strings.TrimPrefix(h.Secret, "whsec_")
	atSvix(s, "POST /app/acme/endpoint/e/secret/rotate", `{`+h.Text("key", bare)+`}`).Want(204)
	for _, id := range []string{"e", makeAtSvix(s, "/app/acme/endpoint", `{`+at+`,`+h.Text("secret", bare)+`}`)} {
		if got := h.Decode[svixThing](atSvix(s, "GET /app/acme/endpoint/"+id+"/secret", "")); got.Key != h.Secret {
			t.Errorf("got %+v", got)
		}
	}

	// One that waits for its challenge shows as disabled, and can still be disabled.
	pending := s.CreateEndpoint(shop.URL("/"), `"verify":true`)
	atSvix(s, "PATCH /app/acme/endpoint/"+pending.ID, `{"disabled":true}`).Want(200)
	if got := h.Decode[wire.Endpoint](s.Get("/v1/endpoints/" + pending.ID)); got.Status != wire.EndpointDisabled {
		t.Errorf("got %+v", got)
	}

	s.Header.Set("Idempotency-Key", "once")
	app := makeAtSvix(s, "/app", `{"name":"First"}`)
	atSvix(s, "PATCH /app/"+app, `{"name":"Second"}`).Want(200)
	if got := atSvix(s, "POST /app", `{"name":"First"}`).Want(201).Body; !strings.Contains(got, app) || !strings.Contains(got, "Second") {
		t.Errorf("got %s", got)
	}
	for route, bodies := range map[string][2]string{
		"/msg":      {`{"eventType":"t","payload":{}}`, `{"eventType":"u","payload":{}}`},
		"/endpoint": {`{` + at + `}`, `{"uid":"other",` + at + `}`},
	} {
		makeAtSvix(s, "/app/"+app+route, bodies[0])
		if got := atSvix(s, "POST /app/"+app+route, bodies[1]).Want(409).Body; !strings.Contains(got, "idempotency-key") {
			t.Errorf("got %s", got)
		}
	}
}
