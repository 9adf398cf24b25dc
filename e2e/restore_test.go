package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/server/storage"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// backUp copies the database. It returns the settings of a server on the copy, and the command that restores it.
func (db stored) backUp() (env []string, restore string) {
	db.t.Helper()
	if db.url == "" {
		wantRun(db.World, nil, "", 0, "backup backup.db")
		return append(db.keys(h.MasterKey), "POSTERN_DATA_DIR=restored"), "restore backup.db"
	}
	dump, copied := filepath.Join(db.Dir, "dump"), db
	copied.url = strings.Replace(db.url, "?", "_copy?", 1)
	name, _, _ := strings.Cut(filepath.Base(copied.url), "?")
	h.PostgresClient(db.t, "pg_dump", "--format=custom", "--file", dump, db.url)
	h.PostgresClient(db.t, "psql", "--command", "CREATE DATABASE "+name, db.url)
	wantRun(db.World, copied.keys(h.MasterKey), "", 1, "restore --as-is", "load the dump first")
	h.PostgresClient(db.t, "pg_restore", "--exit-on-error", "--dbname", copied.url, dump)
	return copied.keys(h.MasterKey), "restore"
}

func TestARestoreRepeatsWhatWasStoppedSinceTheBackup(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, db stored) {
		var gone atomic.Bool
		shop := db.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/gone" && gone.Load() {
				w.WriteHeader(http.StatusGone)
			} else if r.URL.Path != "/" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}})
		callers := "callers:\n" + strings.Replace(callerLine("leaked", "can: publish"), "[acme]", `"*"`, 1)
		common := []string{"POSTERN_TOKEN=root", portalOn, "POSTERN_AUDIT_KEY=" + h.Secret}
		live := slices.Concat(db.keys(h.MasterKey), common, []string{"POSTERN_AUDIT_LOG=audit.jsonl", "POSTERN_AUDIT_ROTATE_SIZE=8KiB"})
		s := servePolicy(db.World, callers, live...).As("root")

		// Each organization has one endpoint, and a delivery that waits. Its name says what becomes of it.
		s.Post("/v1/erasures", `{"org":"returned"}`).Want(200)
		lifted := h.Decode[wire.Revocation](s.Post("/v1/revocations", `{"org":"forgiven"}`).Want(201))
		endpoints, deliveries := map[string]string{}, map[string]string{}
		for _, org := range []string{
			"returned", "erased", "event", "revoked", "account", "briefly", "caller", "api", "console", "portal", "gone",
			"deleted", "removed", "resumed", "rotated", "moved",
		} {
			endpoints[org] = s.CreateEndpoint(shop.URL("/"+org), h.Text("org", org), h.Text("account", org+"-user"),
				`"retry_schedule":["1h"]`).ID
			publisher := map[bool]*h.Server{true: s.As("leaked"), false: s}[org == "caller"]
			deliveries[org] = publisher.Publish(h.Text("org", org), `"id":"evt_1"`).Deliveries[0].ID
			s.AwaitDelivery(deliveries[org], wire.Retrying, 1)
		}
		s.Publish(`"org":"event"`, `"id":"evt_2"`)
		signedOut := portalCustomer(t, s, `"org":"returned"`)
		env, restore := db.backUp()
		env = append(env, common...)

		at := func(org string) string { return "/endpoints/" + endpoints[org] }
		s.Post("/v1/erasures", `{"org":"erased"}`).Want(200)
		s.Post("/v1/erasures", `{"org":"event","event_id":"evt_1"}`).Want(200)
		revocation := h.Decode[wire.Revocation](s.Post("/v1/revocations", `{"org":"revoked"}`).Want(201))
		s.Post("/v1/revocations", `{"account":"account-user"}`).Want(201)
		s.Post("/v1/revocations", `{"caller":"leaked"}`).Want(201)
		brief := h.Decode[wire.Revocation](s.Post("/v1/revocations", `{"org":"briefly"}`).Want(201))
		s.Try(http.MethodDelete, "/v1/revocations/"+brief.ID, "").Want(204)
		s.Try(http.MethodDelete, "/v1/revocations/"+lifted.ID, "").Want(204)
		gone.Store(true)
		s.Publish(`"org":"gone"`)
		h.Eventually(t, "the endpoint is disabled", func() bool {
			return s.Endpoint(endpoints["gone"]).Status == wire.EndpointDisabled
		})
		signedOut.post("/sign-out").want(http.StatusSeeOther)
		s.Stop()
		s = servePolicy(db.World, callers, live...).As("root")
		s.Post("/v1"+at("api")+"/disable", "").Want(200)
		operator := consoleVisit(t, s.URL+"/ui")
		operator.post("/sign-in", "token", "root").want(http.StatusSeeOther)
		operator.post(at("console") + "/disable").want(http.StatusSeeOther)
		portalCustomer(t, s, `"org":"portal"`, `"account":"portal-user"`).post(at("portal") + "/pause").want(http.StatusSeeOther)
		portalCustomer(t, s, `"org":"removed"`, `"account":"removed-user"`).post(at("removed") + "/delete").want(http.StatusSeeOther)
		s.Post("/v1"+at("resumed")+"/disable", "").Want(200)
		s.Post("/v1"+at("resumed")+"/enable", "").Want(200)
		s.Post("/v1"+at("rotated")+"/rotate-secret", "").Want(200)
		s.ChangeEndpoint(endpoints["moved"], h.Text("url", shop.URL("/new"))).Want(200)
		later := s.CreateEndpoint(shop.URL("/later"))
		s.Post("/v1/endpoints/"+later.ID+"/rotate-secret", "").Want(200)
		s.Try(http.MethodDelete, "/v1"+at("deleted"), "").Want(204)
		s.Kill()

		logs, err := filepath.Glob(filepath.Join(db.Dir, "audit*.jsonl"))
		h.Must(t, err)
		before := shop.Counts().Requests
		result := wantRun(db.World, env, "", 0, restore+" --json --crashed --audit "+strings.Join(logs, " "))
		restored := h.Lines[storage.Restored](t, result.Stdout)[0]
		if repeat := restored.ToRepeat; restored.Applied != (storage.Applied{
			Erasures: 2, Revocations: 4, Liftings: 2, Disablings: 5, Enablings: 1, Deletions: 2,
		}) || len(repeat) != 2 || repeat[0].EndpointID != endpoints["moved"] || !repeat[0].Disabled ||
			repeat[1].EndpointID != endpoints["rotated"] || !slices.Equal(repeat[1].Fields, []string{"secret"}) ||
			len(logs) < 2 || shop.Counts().Requests != before {
			t.Errorf("from %d files: %s", len(logs), result.Stdout)
		}

		s = servePolicy(db.World, callers, env...).As("root")
		for _, org := range []string{"returned", "rotated"} {
			s.AwaitDelivery(deliveries[org], wire.Retrying, 1)
		}
		signedOut.at(s).get("/").want(http.StatusUnauthorized, sessionIsOver)
		for _, org := range []string{"erased", "event"} {
			s.Get("/v1/deliveries/" + deliveries[org]).Want(404)
		}
		s.Get("/v1/events/evt_2?org=event").Want(200)
		for _, org := range []string{
			"revoked", "account", "briefly", "caller", "api", "console", "portal", "gone", "deleted", "removed", "resumed", "moved",
		} {
			if d := s.Delivery(deliveries[org]); d.Status != wire.Cancelled {
				t.Errorf("%s: %+v", org, d.DeliveryRow)
			}
		}
		for _, org := range []string{"erased", "deleted", "removed"} {
			s.Get("/v1" + at(org)).Want(404)
		}
		for org, reason := range map[string]string{
			"api": "manual", "console": "manual", "portal": "manual", "moved": "manual", "gone": "gone", "resumed": "",
		} {
			if e := s.Endpoint(endpoints[org]); e.DisabledReason != reason || (e.Status == wire.EndpointActive) != (reason == "") {
				t.Errorf("%s: %+v", org, e)
			}
		}
		s.Send(shop.URL("/"), `"org":"revoked"`).WantProblem(403, proxy.Revoked)
		s.Send(shop.URL("/"), `"account":"account-user"`).WantProblem(403, proxy.Revoked)
		s.As("leaked").Post("/v1/events", h.NewEvent()).WantProblem(403, proxy.Revoked)
		s.Try(http.MethodDelete, "/v1/revocations/"+revocation.ID, "").Want(204)
		for _, org := range []string{"revoked", "briefly", "forgiven"} {
			s.Send(shop.URL("/"), h.Text("org", org)).Want(200)
		}
		if left := itemsOf[wire.Revocation](s, "/v1/revocations"); len(left) != 2 {
			t.Errorf("%+v", left)
		}
	})
}

func TestServeRefusesABackupThatWasOnlyCopiedIntoPlace(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, db stored) {
		s := db.Serve(append(db.keys(h.MasterKey), portalOn)...)
		s.Publish(`"id":"evt_1"`)
		link := portalLink(s)
		env, restore := db.backUp()
		if db.url == "" {
			h.Must(t, os.Mkdir(filepath.Join(db.Dir, "restored"), 0o700))
			db.WriteFile("restored/postern.db", readFile(t, filepath.Join(db.Dir, "backup.db")))
			wantRun(db.World, env, "", 1, restore+" --as-is", "never replaces")
			restore = "restore restored/postern.db"
		}
		db.refusesToStart(env, "postern restore")
		wantRun(db.World, env, "", 2, restore, "--audit", "--as-is")
		wantRun(db.World, env, "", 0, restore+" --as-is", "is undone")
		s = db.Serve(append(env, portalOn)...)
		s.Get("/v1/events/evt_1").Want(200)
		portalStranger(t, s).get(link.RequestURI()).want(http.StatusUnauthorized)
	})
}

func TestARestoreStopsAtALogThatIsNotEnough(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	key := "POSTERN_MASTER_KEY=" + h.MasterKey
	var runs []string
	var stale string
	for _, org := range []string{"first", "second", "third"} {
		s := w.Serve(key)
		if org == "first" {
			stale = s.Stdout()
			s.Publish(`"org":"second"`, `"id":"evt_1"`)
			s.Publish(`"org":"kept"`, `"id":"evt_kept"`)
			wantRun(w, nil, "", 0, "backup backup.db")
		}
		s.Post("/v1/erasures", `{"org":"`+org+`"}`).Want(200)
		s.Stop()
		runs = append(runs, s.Stdout())
	}
	other := w.Serve("POSTERN_DATA_DIR=other")
	other.Post("/v1/erasures", `{"org":"kept"}`).Want(200)
	other.Stop()

	env, whole := []string{key, "POSTERN_DATA_DIR=restored"}, strings.Join(runs, "")
	for _, c := range [][2]string{
		{stale, "it ends at"},
		{strings.TrimPrefix(whole, stale), "give the earlier ones too"},
		{runs[1] + runs[2], "the latest server to start"},
		{runs[0] + runs[2], "lacks the lines of number 2"},
		{runs[0] + runs[1] + strings.SplitAfter(runs[2], "\n")[0], "add --crashed"},
		{other.Stdout(), "the latest server to start"},
		{strings.Replace(whole, `"org":"second"`, `"org":"other"`, 1), "does not verify"},
	} {
		wantRun(w, env, c[0], 1, "restore backup.db --audit -", c[1], "Nothing was restored")
		if left, _ := filepath.Glob(filepath.Join(w.Dir, "restored/*[^k]")); len(left) > 0 {
			t.Fatalf("left behind: %v", left)
		}
	}
	wantRun(w, env, whole, 1, "restore backup.db --audit - --public-key "+auditKeygen(w).PublicKey, "unsigned")
	wantRun(w, env, runs[2]+other.Stdout()+runs[0]+runs[1], 0, "restore backup.db --audit -", "applied 3 erasures")
	restored := w.Serve(env...)
	restored.Get("/v1/events/evt_1").Want(404)
	restored.Get("/v1/events/evt_kept").Want(200)
	wantRun(w, []string{key, "POSTERN_DATA_DIR=forced"}, runs[2], 0, "restore backup.db --audit - --force",
		"applied 1 erasure,", "was not checked")
}

func TestAStartSaysWhereItsDatabaseIsAndThatItIsNew(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, db stored) {
		where, _, _ := strings.Cut(strings.Replace(db.url, "postern@", "", 1), "?")
		where += " schema=postern_outbox"
		if db.url == "" {
			where = filepath.Join(db.Dir, "postern-data", "postern.db")
		}
		db.url = strings.Replace(db.url, "@", ":HIDDEN@", 1)
		for _, want := range []string{`WARN msg="the database is new`, `INFO msg="database opened"`} {
			s := db.Serve(db.keys(h.MasterKey)...)
			s.Stop()
			if log := s.Stderr(); !strings.Contains(log, want) || !strings.Contains(log, "database="+where+"\n") ||
				strings.Contains(log, "HIDDEN") {
				t.Errorf("want %s at %s:\n%s", want, where, log)
			}
		}
	})
}

func TestARestoreRefusesALogThatEndsBeforeTheBackupsServerStarted(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	key, file := "POSTERN_MASTER_KEY="+h.MasterKey, "POSTERN_AUDIT_LOG=audit.jsonl"
	w.Serve(key, file).Stop()
	archived, err := os.ReadFile(filepath.Join(w.Dir, "audit.jsonl"))
	h.Must(t, err)
	w.Serve(key, file).Publish()
	wantRun(w, nil, "", 0, "backup backup.db")
	wantRun(w, []string{key, "POSTERN_DATA_DIR=restored"}, string(archived), 1, "restore backup.db --audit -",
		"before the latest start")
}
