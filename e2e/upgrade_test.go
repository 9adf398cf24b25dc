//go:build integration

package e2e_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func TestWhatTheReleaseStoredGoesOutByteForByte(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, db stored) {
		shop := db.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = io.WriteString(w, "PRIVATE answer")
		}})
		// This scheme signs the body alone, so the same secret gives the same header.
		options := []string{`"scheme":"github"`, `"secret":"PRIVATE secret"`, `"retry_schedule":["1h","1h","1h"]`}
		s := db.ServeReleased(db.keys(h.MasterKey)...)
		s.CreateEndpoint(shop.URL("/PRIVATE"), options...)
		ids := []string{
			s.Publish(`"data":{"a": "PRIVATE <é>",  "n": 12345678901234567890}`).Deliveries[0].ID,
			s.Publish(`"data":"` + strings.Repeat("PRIVATE", 20_000) + `"`).Deliveries[0].ID,
		}
		for _, body := range []string{`""`, `"PRIVATE\u0000\r\n"`} {
			ids = append(ids, h.Decode[wire.Delivery](s.Post("/v1/deliveries",
				h.Draft(shop.URL("/PRIVATE"), append(options, `"payload"`, `"body":`+body)...)).Want(202)).ID)
		}
		for _, id := range ids {
			s.AwaitDelivery(id, wire.Retrying, 1)
		}
		s.Stop()
		sent := map[string][]byte{}
		for _, request := range shop.Requests() {
			sent[request.Header.Get("X-Hub-Signature-256")] = request.Body
		}
		if len(sent) != len(ids) || !strings.Contains(db.atRest(), "PRIVATE <") {
			t.Fatalf("%d were sent, or the search cannot see the payloads", len(sent))
		}
		again := func(attempts int) {
			for _, id := range ids {
				s.Post("/v1/deliveries/"+id+"/redeliver", "").Want(202)
				d, request := s.AwaitDelivery(id, wire.Retrying, attempts), last(shop.Requests())
				if body, known := sent[request.Header.Get("X-Hub-Signature-256")]; !known ||
					!bytes.Equal(body, request.Body) || d.Attempts[0].ResponseBody != "PRIVATE answer" {
					t.Errorf("%.80q went out for %+v", request.Body, d)
				}
			}
		}

		changing := db.keys(newKey, h.MasterKey)
		s = db.Serve(changing...)
		again(2)
		db.rekey(changing, 0, "the other keys can go")
		if strings.Contains(db.atRest(), "PRIVATE") {
			t.Error("a payload or an answer is still readable")
		}
		s.Stop()
		s = db.Serve(db.keys(newKey)...)
		again(3)
	})
}

func TestTheAuditFileOfTheReleaseGoesOnSigned(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, pair := w.Receiver("shop", lab.ReceiverConfig{}), auditKeygen(w)
	const file = "POSTERN_AUDIT_LOG=audit.jsonl"
	s := w.ServeReleased(file)
	s.Send(shop.URL("/")).Want(200)
	s.Stop()
	s = w.Serve(file, "POSTERN_AUDIT_SIGNING_KEY="+pair.PrivateKey)
	s.Send(shop.URL("/")).Want(200)
	s.Stop()
	unsigned, err := filepath.Glob(filepath.Join(w.Dir, "audit-*"))
	h.Must(t, err)
	for command, want := range map[string]string{
		"verify " + unsigned[0]: "seq 1 to", "report --json " + unsigned[0]: `"delivered":2,`,
		"verify --public-key " + pair.PublicKey: "; 0 lines not covered",
	} {
		if got := w.Run(nil, "", strings.Fields("audit "+command+" audit.jsonl")...); got.Status != 0 ||
			!strings.Contains(got.Stdout, want) || strings.Contains(got.Stdout, "cleanly") {
			t.Errorf("%s: %+v", command, got)
		}
	}
}

func TestARollingUpgradeBesideTheRelease(t *testing.T) {
	db := newStored(t, "PostgreSQL")
	var accepted, arrived h.Tally
	shop, env := privateShop(t, db.World, &arrived), db.keys(h.MasterKey)
	old := h.Attach(db.SpawnRelease(h.LatestRelease, env, "serve"))
	old.CreateEndpoint(shop.URL("/"), `"retry_schedule":["1h"]`)
	publishAt := func(s *h.Server, prefix string) *steadyLoad {
		return startLoad(t, func(n int) error {
			id := fmt.Sprint(prefix, n)
			if reply := s.Post("/v1/events", privateEvent(id)); reply.Status != 202 {
				return fmt.Errorf("a call failed: %+v", reply)
			}
			accepted.Add(id)
			return nil
		})
	}
	atOld := publishAt(old, "old_")
	atOld.await(50)

	current := db.Serve(env...)
	atNew := publishAt(current, "new_")
	atNew.await(150)
	atOld.await(50)
	atOld.stop()
	old.Client.CloseIdleConnections()
	old.Stop()
	atNew.stop()

	current.AwaitEmptyBacklog()
	if lost := accepted.NotIn(&arrived); len(lost) > 0 || arrived.Repeats() > 0 {
		t.Errorf("lost %v, and %d repeats", lost, arrived.Repeats())
	}
}

func TestAReplicaThatLacksAKeyDropsNothing(t *testing.T) {
	t.Parallel()
	db := newStored(t, "PostgreSQL")
	shop := db.Receiver("shop", lab.ReceiverConfig{})
	behind, changing := db.Serve(db.keys(h.MasterKey)...), db.keys(newKey, h.MasterKey)
	db.Serve(changing...).CreateEndpoint(shop.URL("/"))
	behind.Post("/v1/events", h.NewEvent()).WantProblem(503, proxy.Unavailable)
	behind.Await("add it to POSTERN_OTHER_MASTER_KEYS")

	// A lock stops the rekey in mid-walk, for the replica that is behind to write meanwhile.
	behind.Publish(`"org":"other"`)
	holder, err := db.open().Begin()
	h.Must(t, err)
	_, err = holder.Exec(`SELECT FROM events FOR UPDATE`)
	h.Must(t, err)
	rekey, watcher := db.Spawn(changing, "rekey"), db.open()
	h.Eventually(t, "the rekey waits", func() (waits bool) {
		h.Must(t, watcher.QueryRow(`SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'transactionid' `+
			`AND NOT granted)`).
			Scan(&waits))
		return waits
	})
	behind.Publish(`"org":"third"`)
	h.Must(t, holder.Rollback())
	if rekey.Wait() != 1 || !strings.Contains(rekey.Stdout(), "keep the other keys") {
		t.Error(rekey.Stdout(), rekey.Stderr())
	}
	db.refusesToStart(db.keys(newKey), "holds values under master key")
}

func TestARekeyDoesNotMigrateUnderTheRelease(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(_ *testing.T, db stored) {
		env := db.keys(h.MasterKey)
		old := db.ServeReleased(env...)
		db.rekey(env, 1, "upgrade the servers first")
		old.Stop()
		db.ServeReleased(env...).Stop()
	})
}

// As the rows grow, SQLite moves them between pages, and leaves copies that secure_delete does not reach.
func TestARekeyOfAStoppedServerLeavesNoStrayCopies(t *testing.T) {
	t.Parallel()
	db := newStored(t, "SQLite")
	env := db.keys(h.MasterKey)
	old := db.ServeReleased(env...)
	old.Publish()
	old.Stop()
	conn := db.open()
	_, err := conn.Exec(`PRAGMA secure_delete = ON;
		CREATE TEMP TABLE copy AS SELECT events.* FROM events, json_each('[0` + strings.Repeat(",0", 3000) + `]');
		UPDATE copy SET seq = seq + rowid, id = id || rowid,
			body = CAST(replace(hex(zeroblob(1 + rowid * rowid * 7919 % 97)), '00', 'PRIVATE') AS BLOB);
		INSERT INTO events SELECT * FROM copy ORDER BY rowid * 7919 % 3001`)
	h.Must(t, errors.Join(err, conn.Close()))

	s := db.Serve(env...)
	db.rekey(env, 0, "stop the server and rekey once more")
	s.Stop()
	if !strings.Contains(db.atRest(), "PRIVATE") {
		t.Fatal("these rows leave no stray copy, so the test shows nothing")
	}
	db.rekey(env, 0, "and encrypted 0 under")
	if strings.Contains(db.atRest(), "PRIVATE") {
		t.Error("a payload is still readable")
	}
	db.Serve(env...).Publish()
}
