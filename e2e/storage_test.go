package e2e_test

import (
	"database/sql"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func folderContents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	h.Must(t, err)
	contents := map[string]string{}
	for _, entry := range entries {
		contents[entry.Name()] = readFile(t, filepath.Join(dir, entry.Name()))
	}
	return contents
}

func TestKillLosesNoAcceptedEvent(t *testing.T) {
	w := h.NewWorld(t)
	var arrived h.Tally
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: arrived.Handler(2 * time.Millisecond), Forgetful: true})
	s := w.Serve(h.NoBuckets...)
	s.CreateEndpoint(shop.URL("/"), `"retry_schedule":["1h"]`)

	var accepted h.Tally
	var serial atomic.Int64
	for round := range 10 {
		var load sync.WaitGroup
		for range 8 {
			load.Go(func() {
				for range 2000 {
					id := fmt.Sprint("evt_", serial.Add(1))
					if s.Post("/v1/events", h.NewEvent(`"id":"`+id+`"`)).Status != 202 {
						return
					}
					accepted.Add(id)
				}
			})
		}
		before := arrived.Len()
		h.Eventually(t, "work is flowing", func() bool {
			return accepted.Len() > 40*(round+1) && arrived.Len() > before
		})
		s.Kill()
		load.Wait()
		s = w.Serve(h.NoBuckets...)
	}
	// With the next retry an hour off, this also shows that no crash spent an attempt.
	s.AwaitEmptyBacklog()
	if lost := accepted.NotIn(&arrived); len(lost) > 0 {
		t.Errorf("%d of %d were lost, such as %s", len(lost), accepted.Len(), lost[0])
	}
}

func TestAnOutageOfOurResolverSpendsNothing(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	s.CreateEndpoint(shop.URL("/"), `"disable_after":1`, `"retry_schedule":[]`)
	w.DNS.Intercept(lab.ServerFailure)
	s.Send(shop.URL("/")).WantProblem(503, proxy.Unavailable)
	before, id := w.DNS.Lookups(shop.Host), s.Publish().Deliveries[0].ID
	h.Eventually(t, "it has been tried twice", func() bool { return w.DNS.Lookups(shop.Host) >= before+2 })
	s.Await("deliveries are waiting.*POSTERN_DNS_SERVERS")
	if s.Metric(
		`postern_attempts_total{code="unavailable",kind="delivery"}`) == 0 {
		t.Error("the stall is not counted")
	}
	w.DNS.Intercept(nil)
	s.AwaitDelivery(id, wire.Delivered, 1)
}

func TestSecretsAreEncryptedAtRest(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: lab.Status(500)})
	o := startTokenWorld(w)
	s := w.Serve()
	hidden := []string{`"scheme":"github"`, `"secret":"HIDDEN secret"`, `"headers":{"X-Key":"HIDDEN"}`}
	e := s.CreateEndpoint(shop.URL("/HIDDEN"), hidden...)
	s.Post("/v1/endpoints/"+e.ID+"/rotate-secret", `{"secret":"HIDDEN again"}`).Want(200)
	s.CreateEndpoint(o.shop.URL("/"), `"org":"other"`, `"filter":"data != 'HIDDEN'"`, `"transform":"'HIDDEN'"`,
		oauth2Of(o.login.URL("/HIDDEN")), tlsOf(w, "ann", h.Text("ca", "HIDDEN\n"+string(w.CA.PEM()))))
	s.AwaitDelivery(s.Publish(`"org":"other"`).Deliveries[0].ID, wire.Delivered, 1)
	s.AwaitDelivery(s.Publish(`"id":"visible"`, `"data":"HIDDEN"`).Deliveries[0].ID, wire.Retrying, 1)
	s.Post("/v1/deliveries", h.Draft(shop.URL("/HIDDEN"), hidden...)).Want(202)

	stored := fmt.Sprint(folderContents(t, filepath.Join(w.Dir, "postern-data")))
	s.Stop()
	if strings.Contains(stored+s.Stdout()+s.Stderr(), "HIDDEN") || !strings.Contains(stored, "visible") {
		t.Error("a secret is stored or logged as it is, or the search cannot see the data")
	}
}

func TestAStartThatMustNotGoOnChangesNothing(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	dir := filepath.Join(w.Dir, "postern-data")
	refused := func(want string, env ...string) {
		t.Helper()
		before := folderContents(t, dir)
		result := w.Run(env, "", "serve")
		after := folderContents(t, dir)
		if result.Status != 2 || !strings.Contains(result.Stderr, want) || !maps.Equal(before, after) {
			t.Errorf("want %q and no change: %+v", want, result)
		}
	}
	s := w.Serve()
	s.Publish()
	s.Freeze() // Even its reads move marks in a file.
	s.AwaitFrozen()
	refused("another Postern is using it")
	s.Thaw()
	s.Stop()
	refused("not the one that this database was written with", "POSTERN_MASTER_KEY="+h.MasterKey)
	moved := filepath.Join(w.Dir, "moved.key")
	h.Must(t, os.Rename(filepath.Join(dir, "master.key"), moved))
	refused("master key is missing")
	w.Serve("POSTERN_MASTER_KEY_FILE=" + moved).Stop()

	db, err := sql.Open("sqlite", filepath.Join(dir, "postern.db"))
	h.Must(t, err)
	_, err = db.Exec("INSERT INTO postern_migrations (version_id, is_applied) VALUES (9999, 1)")
	h.Must(t, err)
	h.Must(t, db.Close())
	refused("from a newer version", "POSTERN_MASTER_KEY_FILE="+moved)
}

func TestABackupOfALiveDatabaseResumes(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: lab.Status(500)})
	s := w.Serve("POSTERN_MASTER_KEY=" + h.MasterKey)
	e, id := s.CreateEndpoint(shop.URL("/")), s.Publish().Deliveries[0].ID
	s.AwaitDelivery(id, wire.Retrying, 1)
	h.Must(t, os.Mkdir(filepath.Join(w.Dir, "restored"), 0o700))
	for _, want := range []int{0, 1} { // It never overwrites.
		if result := w.Run(nil, "", "backup", "restored/postern.db"); result.Status != want {
			t.Fatalf("%+v", result)
		}
	}
	env := []string{"POSTERN_MASTER_KEY=" + h.MasterKey, "POSTERN_DATA_DIR=restored"}
	if result := w.Run(env, "", "restore", "restored/postern.db", "--as-is"); result.Status != 0 {
		t.Fatalf("%+v", result)
	}
	restored := w.Serve(env...)
	restored.Post("/v1/deliveries/"+id+"/redeliver", "").Want(202)
	restored.AwaitDelivery(id, wire.Retrying, 2)
	verifyStandard(t, e.Secret, last(shop.Requests()))
}

func TestWithNoDatabaseNothingIsWritten(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	// Not even root can make a folder inside a file.
	unwritable, before := "POSTERN_DATA_DIR=ca.pem/data", folderContents(t, w.Dir)
	if result := w.Run([]string{unwritable}, "", "serve"); result.Status != 2 ||
		!strings.Contains(result.Stderr, "POSTERN_DATABASE_URL=off") {
		t.Errorf("%+v", result)
	}
	s := w.Serve(unwritable, "POSTERN_DATABASE_URL=Off")
	s.Send(shop.URL("/")).Want(200)
	s.Post("/v1/events", h.NewEvent()).WantProblem(404, wire.NotFound)
	s.Stop()
	if !maps.Equal(before, folderContents(t, w.Dir)) {
		t.Error("something was written")
	}
}
