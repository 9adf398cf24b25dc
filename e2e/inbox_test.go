//go:build integration

package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// application is a session in the application's own database.
type application struct {
	t    *testing.T
	url  string
	conn *pgx.Conn
}

func connectTo(t *testing.T, url string) application {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	h.Must(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return application{t, url, conn}
}

func withInbox(t *testing.T, w *h.World) application {
	t.Helper()
	app := connectTo(t, h.StartPostgres(t).NewDatabase(t))
	app.run(strings.Repeat(w.Run(nil, "", "inbox", "sql").Stdout, 2))
	return app
}

func (a application) setting() string { return "POSTERN_INBOX_URL=" + a.url }

func (a application) run(statements string) {
	a.t.Helper()
	_, err := a.conn.Exec(a.t.Context(), statements)
	h.Must(a.t, err)
}

func (a application) insert(org, id string) {
	a.t.Helper()
	a.run(`INSERT INTO postern_inbox (org, type, data, id) VALUES ('` + org + `', 'order.paid', '1', '` + id + `')`)
}

// await waits until the table holds only rows that have been refused, so many of them, and returns their reasons.
func (a application) await(refused int) (reasons []string) {
	a.t.Helper()
	h.Eventually(a.t, fmt.Sprintf("the inbox holds just %d refused rows", refused), func() bool {
		found, _ := a.conn.Query(a.t.Context(), `SELECT coalesce(error, '') FROM postern_inbox ORDER BY seq`)
		var err error
		reasons, err = pgx.CollectRows(found, pgx.RowTo[string])
		h.Must(a.t, err)
		return len(reasons) == refused && !slices.Contains(reasons, "")
	})
	return reasons
}

// eventIDs are oldest first.
func eventIDs(s *h.Server, query string) (ids []string) {
	s.T.Helper()
	for cursor := ""; ; {
		page := h.Decode[wire.List[wire.EventRow]](s.Get("/v1/events?limit=1000" + query + cursor).Want(http.StatusOK))
		for _, event := range page.Items {
			ids = append(ids, event.ID)
		}
		if page.NextCursor == nil {
			slices.Reverse(ids)
			return ids
		}
		cursor = "&cursor=" + *page.NextCursor
	}
}

func TestInboxRowsBecomeExactlyOneEventEachThroughKills(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		app := withInbox(t, w)
		// While the test holds this lock, Postern stops at the worst moment: it has published, and not yet deleted.
		app.run(`CREATE FUNCTION stall_if_locked() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
			CREATE TRIGGER stall BEFORE DELETE ON postern_inbox EXECUTE FUNCTION stall_if_locked()`)
		r := start(app.setting())
		var want []string
		for kill := range 5 {
			found, _ := app.conn.Query(t.Context(), `INSERT INTO postern_inbox (org, type, data, ordering_key)
				SELECT 'acme', 'order.paid', to_json(n), 'order-' || n % 7
				FROM pg_advisory_lock(1), generate_series(1, 400) AS n RETURNING default_id`)
			ids, err := pgx.CollectRows(found, pgx.RowTo[string])
			h.Must(t, err)
			want = append(want, ids...)
			const stalled = ` FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`
			h.Eventually(t, "Postern is about to delete rows", func() (found bool) {
				h.Must(t, app.conn.QueryRow(t.Context(), `SELECT count(*) > 0`+stalled).Scan(&found))
				return found
			})
			for _, s := range r.all {
				s.Kill()
			}
			// The server would otherwise finish the statements that it already has.
			app.run(`SELECT pg_terminate_backend(pid, 60000)` + stalled + `; SELECT pg_advisory_unlock(1)`)
			for n := range r.all {
				r.crash(n)
			}
			app.await(0)
			if !slices.Equal(eventIDs(r.at(kill), ""), want) {
				t.Fatalf("after kill %d there are %d events for %d rows, or their order differs", kill+1,
					len(eventIDs(r.at(kill), "")), len(want))
			}
		}
	})
}

func TestTheInboxFollowsTheApplicationsTransactions(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		app, shop := withInbox(t, w), w.Receiver("shop", lab.ReceiverConfig{})
		s := start(app.setting(), "POSTERN_MAX_BODY=2KiB").at(0)
		s.CreateEndpoint(shop.URL("/"))
		app.run(example(t, "inbox.md", "sql"))
		h.Eventually(t, "the manual's row arrives", func() bool { return len(shop.Requests()) == 1 })
		d := itemsOf[wire.DeliveryRow](s, "/v1/deliveries")[0]
		if body := string(shop.Requests()[0].Body); !strings.HasSuffix(body, `"data":{"order": 42}}`) ||
			d.OrderingKey != "order-42" {
			t.Errorf("got %s for %+v", body, d)
		}

		late, undone := connectTo(t, app.url), connectTo(t, app.url)
		late.run(`BEGIN`)
		late.insert("other", "late")
		undone.run(`BEGIN`)
		undone.insert("other", "undone")
		app.run(`INSERT INTO postern_inbox (org, type, data, id) VALUES
			('other', 'order paid', '1', 'bad_type'), ('', 'a', '1', NULL), ('other', 'a', '1', 'no good'),
			('other', 'a', to_json(repeat('x', 4096)), NULL), ('other', 'a', (repeat('[', 600) || repeat(']', 600))::json, NULL),
			(' other ', 'a', '1', ' prompt '), ('other', 'a', '1', 'prompt'), ('other', 'a', '2', 'prompt')`)
		reasons := app.await(6)
		for i, want := range []string{
			"invalid_request: type: ", "invalid_request: org: ", "invalid_request: id: ", "too_large: data: ",
			`invalid_request: "data": nests`, "id_conflict: id: ",
		} {
			if !strings.HasPrefix(reasons[i], want) {
				t.Errorf("got %q, want %q", reasons[i], want)
			}
		}
		undone.run(`ROLLBACK`)
		late.run(`COMMIT`)
		app.await(6)
		app.run(`UPDATE postern_inbox SET type = 'order.paid', error = NULL WHERE id = 'bad_type'`)
		app.await(5)
		if got := fmt.Sprint(eventIDs(s, "&org=other")); got != "[prompt late bad_type]" {
			t.Errorf("published %s", got)
		}
	})
}

func TestInboxRowsHaveTheRightsOfOneCaller(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	app, reader := withInbox(t, w), callerLine("reader", "can: read")
	callers := "callers:\n" + reader + callerLine("Billing", "can: publish")
	env := []string{app.setting(), "POSTERN_POLICY_FILE=" + w.WriteFile("policy.yaml", callers)}
	for name, want := range map[string]string{"": "is needed", "nobody": "is not one of", "reader": "lacks publish"} {
		if got := w.Run(append(env, "POSTERN_INBOX_CALLER="+name), "", "serve").Stderr; !strings.Contains(got, want) ||
			!strings.Contains(got, "POSTERN_INBOX_CALLER: ") {
			t.Errorf("for %q: %s", name, got)
		}
	}
	s := w.Serve(append(env, "POSTERN_INBOX_CALLER= Billing ")...)
	app.insert("other", "foreign")
	app.insert("acme", "own")
	if reasons := app.await(1); !strings.Contains(reasons[0], "callers.Billing.orgs") {
		t.Error(reasons)
	}

	reload(w, s, "callers:\n"+reader)
	app.insert("acme", "meanwhile")
	s.Await("its rows wait.*POSTERN_INBOX_CALLER: is not one of")
	if got := fmt.Sprint(eventIDs(s.As("reader"), "")); got != "[own]" {
		t.Errorf("published %s", got)
	}
	reload(w, s, callers)
	app.await(1)
	if got := fmt.Sprint(eventIDs(s.As("reader"), "")); got != "[own meanwhile]" {
		t.Errorf("published %s", got)
	}
}

func TestInboxRowsWaitInOrderForAFullBacklog(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	open := make(chan struct{})
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(http.ResponseWriter, *http.Request) { <-open }})
	app := withInbox(t, w)
	s := w.Serve(app.setting(), "POSTERN_MAX_BACKLOG=2", "POSTERN_TIMEOUT=2m")
	s.CreateEndpoint(shop.URL("/"))
	for _, id := range []string{"a", "b", "c", "d"} {
		app.insert("acme", id)
	}
	app.insert("other", "e")
	if reasons := app.await(2); !strings.HasPrefix(reasons[0], "quota_exceeded: ") {
		t.Error(reasons)
	}
	close(open)
	app.await(0)
	if got := fmt.Sprint(eventIDs(s, "")); got != "[a b e c d]" {
		t.Errorf("published %s", got)
	}
	if refused := strings.Count(s.Stdout(), `"route":"inbox"`); refused != 2 {
		t.Errorf("%d audit lines for two rows that waited", refused)
	}
}

func TestTheApplicationsDatabaseBeingDownStopsNothingElse(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		postgres, shop := h.StartPostgres(t), w.Receiver("shop", lab.ReceiverConfig{})
		url := postgres.NewDatabase(t)
		s := start("POSTERN_INBOX_URL_FILE=" + w.WriteFile("inbox", url+"\r\n")).at(0)
		s.Await(`no table postern_inbox; run the statements that postern inbox sql prints`)
		connectTo(t, url).run(w.Run(nil, "", "inbox", "sql").Stdout)
		failing := func(s *h.Server, want float64) {
			h.Eventually(t, "the metric follows", func() bool { return s.Metric("postern_inbox_failing") == want })
		}
		failing(s, 0)
		postgres.Crash()
		failing(s, 1)
		s.Get("/readyz").Want(http.StatusOK)
		s.CreateEndpoint(shop.URL("/"))
		s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
		newcomer := w.Serve("POSTERN_INBOX_URL="+url, "POSTERN_DATA_DIR="+t.TempDir())
		failing(newcomer, 1)
		newcomer.Stop()

		postgres.Start()
		connectTo(t, url).insert("acme", "afterwards")
		h.Eventually(t, "the row arrives", func() bool { return len(shop.Requests()) == 2 })
		failing(s, 0)
	})
}
