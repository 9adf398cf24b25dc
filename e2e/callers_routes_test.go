package e2e_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// trespass is a call that reaches for what is another caller's, and the status that it must get
// from one who has the route's right.
type trespass struct {
	path, body string
	status     int
}

type routeRow struct {
	// right is as in a policy file, or "known" for any caller, or "" for anyone at all.
	right string
	calls []trespass
}

// victim is what the caller "theirs" has stored.
type victim struct{ url, endpoint, delivery, direct, event, sharedID, revocation, cursor string }

// routeRows has a row for each operation of the OpenAPI document.
func routeRows(v victim) map[string]routeRow {
	const mine = `"org":"mine"`
	byID := func(kind, id, action, body string) []trespass {
		path := "/v1/" + kind + "/" + id + action
		return []trespass{{path, body, 404}, {path + "?org=theirs", body, 404}, {path + "?org=mine", body, 404}}
	}
	onEndpoint := func(action, body string) routeRow {
		return routeRow{"manage", byID("endpoints", v.endpoint, action, body)}
	}
	onDelivery := func(right, action string) routeRow {
		return routeRow{
			right, append(byID("deliveries", v.delivery, action, ""), byID("deliveries", v.direct, action, "")...),
		}
	}
	listByOrg := func(path string) []trespass {
		return []trespass{
			{path, "", 403}, {path + "?org=theirs", "", 403}, {path + "?cursor=" + v.cursor, "", 403},
			{path + "?org=mine", "", 200}, {path + "?org=mine&cursor=" + v.cursor, "", 200},
		}
	}
	list := func(path string, more ...string) routeRow {
		calls := append(listByOrg(path),
			trespass{path + "?org=mine&account=theirs", "", 403}, trespass{path + "?account=mine", "", 403})
		for _, query := range more {
			calls = append(calls, trespass{path + "?org=mine&" + query, "", 200})
		}
		return routeRow{"read", calls}
	}
	drafts := func(right, path string) routeRow {
		var calls []trespass
		for _, fields := range [][]string{
			{`"org":"theirs"`}, {`"org":" theirs\n"`}, {mine, `"account":"theirs"`},
			{mine, `"secret"`, `"key":"theirs-1"`}, {mine, `"secret"`, `"key":"mine-keys/../theirs-1"`},
			{mine, `"secret"`, `"key":"theirs-missing"`},
		} {
			calls = append(calls, trespass{path, h.Draft(v.url, fields...), 403})
		}
		return routeRow{right, calls}
	}
	one := func(right, path, body string, status int) routeRow {
		return routeRow{right, []trespass{{path, body, status}}}
	}
	theirEvent, toTheirEndpoint := h.NewEvent(`"org":"theirs"`), h.NewEvent(mine, `"endpoint_ids":["`+v.endpoint+`"]`)
	check := func(field string) string { return fmt.Sprintf(`{"url":%q,%s}`, v.url, field) }

	return map[string]routeRow{
		"GET /healthz":      one("", "/healthz", "", 200),
		"GET /readyz":       one("", "/readyz", "", 200),
		"GET /openapi.json": one("known", "/openapi.json", "", 200),
		"GET /metrics":      one("admin", "/metrics", "", 200),

		"POST /v1/send": drafts("send", "/v1/send"),
		"POST /v1/check": {"send", []trespass{
			{"/v1/check", check(`"org":"theirs"`), 403}, {"/v1/check", check(`"account":"theirs"`), 403},
			{"/v1/check", check(`"caller":"theirs"`), 403},
		}},

		"POST /v1/events": {"publish", []trespass{
			{"/v1/events", theirEvent, 403}, {"/v1/events", toTheirEndpoint, 202},
			{"/v1/events", h.NewEvent(mine, `"id":"`+v.sharedID+`"`), 202},
		}},
		"POST /v1/events/batch": one("publish", "/v1/events/batch", `{"events":[`+h.NewEvent(mine)+`,`+theirEvent+`]}`,
			403),
		"GET /v1/events":      {"read", listByOrg("/v1/events")},
		"GET /v1/events/{id}": {"read", byID("events", v.event, "", "")},
		"GET /v1/event-types": list("/v1/event-types"),

		"GET /v1/orgs":       one("read", "/v1/orgs", "", 200),
		"GET /v1/orgs/{org}": one("read", "/v1/orgs/theirs", "", 404),
		"PUT /v1/orgs/{org}": one("manage", "/v1/orgs/theirs", `{"name":"taken"}`, 403),

		"POST /v1/deliveries":                drafts("publish", "/v1/deliveries"),
		"GET /v1/deliveries":                 list("/v1/deliveries", "endpoint_id="+v.endpoint, "event_id="+v.event),
		"GET /v1/deliveries/{id}":            onDelivery("read", ""),
		"GET /v1/deliveries/{id}/payload":    onDelivery("read", "/payload"),
		"POST /v1/deliveries/{id}/redeliver": onDelivery("manage", "/redeliver"),

		"POST /v1/endpoints": {"manage", []trespass{
			{"/v1/endpoints", h.NewEndpoint(v.url, `"org":"theirs"`), 403},
			{"/v1/endpoints", h.NewEndpoint(v.url, mine, `"account":"theirs"`), 403},
			{"/v1/endpoints", h.NewEndpoint(v.url, mine, `"imported":true`), 403},
			{"/v1/endpoints", h.NewEndpoint(v.url, mine, `"id":"`+v.endpoint+`"`), 404},
		}},
		"GET /v1/endpoints":                     list("/v1/endpoints"),
		"GET /v1/endpoints/{id}":                {"read", byID("endpoints", v.endpoint, "", "")},
		"GET /v1/endpoints/{id}/stats":          {"read", byID("endpoints", v.endpoint, "/stats", "")},
		"PATCH /v1/endpoints/{id}":              onEndpoint("", `{"name":"taken"}`),
		"DELETE /v1/endpoints/{id}":             onEndpoint("", ""),
		"POST /v1/endpoints/{id}/verify":        onEndpoint("/verify", ""),
		"POST /v1/endpoints/{id}/test":          onEndpoint("/test", ""),
		"POST /v1/endpoints/{id}/preview":       onEndpoint("/preview", ""),
		"POST /v1/endpoints/{id}/enable":        onEndpoint("/enable", ""),
		"POST /v1/endpoints/{id}/disable":       onEndpoint("/disable", ""),
		"POST /v1/endpoints/{id}/rotate-secret": onEndpoint("/rotate-secret", ""),
		"POST /v1/endpoints/{id}/recover":       onEndpoint("/recover", `{"since":"2020-01-01T00:00:00Z"}`),

		"POST /v1/portal-links": {"manage", []trespass{
			{"/v1/portal-links", `{"org":"theirs"}`, 403},
			{"/v1/portal-links", `{"org":"mine","account":"theirs"}`, 403},
			{"/v1/portal-links", `{"org":"mine/*"}`, 400}, {"/v1/portal-links", `{"org":"mine"}`, 201},
		}},
		"DELETE /v1/portal-links": {"manage", []trespass{
			{"/v1/portal-links?org=theirs", "", 403}, {"/v1/portal-links?org=mine&account=theirs", "", 403},
			{"/v1/portal-links", "", 400}, {"/v1/portal-links?account=mine", "", 400},
			{"/v1/portal-links?org=mine", "", 204},
		}},
		"PUT /v1/event-types/{type}":    one("admin", "/v1/event-types/a", `{"description":"A"}`, 200),
		"GET /v1/event-types/{type}":    one("read", "/v1/event-types/private", "", 404),
		"DELETE /v1/event-types/{type}": one("admin", "/v1/event-types/a", "", 204),
		"GET /v1/catalogue":             one("read", "/v1/catalogue", "", 200),

		"POST /v1/revocations":        one("admin", "/v1/revocations", `{"org":"theirs"}`, 201),
		"GET /v1/revocations":         list("/v1/revocations"),
		"DELETE /v1/revocations/{id}": one("admin", "/v1/revocations/"+v.revocation, "", 204),
		"POST /v1/erasures":           one("admin", "/v1/erasures", `{"org":"theirs"}`, 200),
	}
}

func TestNoCallerReachesAnothersThingsByAnyRoute(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, issuer := w.Receiver("shop", lab.ReceiverConfig{}), w.StartIssuer()
		key := issuer.NewKey("1")
		issuer.Publish(key)
		w.WriteFile("keys/theirs-1", h.Secret)
		w.WriteFile("keys/mine-keys/1", h.Secret)
		const all, grants = "send, tunnel, publish, read, manage", `orgs: [mine, "mine/*"], keys: ["mine-*"]`
		text := "orgs: {theirs: {rate: 1/h, burst: 3}}\naccounts: {theirs: {rate: 1/h, burst: 3}}\ncallers:\n" +
			"  theirs: {token_sha256: " + h.TokenHash("theirs") + ", can: [" + all + "], keys: [theirs-1]}\n" +
			`  by-certificate: {certificates: ["spiffe://lab/mine"], can: [` + all + "], " + grants + "}\n" +
			`  by-jwt: {jwt_subjects: ["mine:*"], can: [` + all + "], " + grants + "}\n"
		rights := map[string]string{"by-certificate": all, "by-jwt": all, "by-token": all, "idle": ""}
		for right := range strings.SplitSeq(all, ", ") {
			rights["only-"+right] = right
		}
		for name, can := range rights {
			if name != "by-certificate" && name != "by-jwt" {
				text += fmt.Sprintf("  %s: {token_sha256: %s, can: [%s], %s}\n", name, h.TokenHash(name), can, grants)
			}
		}
		s := serve(append(w.ListenerTLS(w.CA), "POSTERN_POLICY_FILE="+w.WriteFile("policy.yaml", text),
			"POSTERN_KEYS_DIR=keys",
			"POSTERN_TOKEN=root", "POSTERN_JWT_ISSUER="+issuer.Name(), "POSTERN_VERIFY_ORG_RATE=1/h",
			"POSTERN_MANAGE_ORG_RATE=2/h", "POSTERN_PORTAL_URL=https://portal.postern-lab",
		)...).OverTLS(w.CA.Pool())
		callers := map[string]*h.Server{"nobody": s, "stranger": s.As("unknown")}
		for name := range rights {
			callers[name] = s.As(name)
		}
		callers["by-certificate"] = s.OverTLS(w.CA.Pool(), h.ClientCertificate(t, w.CA, "spiffe://lab/mine"))
		callers["by-jwt"] = s.As(issuer.Sign(key, issuer.Claims("mine:1")))

		theirs, admin := s.As("theirs"), s.As("root")
		v := storeVictim(theirs, admin, shop)
		snapshot := func() (all string) {
			for _, list := range []string{"endpoints", "deliveries", "events", "event-types", "revocations", "orgs/theirs"} {
				all += theirs.Get("/v1/" + list).Want(200).Body
			}
			return all
		}
		before, rows := snapshot(), routeRows(v)
		for path, methods := range h.Decode[struct {
			Paths map[string]map[string]struct{}
		}](admin.Get("/openapi.json")).Paths {
			// GET goes ahead of POST, since a list of events repeats the endpoint ids that its caller made up.
			for _, method := range slices.Sorted(maps.Keys(methods)) {
				method = strings.ToUpper(method)
				row, found := rows[method+" "+path]
				if !found {
					t.Errorf("%s %s has no row in routeRows", method, path)
				}
				for name, caller := range callers {
					can, known := rights[name]
					row.walk(t, caller, method, name, can, known, v)
				}
			}
		}

		if after := snapshot(); after != before || len(shop.Requests()) != 2 {
			t.Errorf("%d requests, and their things were\n%s\nand are\n%s", len(shop.Requests()), before, after)
		}
		// Each of their buckets and limits had one left.
		theirs.Post("/v1/endpoints/"+v.endpoint+"/test", "").Want(200)
		theirs.Post("/v1/deliveries/"+v.delivery+"/redeliver", "").Want(202)
	})
}

func storeVictim(theirs, admin *h.Server, shop h.Receiver) victim {
	const org, account = `"org":"theirs"`, `"account":"theirs"`
	v := victim{url: shop.URL("/"), event: "their-event", sharedID: "order-1"}
	theirs.Try(http.MethodPut, "/v1/orgs/theirs", `{"name":"PRIVATE"}`).Want(200)
	v.endpoint = theirs.CreateEndpoint(v.url, org, account, `"name":"PRIVATE"`).ID
	v.delivery = theirs.Publish(org, `"id":"their-event"`, `"type":"PRIVATE"`, `"data":"PRIVATE"`).Deliveries[0].ID
	v.direct = h.Decode[wire.Delivery](theirs.Post("/v1/deliveries",
		h.Draft(v.url, org, account, `"secret"`, `"key":"theirs-1"`, `"payload":"PRIVATE"`, `"id":"order-1"`)).
		Want(202)).ID
	theirs.AwaitDelivery(v.delivery, wire.Delivered, 1)
	theirs.AwaitDelivery(v.direct, wire.Delivered, 1)
	v.revocation = h.Decode[wire.Revocation](admin.Post("/v1/revocations", `{"org":"theirs","account":"PRIVATE"}`).
		Want(201)).ID
	v.cursor = *h.Decode[wire.List[wire.DeliveryRow]](theirs.Get("/v1/deliveries?limit=1")).NextCursor
	return v
}

func (row routeRow) walk(t *testing.T, caller *h.Server, method, name, can string, known bool, v victim) {
	t.Helper()
	for _, call := range row.calls {
		want, detail := call.status, ""
		switch {
		case row.right == "":
		case !known:
			want = 401
		case row.right != "known" && !strings.Contains(can, row.right):
			want, detail = 403, "callers."+name+".can"
		case want == 403:
			detail = "callers." + name + "."
		}
		got := caller.Try(method, call.path, call.body)
		tells := func(private string) bool {
			return strings.Contains(got.Body, private) && !strings.Contains(call.body, private)
		}
		if got.Status != want || !strings.Contains(got.Body, detail) ||
			slices.ContainsFunc([]string{"PRIVATE", v.endpoint, v.delivery, v.direct, v.revocation}, tells) {
			t.Errorf("%s: %s %s %s: got %d %.300s %v, want %d %s", name, method, call.path, call.body, got.Status,
				got.Body, got.Err, want, detail)
		}
	}
}
