package e2e_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// Moving a value is also how these rows come to be bad.
func TestAMovedValueDoesNotOpenAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, db stored) {
		var status atomic.Int64
		status.Store(500)
		shop := db.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(int(status.Load()))
			_, _ = io.WriteString(w, "answer to "+r.Header.Get("Webhook-Id"))
		}})
		env := db.keys(h.MasterKey)
		s := db.Serve(env...)
		hourly := `"retry_schedule":["1h"]`
		good := s.CreateEndpoint(shop.URL("/good"), hourly)
		bad := s.CreateEndpoint(shop.URL("/bad"), hourly, `"event_types":["user"]`)
		ids := map[string]string{}
		for _, name := range []string{"good", "bad_body", "bad_answer"} {
			ids[name] = s.Publish(`"id":"`+name+`"`, `"data":"`+name+`"`).Deliveries[0].ID
		}
		both := s.Publish(`"id":"both"`, `"type":"user.made"`).Deliveries
		ids["both"], ids["bad_endpoint"] = both[0].ID, both[1].ID
		for _, name := range []string{"good_direct", "bad_direct"} {
			ids[name] = h.Decode[wire.Delivery](s.Post("/v1/deliveries",
				h.Draft(shop.URL("/"+name), `"id":"`+name+`"`, hourly)).Want(202)).ID
		}
		for _, id := range ids {
			s.AwaitDelivery(id, wire.Retrying, 1)
		}
		s.Stop()
		move := func(table, column, from, to string) {
			db.change(fmt.Sprintf(`UPDATE %s SET %s = (SELECT %[2]s FROM %[1]s WHERE id = $1) WHERE id = $2`,
				table, column), from, to)
		}
		move("events", "body", "good", "bad_body")
		move("endpoints", "sealed", good.ID, bad.ID)
		move("deliveries", "sealed", ids["good_direct"], ids["bad_direct"])
		move("deliveries", "attempts", ids["good"], ids["bad_answer"])
		for name, id := range ids { // All fall due, and the bad are first in the one lane.
			db.change(`UPDATE deliveries SET due_at = $1 WHERE id = $2`, int(name[0])+len(name), id)
		}
		status.Store(200)
		sentBefore := len(shop.Requests())

		s = db.Serve(append(env, portalOn)...)
		for _, name := range []string{"good", "good_direct", "both", "bad_answer"} {
			s.AwaitDelivery(ids[name], wire.Delivered, 2)
		}
		for _, name := range []string{"bad_body", "bad_direct", "bad_endpoint"} {
			h.Eventually(t, name+" is put off", func() bool {
				return s.Delivery(ids[name]).NextAttemptAt.Year() > 1970
			})
		}
		if d := s.Delivery(ids["bad_answer"]); d.Attempts[0].ResponseBody != "" ||
			len(shop.Requests()) != sentBefore+4 {
			t.Errorf("%d were sent; %+v", len(shop.Requests())-sentBefore, d)
		}
		s.Get("/v1/deliveries/"+ids["bad_body"]+"/payload").WantProblem(409, wire.WrongState)
		s.Post("/v1/events", h.NewEvent(`"id":"bad_body"`, `"data":"good"`)).WantProblem(409, wire.IDConflict)
		s.Try("PATCH", "/v1/endpoints/"+bad.ID, `{"name":"x"}`).WantProblem(409, wire.WrongState)
		s.Post("/v1/endpoints/"+bad.ID+"/preview", "").WantProblem(409, wire.WrongState)
		customer := portalCustomer(t, s)
		customer.get("/deliveries/"+ids["bad_body"]).want(200, "cannot be read").lacks("master key")
		customer.post("/endpoints/"+bad.ID+"/test").want(409, "cannot be read").lacks("master key")
		endpoints := itemsOf[wire.Endpoint](s, "/v1/endpoints")
		if len(endpoints) != 2 || !endpoints[0].Unreadable || endpoints[0].URL != "" || endpoints[1].Unreadable ||
			len(itemsOf[wire.DeliveryRow](s, "/v1/deliveries")) != len(ids) {
			t.Errorf("%+v", endpoints)
		}
		if later := s.Publish(`"type":"user.made"`).Deliveries; len(later) != 1 || later[0].EndpointID != good.ID {
			t.Errorf("%+v", later)
		}
		for _, id := range []string{"bad_body", bad.ID, ids["bad_direct"], ids["bad_answer"]} {
			s.Await("a row does not open.* id=" + id + "\n")
			db.rekey(env, 1, " "+id+" of organization acme")
		}
		if count := s.Metric("postern_unreadable_rows_total"); count != 4 {
			t.Errorf("%v rows are counted", count)
		}

		s.Try("DELETE", "/v1/endpoints/"+bad.ID, "").Want(204)
		s.Post("/v1/erasures", `{"org":"acme","event_id":"bad_body"}`).Want(200)
		s.Stop()
		// Retention takes all but the one that still waits, and an erasure takes that.
		s = db.Serve(append(env, "POSTERN_RETENTION=1s")...)
		h.Eventually(t, "one is left", func() bool { return len(itemsOf[wire.DeliveryRow](s, "/v1/deliveries")) == 1 })
		if erased := h.Decode[wire.Erased](s.Post("/v1/erasures", `{"org":"acme"}`).Want(200)); erased.Deliveries != 1 {
			t.Errorf("%+v", erased)
		}
		db.rekey(env, 0, "checked 0 values")
	})
}

func TestAnErasureIsFinishedWhenAReaderLeaves(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		db := newStored(t, "SQLite")
		s := db.Serve()
		// The id is not sealed, and lies beside the payload.
		s.Publish(`"id":"ERASED"`)
		onDisk := func() bool {
			// Not by this process, which would lose its locks on closing the files.
			found, _ := exec.Command("cat", db.Dir+"/postern-data/postern.db", db.Dir+"/postern-data/postern.db-wal").
				Output()
			return bytes.Contains(found, []byte("ERASED"))
		}
		backup, err := db.open().Begin()
		h.Must(t, err)
		h.Must(t, backup.QueryRow(`SELECT count(*) FROM events`).Scan(new(int)))
		s.Post("/v1/erasures", `{"org":"acme"}`).Want(200)
		if !onDisk() {
			t.Fatal("the reader kept nothing, so this shows nothing")
		}
		if restart {
			s.Kill()
			db.Serve()
		}
		h.Must(t, backup.Rollback())
		h.Eventually(t, "the bytes are gone", func() bool { return !onDisk() })
	}
}

func TestADatabaseErrorGoesToTheLogAndNotToTheCaller(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, db stored) {
		shop := db.Receiver("shop", lab.ReceiverConfig{})
		s := db.Serve(db.keys(h.MasterKey)...)
		_, err := db.open().Exec(`ALTER TABLE revocations RENAME TO mislaid`)
		h.Must(t, err)
		for _, reply := range []h.Reply{
			s.Get("/v1/revocations"), s.Post("/v1/events", h.NewEvent()), s.Send(shop.URL("/")),
		} {
			reply.WantProblem(503, proxy.Unavailable)
			if strings.Contains(reply.Body, "revocations") ||
				!strings.Contains(reply.Body, "log") {
				t.Error(reply.Body)
			}
		}
		s.Await(`level=ERROR msg="the database cannot be .*revocations`)
	})
}
