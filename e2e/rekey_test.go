package e2e_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/outbox/store/seal"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// rollingFleet is replicas behind a load balancer, which drains one before it is restarted.
type rollingFleet struct {
	db       stored
	mu       sync.RWMutex
	replicas []*h.Server
}

func (f *rollingFleet) call(n int, method, path, body string) h.Reply {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.replicas[n%len(f.replicas)].Try(method, path, body)
}

// roll restarts each replica. If there is but one, calls wait for it.
func (f *rollingFleet) roll(env []string, between func()) {
	for range f.replicas {
		f.mu.Lock()
		oldest := f.replicas[0]
		f.replicas = f.replicas[1:]
		alone := len(f.replicas) == 0
		if !alone {
			f.mu.Unlock()
		}
		oldest.Client.CloseIdleConnections()
		oldest.Stop()
		fresh := f.db.Serve(env...)
		if !alone {
			f.mu.Lock()
		}
		f.replicas = append(f.replicas, fresh)
		f.mu.Unlock()
		between()
	}
}

// secretOf is the data of an event. A few are too large to be claimed with their row.
func secretOf(id string) string {
	if strings.HasSuffix(id, "00") {
		id = strings.Repeat(id, 6000)
	}
	return "PRIVATE-" + id
}

// privateShop answers with a secret of its own, and counts only bodies that are whole.
func privateShop(t *testing.T, w *h.World, arrived *h.Tally) h.Receiver {
	t.Helper()
	return w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get("Webhook-Id")
		if body, _ := io.ReadAll(r.Body); !bytes.Contains(body, []byte(`"`+secretOf(id)+`"`)) {
			t.Errorf("%s arrived as %.80q", id, body)
		}
		arrived.Add(id)
		_, _ = io.WriteString(w, "PRIVATE answer to "+id)
	}})
}

func privateEvent(id string) string { return h.NewEvent(`"id":"`+id+`"`, `"data":"`+secretOf(id)+`"`) }

// steadyLoad runs call from a few clients, with at most 20,000 numbers, until stop is called.
type steadyLoad struct {
	t       *testing.T
	done    atomic.Int64
	stopped atomic.Bool
	clients sync.WaitGroup
}

func startLoad(t *testing.T, call func(n int) error) *steadyLoad {
	t.Helper()
	l := &steadyLoad{t: t}
	var next atomic.Int64
	for range 6 {
		l.clients.Go(func() {
			for n := next.Add(1); n < 20_000 && !l.stopped.Load(); n = next.Add(1) {
				if err := call(int(n)); err != nil {
					t.Error(err)
					l.stopped.Store(true)
				}
				l.done.Add(1)
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

func (l *steadyLoad) await(calls int64) {
	l.t.Helper()
	calls += l.done.Load()
	h.Eventually(l.t, "the load goes on", func() bool { return l.done.Load() >= calls || l.stopped.Load() })
}

func (l *steadyLoad) stop() {
	l.stopped.Store(true)
	l.clients.Wait()
}

// underOldKey counts the bodies that name it.
func (db stored) underOldKey() (count int) {
	db.t.Helper()
	parsed, err := config.ParseMasterKey(h.MasterKey)
	h.Must(db.t, err)
	id, _ := hex.DecodeString(seal.MasterKey(parsed).ID())
	conn := db.open()
	defer conn.Close()
	h.Must(db.t, conn.QueryRow(`SELECT count(*) FROM events WHERE substr(body, 1, 4) = $1`, id).Scan(&count))
	return count
}

func TestTheMasterKeyChangesUnderLoad(t *testing.T) {
	onEachStore(t, func(t *testing.T, db stored) {
		var accepted, arrived h.Tally
		shop := privateShop(t, db.World, &arrived)
		fleet := &rollingFleet{db: db, replicas: []*h.Server{db.Serve(db.keys(h.MasterKey)...)}}
		if db.url != "" {
			fleet.replicas = append(fleet.replicas, db.Serve(db.keys(h.MasterKey)...))
		}
		e := fleet.replicas[0].CreateEndpoint(shop.URL("/PRIVATE"))
		direct := h.Decode[wire.Delivery](fleet.replicas[0].Post("/v1/deliveries",
			h.Draft(shop.URL("/PRIVATE"), `"id":"direct"`, `"payload":"PRIVATE-direct"`)).Want(202)).ID
		for n := range 12 { // Each is a step of its own, for a kill to fall between.
			fleet.replicas[0].Publish(`"org":"bulk"`, fmt.Sprintf(`"data":"%d%s"`, n, strings.Repeat("x", 600_000)))
		}
		load := startLoad(t, func(n int) error {
			id := fmt.Sprint("evt_", n)
			for replica := range 2 { // The repeat makes one replica open what the other has sealed.
				if reply := fleet.call(n+replica, "POST", "/v1/events", privateEvent(id)); reply.Status != 202 {
					return fmt.Errorf("a call failed: %+v", reply)
				}
			}
			accepted.Add(id)
			return nil
		})
		load.await(120)

		changing := db.keys(newKey, h.MasterKey)
		fleet.roll(db.keys(h.MasterKey, newKey), func() { load.await(20) })
		db.rekey(changing, 1, "restart them all")
		fleet.roll(changing, func() { load.await(20) })

		random := rand.New(rand.NewPCG(12, 4))
		for range 4 {
			before, rekey := db.underOldKey(), db.Spawn(changing, "rekey")
			h.Eventually(t, "it makes headway", func() bool { return db.underOldKey() < before || rekey.Exited() })
			time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
			if !rekey.Exited() {
				rekey.Kill()
			}
			t.Logf("%d of %d bodies are left under the old key", db.underOldKey(), before)
		}
		db.rekey(changing, 0, "the other keys can go")
		fleet.roll(db.keys(newKey), func() { load.await(20) })
		load.stop()

		s := fleet.replicas[0]
		s.AwaitEmptyBacklog()
		if lost := accepted.NotIn(&arrived); len(lost) > 0 || db.underOldKey() > 0 {
			t.Errorf("lost %v; %d bodies are under the old key", lost, db.underOldKey())
		}
		db.rekey(db.keys(newKey), 0, "and encrypted 0 under") // So the new key alone opens every value.
		oldest := itemsOf[wire.DeliveryRow](s, "/v1/deliveries?event_id=evt_1")[0].ID
		for _, id := range []string{direct, oldest} {
			s.Post("/v1/deliveries/"+id+"/redeliver", "").Want(202)
			if d := s.AwaitDelivery(id, wire.Delivered,
				2); d.Attempts[0].ResponseBody != "PRIVATE answer to "+d.EventID {
				t.Errorf("%+v", d)
			}
		}
		verifyStandard(t, e.Secret, last(shop.Requests()))
		if text := db.atRest(); strings.Contains(text, "PRIVATE") || !strings.Contains(text, "order.paid") {
			t.Error("a payload or an answer is readable, or the search cannot see the data")
		}
		s.Stop()
		db.refusesToStart(db.keys(h.MasterKey), "not the one that this database was written with")
	})
}

func TestAKeyThatIsStillNeededCannotBeDropped(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(_ *testing.T, db stored) {
		for _, env := range [][]string{db.keys(h.MasterKey), db.keys(newKey, h.MasterKey)} {
			s := db.Serve(env...)
			s.Publish()
			s.Stop()
		}
		db.refusesToStart(db.keys(newKey), "POSTERN_OTHER_MASTER_KEYS")
		db.refusesToStart(db.keys(h.MasterKey), "holds values under master key")
		db.refusesToStart(db.keys(newKey, h.MasterKey, "PRIVATE"), "OTHER_MASTER_KEYS: key 2 must be 32 bytes")
		db.rekey(db.keys(thirdKey, newKey), 1, "POSTERN_OTHER_MASTER_KEYS", "--servers-stopped")

		file := db.WriteFile("others", "\uFEFF"+h.MasterKey+" ,\r\n"+newKey+"\r\n")
		db.rekey(append(db.keys(thirdKey), "POSTERN_OTHER_MASTER_KEYS_FILE="+file), 0,
			`"sealed":2,"unreadable":0,"unreadable_rows":[],"still_in_use":[],"other_keys_can_go":true`,
			"--servers-stopped", "--json")
		db.Serve(db.keys(thirdKey)...).Stop()
	})
}
