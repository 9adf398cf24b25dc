package e2e_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func auditKeygen(w *h.World) audit.KeyPair {
	w.T.Helper()
	return h.Lines[audit.KeyPair](w.T, w.Run(nil, "", "audit", "keygen", "--json").Stdout)[0]
}

// collectLogs shuffles what servers wrote, with its keys sorted, a field added and some lines repeated.
func collectLogs(t *testing.T, random *rand.Rand, servers ...*h.Server) (lines []string) {
	t.Helper()
	for _, s := range servers {
		lines = slices.AppendSeq(lines, strings.Lines(s.Stderr()))
		for _, fields := range h.Lines[map[string]json.RawMessage](t, s.Stdout()) {
			fields["stream"] = json.RawMessage(`"stdout"`)
			line, err := json.Marshal(fields)
			h.Must(t, err)
			lines = append(lines, slices.Repeat([]string{string(line) + "\n"}, 1+random.IntN(2))...)
		}
	}
	random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	return lines
}

func TestAnOutsiderVerifiesTheCollectedLogsOfTwoReplicas(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, pair := w.Receiver("shop", lab.ReceiverConfig{}), auditKeygen(w)
		var replicas []*h.Server
		for n := range 2 {
			s := serve("POSTERN_AUDIT_SIGNING_KEY_FILE="+w.WriteFile("signing", pair.PrivateKey+"\r\n"),
				fmt.Sprint("POSTERN_DATA_DIR=data", n), fmt.Sprint("POSTERN_AUDIT_LOG=-, audit", n))
			replicas = append(replicas, s)
		}
		for n := range 10 {
			replicas[n%2].Send(shop.URL("/"), fmt.Sprintf(`"id":"evt_%d"`, n), `"account":"Zoë <&>"`).Want(200)
		}
		for n, s := range replicas {
			s.Stop()
			file := fmt.Sprint("audit", n)
			if result := w.Run(nil, "", "audit", "verify", "--public-key", pair.PublicKey, file); result.Status != 0 ||
				readFile(t, filepath.Join(w.Dir, file)) != s.Stdout() {
				t.Fatalf("%s: %+v", file, result)
			}
		}

		lines := collectLogs(t, rand.New(rand.NewPCG(1, 2)), replicas...)
		verify := func(key string, lines []string) h.Result {
			return w.Run(nil, strings.Join(lines, ""), "audit", "verify", "--partial", "--public-key", key, "-")
		}
		if result := verify(pair.PublicKey, lines); result.Status != 0 ||
			!strings.Contains(result.Stdout, "in 2 chains") ||
			!strings.Contains(result.Stdout, "; 0 lines not covered") {
			t.Fatalf("untouched: %+v", result)
		}
		report := w.Run(nil, strings.Join(lines, ""), "audit", "report", "--json", "-")
		if !strings.Contains(report.Stdout, `"delivered":10,`) {
			t.Errorf("the report: %+v", report)
		}

		has := func(text string) func(string) bool {
			return func(line string) bool { return strings.Contains(line, text) }
		}
		at := slices.IndexFunc(lines, has(`"evt_4"`))
		replace := func(line string) []string { return slices.Replace(slices.Clone(lines), at, at+1, line) }
		removed := slices.DeleteFunc(slices.Clone(lines), has(`"evt_4"`))
		next := fmt.Sprintf(`"prev":%s`, h.Lines[map[string]json.RawMessage](t, lines[at])[0]["hash"])
		for name, c := range map[string]struct {
			key   string
			lines []string
			at    int
			kind  string
		}{
			"a changed value": {
				pair.PublicKey, replace(strings.Replace(lines[at], "acme", "else", 1)), at, audit.Edited,
			},
			"a mangled line": {pair.PublicKey, replace(lines[at][:len(lines[at])-9] + "\n"), at, audit.Edited},
			"a removed line": {pair.PublicKey, removed, slices.IndexFunc(removed, has(next)), audit.Removed},
			"another key": {
				auditKeygen(w).PublicKey, lines, slices.IndexFunc(lines, has(`"checkpoint"`)), audit.Unsigned,
			},
		} {
			if result := verify(c.key, c.lines); result.Status != 1 ||
				!strings.HasPrefix(result.Stdout, fmt.Sprintf("-:%d: %s: ", c.at+1, c.kind)) {
				t.Errorf("%s at line %d: %+v", name, c.at+1, result)
			}
		}
	})
}

func TestAUTF16LogGetsAMessageFromEachCommand(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	s := w.Serve()
	s.Stop()
	w.WriteFile("saved", "\xff\xfe"+strings.Join(strings.Split(s.Stdout(), ""), "\x00")+"\x00")
	w.WriteFile("policy.yaml", "{}")
	for _, command := range []string{
		"audit verify", "audit verify --partial", "audit report", "audit replay --policy policy.yaml", "policy suggest",
	} {
		result := w.Run(nil, "", strings.Fields(command+" saved")...)
		if result.Status != 2 || !strings.Contains(result.Stderr, "saved:1: is UTF-16") || result.Stdout != "" {
			t.Errorf("%s: %+v", command, result)
		}
	}
}

func TestTheCommandsSayWhoSentReadAndChangedWhat(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, bank := w.Receiver("shop", lab.ReceiverConfig{}), w.Receiver("bank", lab.ReceiverConfig{})
		w.WriteFile("billing-1", "whsec_"+strings.Repeat("QUJD", 8))
		s := serve("POSTERN_KEYS_DIR="+w.Dir, "POSTERN_TOKEN=root", "POSTERN_POLICY_FILE="+w.WriteFile("policy.yaml",
			"callers:\n"+callerLine("billing", "can: [send, publish], keys: billing-*")+
				callerLine("crm", "can: [send, manage]")+callerLine("support", "can: read")))
		billing, crm, support, admin := s.As("billing"), s.As("crm"), s.As("support"), s.As("root")
		byKey := []string{`"secret"`, `"key":"billing-1"`, `"payload":{"n": 1}`}

		billing.Send(shop.URL("/"), byKey...).Want(200)
		since := time.Now()
		billing.Send(bank.URL("/"), byKey...).Want(200)
		crm.Send(shop.URL("/")).Want(200)
		direct := h.Decode[wire.Delivery](billing.Post("/v1/deliveries", h.Draft(bank.URL("/"), byKey...)).Want(202))
		admin.AwaitDelivery(direct.ID, wire.Delivered, 1)
		until := time.Now()
		billing.Send(shop.URL("/"), byKey...).Want(200)

		endpoint := crm.CreateEndpoint(shop.URL("/"))
		change := fmt.Sprintf(`{"url":%q,"name":"new","timeout_seconds":9,"headers":{"X-Key":"HIDDEN"}}`, endpoint.URL)
		crm.Try(http.MethodPatch, "/v1/endpoints/"+endpoint.ID, change).Want(200)
		admin.Post("/v1/endpoints/"+endpoint.ID+"/rotate-secret", "").Want(200)
		billing.Publish(`"id":"evt_read"`)
		delivery := h.Decode[wire.Event](support.Get("/v1/events/evt_read").Want(200)).Deliveries[0]
		support.Get("/v1/deliveries/" + delivery.ID + "/payload").Want(200)
		admin.Get("/ui/deliveries/" + delivery.ID).Want(200)
		admin.AwaitDelivery(delivery.ID, wire.Delivered, 1)
		crm.Post("/v1/endpoints/"+endpoint.ID+"/disable", "").Want(200)
		s.Stop()

		list := func(describe func(audit.Record) string, flags ...string) (got []string) {
			result := w.Run(nil, s.Stderr()+s.Stdout(),
				slices.Concat([]string{"audit", "report", "--list", "--json", "-"}, flags)...)
			for _, line := range h.Lines[audit.Record](t, result.Stdout) {
				got = append(got, describe(line))
			}
			return slices.DeleteFunc(got, func(text string) bool { return text == "" })
		}
		expect := func(question string, got []string, want ...string) {
			if !slices.Equal(got, want) {
				t.Errorf("%s: got %q, want %q", question, got, want)
			}
		}
		sent := fmt.Sprintf("%s billing-1 %x", bank.Host, sha256.Sum256([]byte(`{"n": 1}`)))
		expect("what was sent", list(func(r audit.Record) string { return r.Host + " " + r.Key + " " + r.BodySHA256 },
			"--caller", "billing", "--since", since.Format(time.RFC3339Nano), "--until", until.Format(time.RFC3339Nano)),
			sent, sent)
		by := func(r audit.Record, what string) string {
			if what == "" {
				return ""
			}
			return r.CallerName + ": " + what
		}
		// The wait for the delivery read its attempts, once or more.
		expect("who read", slices.Compact(list(func(r audit.Record) string { return by(r, r.Route) }, "--id", "evt_read")),
			"support: GET /v1/events/{id}", "support: GET /v1/deliveries/{id}/payload",
			"admin: GET /ui/deliveries/{id}", "admin: GET /v1/deliveries/{id}")
		expect("who changed", list(func(r audit.Record) string { return by(r, strings.Join(r.Changed, " ")) },
			"--id", endpoint.ID), "crm: headers name timeout_seconds", "admin: secret", "crm: status")
		if got := w.Run(s.Settings(), s.Stdout(), "audit", "replay", "--caller", "crm", "--policy",
			w.WriteFile("next.yaml", "callers:\n"+callerLine("crm", "deny_hosts: "+shop.Host)), "-"); got.Status != 1 ||
			!strings.Contains(got.Stdout, "callers.crm.deny_hosts") ||
			!strings.Contains(got.Stdout, "of 1 attempt, 1 would be refused") {
			t.Errorf("the replay of one caller: %+v", got)
		}
		if strings.Contains(s.Stdout(), "HIDDEN") || slices.ContainsFunc(s.Audit(), func(r audit.Record) bool {
			return r.Instance == ""
		}) {
			t.Errorf("the log:\n%s", s.Stdout())
		}
	})
}
