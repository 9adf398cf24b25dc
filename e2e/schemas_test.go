package e2e_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

var writeSchema = flag.Bool("write-schema", false, "first write testdata/schema-N, for the newest migration")

// fixtureAnswer is what a GET gave when its fixture was written.
type fixtureAnswer struct {
	Path string `json:"path"`
	Body string `json:"body"`
}

// testdata/schema-1 was written by the first release. It must open, whole, in every later one.
func TestTheFirstSchemaOpens(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	w.WriteFile("postern-data/postern.db", readFile(t, "testdata/schema-1/postern.db"))
	// Its retries fall due as time passes. They pass the URL rules, and an application
	// that never decides then keeps them as they are.
	undecided := httptest.NewServer(lab.Status(503))
	defer undecided.Close()
	s := w.Serve("POSTERN_MASTER_KEY="+h.MasterKey, "POSTERN_RETENTION=876000h", "POSTERN_ALLOW_PORTS=39723",
		"POSTERN_AUTHZ_URL="+undecided.URL)
	wantAnswers(t, s, "testdata/schema-1")
}

func TestLaterSchemasOpen(t *testing.T) {
	t.Parallel()
	if *writeSchema {
		writeSchemaFixture(t)
	}
	dirs, err := filepath.Glob("testdata/schema-*")
	h.Must(t, err)
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return dir == "testdata/schema-1" })
	if len(dirs) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) { openSchemaFixture(t, dir) })
	}
}

// openSchemaFixture reads all of it, changes its key, and sends what waits in it.
func openSchemaFixture(t *testing.T, dir string) {
	db := newStored(t, "SQLite")
	db.WriteFile("postern-data/postern.db", readFile(t, dir+"/postern.db"))
	moved := db.Receiver("moved", lab.ReceiverConfig{})
	var mayGo atomic.Bool
	authority := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if mayGo.Load() {
			_, _ = io.WriteString(w, `{"allow": true}`)
		}
	}))
	defer authority.Close()
	oldPort := regexp.MustCompile(`down\.postern-lab:(\d+)`).FindStringSubmatch(readFile(t, dir+"/answers.jsonl"))[1]
	env := []string{
		"POSTERN_RETENTION=876000h", "POSTERN_AUTHZ_URL=" + authority.URL,
		fmt.Sprintf("POSTERN_ALLOW_PORTS=%s,%d", oldPort, moved.Addr.Port()),
	}
	s := serveFixture(db, append(db.keys(h.MasterKey), env...)...)
	wantAnswers(t, s, dir)
	s.Stop()
	db.rekey(db.keys(newKey, h.MasterKey), 0, "the other keys can go")
	s = serveFixture(db, append(db.keys(newKey), env...)...)
	wantAnswers(t, s, dir)

	s.ChangeEndpoint(fixtureEndpoint, h.Text("url", moved.URL("/"))).Want(200)
	first := itemsOf[wire.DeliveryRow](s, "/v1/deliveries?event_id=evt_1&endpoint_id="+fixtureEndpoint)[0]
	s.Post("/v1/deliveries/"+first.ID+"/redeliver", "").Want(202)
	mayGo.Store(true)
	s.AwaitEmptyBacklog()
	var bodies []string
	for _, request := range moved.Requests() {
		verifyStandard(t, h.Secret, request)
		bodies = append(bodies, string(request.Body))
	}
	if !slices.Equal(bodies, []string{`{"number":1}`, `{"number":2}`, `{"number":3}`}) {
		t.Errorf("what waited went out as %q", bodies)
	}
	if attempts := s.Audit(); !slices.ContainsFunc(attempts, func(line audit.Record) bool {
		return line.DeliveryID == first.ID && line.CallerName == "billing"
	}) {
		t.Errorf("its publisher is forgotten: %+v", attempts)
	}
}

const (
	fixtureEndpoint     = "00000000-0000-4000-8000-000000000001"
	fixtureBillingToken = "the-token-of-billing"
)

// serveFixture returns a server as its operator calls it.
func serveFixture(db stored, env ...string) *h.Server {
	const token = "the-token-of-the-operator"
	policy := db.WriteFile("policy.yaml", fmt.Sprintf(
		"callers: {billing: {token_sha256: %q, can: [publish, manage], orgs: acme, accounts: ann}}",
		h.TokenHash(fixtureBillingToken)))
	return db.Serve(append(env, "POSTERN_POLICY_FILE="+policy, "POSTERN_TOKEN="+token, portalOn)...).As(token)
}

// writeSchemaFixture leaves out what answers show only for a while, such as the overlap of a rotation.
func writeSchemaFixture(t *testing.T) {
	db := newStored(t, "SQLite")
	tokens, down := startTokenWorld(db.World), db.Receiver("down", lab.ReceiverConfig{
		Handler: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "closed for today", 500) },
	})
	s := serveFixture(db, db.keys(h.MasterKey)...)
	billing := s.As(fixtureBillingToken)
	s.Try("PUT", "/v1/event-types/order.paid", `{"description":"An order was paid.","example":{"n":1}}`).Want(200)

	billing.CreateEndpoint(down.URL("/"), h.Text("id", fixtureEndpoint), h.Text("secret", h.Secret), `"account":"ann"`,
		`"retry_schedule":["1h"]`, `"filter":"data.n < 4"`, h.Text("transform", `{"number": data.n}`))
	guarded := billing.CreateEndpoint(tokens.shop.URL("/"), oauth2Of(tokens.login.URL("/token"), `"scopes":["write"]`),
		tlsOf(db.World, "postern"), `"rate":"100/s"`, `"headers":{"X-Team":"billing"}`)
	disabled := billing.CreateEndpoint(down.URL("/disabled"), `"retry_schedule":["1h"]`)
	for n := 1; n <= 4; n++ {
		billing.Publish(fmt.Sprintf(`"id":"evt_%d"`, n), fmt.Sprintf(`"data":{"n": %d}`, n),
			`"ordering_key":"order-42"`)
	}
	billing.Publish(`"id":"evt_late"`, `"data"`, `"payload":["é <b>", 9007199254740993]`,
		`"timestamp":"2026-01-02T03:04:05Z"`, `"endpoint_ids":["`+guarded.ID+`","`+fixtureEndpoint+`"]`)
	s.Publish(`"id":"evt_unmatched"`, `"org":"other"`)
	billing.Post("/v1/deliveries", h.Draft(down.URL("/direct"), `"ordering_key":"order-43"`, `"retry_schedule":[]`)).
		Want(202)
	h.Eventually(t, "all has gone that can", func() bool {
		count := func(status string) int { return len(itemsOf[wire.DeliveryRow](s, "/v1/deliveries?status="+status)) }
		return count("delivered") == 5 && count("retrying") == 2 && count("failed") == 1
	})
	billing.Post("/v1/endpoints/"+disabled.ID+"/disable", "").Want(200)
	s.Post("/v1/revocations", `{"account":"bob"}`).Want(201)
	portalLink(billing)
	portalCustomer(t, billing).post("/endpoints/new", "name", "added", "url", down.URL("/added"), "once", "a").want(303)

	paths := []string{
		"/v1/endpoints", "/v1/events", "/v1/deliveries", "/v1/revocations", "/v1/event-types", "/v1/catalogue",
		"/v1/event-types/order.paid",
	}
	for _, event := range itemsOf[wire.EventRow](s, "/v1/events") {
		paths = append(paths, "/v1/events/"+event.ID)
	}
	for _, d := range itemsOf[wire.DeliveryRow](s, "/v1/deliveries") {
		paths = append(paths, "/v1/deliveries/"+d.ID, "/v1/deliveries/"+d.ID+"/payload")
	}
	var answers bytes.Buffer
	for _, path := range paths {
		h.Must(t, json.NewEncoder(&answers).Encode(fixtureAnswer{path, s.Get(path).Want(200).Body}))
	}
	s.Stop()

	var version int
	h.Must(t, db.open().QueryRow(`SELECT max(version_id) FROM postern_migrations`).Scan(&version))
	dir, err := filepath.Abs(fmt.Sprint("testdata/schema-", version))
	h.Must(t, err)
	h.Must(t, os.Mkdir(dir, 0o750)) // So one that exists is never replaced.
	h.Must(t, os.WriteFile(dir+"/answers.jsonl", answers.Bytes(), 0o600))
	if result := db.Run(nil, "", "backup", dir+"/postern.db"); result.Status != 0 {
		t.Fatalf("%+v", result)
	}
}

func wantAnswers(t *testing.T, s *h.Server, dir string) {
	t.Helper()
	for _, answer := range h.Lines[fixtureAnswer](t, readFile(t, dir+"/answers.jsonl")) {
		if got := s.Get(answer.Path).Want(200).Body; !holdsAll(t, got, answer.Body) {
			t.Errorf("%s\n got %s\nwant %s", answer.Path, got, answer.Body)
		}
	}
	waiting := slices.Concat(itemsOf[wire.DeliveryRow](s, "/v1/deliveries?status=retrying"),
		itemsOf[wire.DeliveryRow](s, "/v1/deliveries?status=pending"))
	if len(waiting) == 0 || s.Metric("postern_backlog") != float64(len(waiting)) {
		t.Errorf("waiting: %+v", waiting)
	}
}

// holdsAll reports whether a JSON document says all that an earlier one did. It
// may say more, and a delivery that has since fallen due may have been put off.
func holdsAll(t *testing.T, got, want string) bool {
	t.Helper()
	var gotFields, wantFields map[string]json.RawMessage
	var gotItems, wantItems []json.RawMessage
	switch {
	case json.Unmarshal([]byte(want), &wantFields) == nil && wantFields != nil:
		h.Must(t, json.Unmarshal([]byte(got), &gotFields))
		delete(wantFields, "next_attempt_at")
		for name, value := range wantFields {
			if !holdsAll(t, string(gotFields[name]), string(value)) {
				return false
			}
		}
		return true
	case json.Unmarshal([]byte(want), &wantItems) == nil && wantItems != nil:
		h.Must(t, json.Unmarshal([]byte(got), &gotItems))
		return slices.EqualFunc(gotItems, wantItems, func(a, b json.RawMessage) bool {
			return holdsAll(t, string(a), string(b))
		})
	}
	return got == want
}
