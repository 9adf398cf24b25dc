//go:build integration

package e2e_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// guest is a role with no rights, and a database of somebody else's.
type guest struct {
	*h.World
	// application is a superuser's session.
	application
	server *h.Postgres
	// role and database are names, and as is the URL that has both.
	role, database, as string
}

func newGuest(t *testing.T, server *h.Postgres, databaseOptions string) guest {
	t.Helper()
	first := connectTo(t, server.NewDatabase(t))
	taken := first.conn.Config().Database
	g := guest{World: h.NewWorld(t), server: server, role: "role_" + taken, database: "app_" + taken}
	first.run(`CREATE ROLE ` + g.role + ` LOGIN`)
	first.run(`CREATE DATABASE ` + g.database + ` ` + databaseOptions)
	h.Must(t, first.conn.Close(t.Context()))
	g.application = connectTo(t, strings.Replace(first.url, taken, g.database, 1))
	g.as = strings.Replace(g.url, "postern@", g.role+":hunter2@", 1)
	return g
}

// admin runs statements in which :role and :database stand for the guest's.
func (g guest) admin(statements string) {
	g.t.Helper()
	g.run(strings.NewReplacer(":role", g.role, ":database", g.database).Replace(statements))
}

func (g guest) want(query, want string) {
	t := g.t
	t.Helper()
	var got string
	h.Must(t, g.conn.QueryRow(t.Context(), `SELECT (`+query+`)::text`).Scan(&got))
	if got != want {
		t.Errorf("%s gave %s, want %s", query, got, want)
	}
}

func (g guest) stops(env []string, want string) {
	t := g.t
	t.Helper()
	process := g.Spawn(env, "serve")
	h.Eventually(t, "the start ends", func() bool {
		return process.Exited() || strings.Contains(process.Stderr(), "listening")
	})
	if log := process.Stderr(); !process.Exited() || !strings.Contains(log, want) || strings.Contains(log, "hunter2") {
		t.Errorf("want a stop with %q: %s", want, log)
		process.Kill()
	}
}

// stores starts a server, which must find the events with all ids but the last, and stores that one.
func (g guest) stores(url string, ids ...string) {
	t := g.t
	t.Helper()
	s := g.Serve(settingsFor(url)...)
	defer s.Stop()
	s.Publish(`"id":"` + last(ids) + `"`)
	if got := eventIDs(s, ""); !slices.Equal(got, ids) {
		t.Errorf("the outbox has %v, want %v", got, ids)
	}
}

// applicationsTables have names that Postern uses too.
const applicationsTables = `CREATE TABLE IF NOT EXISTS events (name text); CREATE TABLE IF NOT EXISTS meta (name text);
	CREATE TABLE orgs (name text); CREATE TABLE subscriptions (plan text); CREATE TABLE goose_db_version (id int);
	INSERT INTO orgs VALUES ('theirs');`

func TestSomeoneElsesPostgreSQL(t *testing.T) {
	t.Parallel()
	server := h.StartPostgres(t, "fsync=off")
	connectTo(t, server.NewDatabase(t)).run(`CREATE ROLE anon`)
	for name, test := range map[string]func(*testing.T, guest){
		"the outbox stands beside the application's tables": outboxBesideTheApplication,
		"the outbox is found or the start stops":            outboxIsFound,
		"a role that may not create a schema":               outboxWithFewRights,
		"the outbox of schema 1 opens":                      releasedOutboxOpens((*h.World).ServeReleased),
		"the outbox of schema 9 opens": releasedOutboxOpens(func(w *h.World, env ...string) *h.Server {
			return h.Attach(w.SpawnRelease(h.LatestRelease, env, "serve"))
		}),
		"the role's defaults":                  outboxUnderDefaults(""),
		"the role's defaults behind PgBouncer": outboxUnderDefaults("transaction"),
		"the commands behind PgBouncer":        commandsBehindAPooler,
		"a migration that was cut off":         cutOffMigrationGoesOn,
		"a limit on connections":               outboxUnderAConnectionLimit,
		"the inbox's rights":                   inboxRights,
		"the inbox's URL and schema":           inboxURLAndSchema,
	} {
		t.Run(name, func(t *testing.T) { test(t, newGuest(t, server, "")) })
	}
	for _, encoding := range []string{"LATIN1", "SQL_ASCII", "EUC_JP"} {
		t.Run(encoding, func(t *testing.T) {
			textIn(t, newGuest(t, server, "TEMPLATE template0 ENCODING "+encoding), encoding)
		})
	}
}

func outboxBesideTheApplication(_ *testing.T, g guest) {
	// The release leaves postern_migrations behind when it fails to start here.
	g.admin(applicationsTables + `CREATE TABLE postern_migrations AS SELECT 1 AS id, 0 AS version_id, true AS is_applied;
		GRANT CREATE ON DATABASE :database TO :role; GRANT ALL ON SCHEMA public TO :role`)
	g.stores(g.as, "a")
	g.stores(g.as+"&schema=public&pgbouncer=true&connection_limit=1&pool_timeout=20", "a", "b")
	g.stores("jdbc:"+strings.Replace(g.as, "postgres:", "postgresql:", 1)+
		"&currentSchema=public&ApplicationName=shop&connectTimeout=10&reWriteBatchedInserts=true", "a", "b", "c")
	g.want(`SELECT count(*) FROM public.events`, "0")
	g.want(`SELECT count(*) FROM postern_outbox.events`, "3")
}

func outboxIsFound(_ *testing.T, g guest) {
	g.admin(`CREATE SCHEMA "It's" AUTHORIZATION :role; CREATE SCHEMA other AUTHORIZATION :role;
		ALTER ROLE :role SET search_path = "It's"`)
	g.stores(g.as, "a")
	g.admin(`ALTER ROLE :role SET search_path = other`)
	g.stores(g.as, "a", "b")
	g.stops(settingsFor(g.as+"&search_path=other"), `outbox_schema`)
	g.stores(g.as+"&outbox_schema=other", "c")
	g.admin(`ALTER ROLE :role RESET search_path`)
	g.stops(settingsFor(g.as), `It's, other`)

	url := g.as + "&outbox_schema=other"
	g.admin(`ALTER TABLE other.deliveries ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`)
	g.stops(settingsFor(url), "row-level security")
	g.admin(`REASSIGN OWNED BY :role TO postern`)
	g.stops(settingsFor(url), "lacks")
	g.admin(`ALTER ROLE :role SET default_transaction_read_only = on`)
	g.stops(settingsFor(url), "default_transaction_read_only")
}

func outboxWithFewRights(_ *testing.T, g guest) {
	g.stops(settingsFor(g.as), "CREATE SCHEMA postern_outbox AUTHORIZATION "+g.role)
	g.admin(`GRANT CREATE ON SCHEMA public TO :role; CREATE TABLE orgs (name text);
		CREATE INDEX events_by_type ON orgs (name)`)
	g.stops(settingsFor(g.as), "events_by_type, orgs")
	g.want(`SELECT to_regclass('postern_migrations') IS NULL`, "true")
	g.admin(`DROP TABLE orgs; ALTER DEFAULT PRIVILEGES FOR ROLE :role IN SCHEMA public GRANT ALL ON TABLES TO anon`)
	g.stores(g.as, "a")
	g.want(`SELECT has_table_privilege('anon', 'public.endpoints', 'SELECT, INSERT, UPDATE, DELETE')`, "false")
}

func cutOffMigrationGoesOn(_ *testing.T, g guest) {
	g.admin(`GRANT CREATE ON SCHEMA public TO :role`)
	h.Attach(g.SpawnRelease(h.LatestRelease, settingsFor(g.as), "serve")).Stop()
	g.admin(`SET ROLE :role; CREATE TABLE subscriptions (key bigint, endpoint_seq bigint, PRIMARY KEY (key, endpoint_seq));
		CREATE INDEX subscriptions_by_endpoint ON subscriptions (endpoint_seq)`)
	g.stores(g.as, "a")
	g.want(`SELECT count(*) FROM public.events`, "1")
}

func releasedOutboxOpens(serveReleased func(*h.World, ...string) *h.Server) func(*testing.T, guest) {
	return func(t *testing.T, g guest) {
		g.admin(`GRANT CREATE ON SCHEMA public TO :role`)
		shop := g.Receiver("shop", lab.ReceiverConfig{})
		old := serveReleased(g.World, settingsFor(g.as)...)
		old.CreateEndpoint(shop.URL("/"))
		id := old.Publish(`"id":"a"`).Deliveries[0].ID
		old.AwaitDelivery(id, wire.Delivered, 1)
		old.Stop()

		g.admin(applicationsTables + `ALTER ROLE :role SET search_path = elsewhere`)
		g.stops(settingsFor(g.as), "orgs")
		g.want(`SELECT max(version_id) < 10 FROM postern_migrations`, "true")
		g.admin(`CREATE SCHEMA postern_outbox AUTHORIZATION :role; ALTER ROLE :role RESET search_path`)
		s := g.Serve(settingsFor(g.as)...)
		s.AwaitDelivery(id, wire.Delivered, 1)
		s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
		s.Post("/v1/revocations", `{"org":"acme"}`).Want(201)
		g.want(`SELECT string_agg(name, '') FROM public.orgs`, "theirs")
		if stale := g.SpawnRelease(h.LatestRelease, settingsFor(g.as), "serve"); stale.Wait() == 0 ||
			!strings.Contains(stale.Stderr(), "newer version") {
			t.Error(stale.Stderr())
		}
	}
}

func outboxUnderDefaults(pooling string) func(*testing.T, guest) {
	return func(t *testing.T, g guest) {
		g.admin(applicationsTables + g.Run(nil, "", "inbox", "sql").Stdout +
			`GRANT CREATE ON DATABASE :database TO :role; GRANT ALL ON postern_inbox TO :role`)
		for _, setting := range []string{
			"default_transaction_isolation = serializable", "idle_in_transaction_session_timeout = 20",
			"statement_timeout = 400", "lock_timeout = 1", "bytea_output = escape", "client_encoding = WIN1252",
		} {
			g.admin(`ALTER DATABASE :database SET ` + setting)
		}
		url := g.as
		if pooling != "" {
			url = g.server.Pooled(t, url, pooling)
		}
		shop := g.Receiver("shop", lab.ReceiverConfig{})
		env := slices.Concat(settingsFor(url), h.NoBuckets, []string{"POSTERN_INBOX_URL=" + url})
		first, second := g.Spawn(env, "serve"), g.Spawn(env, "serve")
		fleet := []*h.Server{h.Attach(first), h.Attach(second)}
		fleet[0].CreateEndpoint(shop.URL("/"))
		// Serializable claims fail only when two meet, which is rare. This makes each of them fail.
		g.admin(`CREATE FUNCTION conflict() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE serialization_failure; END';
			CREATE TRIGGER conflict BEFORE UPDATE ON postern_outbox.deliveries
			WHEN (current_setting('transaction_isolation') <> 'read committed') EXECUTE FUNCTION conflict()`)

		g.admin(`BEGIN; LOCK postern_outbox.events, postern_inbox`)
		published := make(chan h.Reply, 1)
		go func() { published <- fleet[1].Post("/v1/events", h.NewEvent()) }()
		g.admin(`SELECT pg_sleep(0.6); COMMIT`)
		(<-published).Want(202)
		g.admin(`INSERT INTO postern_inbox (org, type, data)
			SELECT 'acme', 'order.paid', to_json(n) FROM generate_series(1, 200) AS n`)
		h.Eventually(t, "all arrive", func() bool { return len(shop.Requests()) == 201 })
		for _, s := range fleet {
			if s.Stop(); strings.Contains(s.Stderr(), "SQLSTATE") {
				t.Error(s.Stderr())
			}
		}
	}
}

func commandsBehindAPooler(t *testing.T, g guest) {
	g.admin(applicationsTables)
	url := g.server.Pooled(t, g.as, "transaction")
	g.stores("", "a")
	env := settingsFor(url)
	for _, command := range []string{"move", "rekey --servers-stopped", "restore --as-is"} {
		if result := g.Run(env, "", strings.Fields(command)...); result.Status != 0 {
			t.Fatalf("%s: %+v", command, result)
		}
	}
	g.stores(url, "a", "b")
	g.want(`SELECT count(*) FROM public.events`, "0")
}

func outboxUnderAConnectionLimit(t *testing.T, g guest) {
	g.admin(`GRANT CREATE ON DATABASE :database TO :role; ALTER ROLE :role CONNECTION LIMIT 5`)
	s := g.Serve(settingsFor(g.as)...)
	g.admin(`BEGIN; LOCK postern_outbox.events`)
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if reply := s.Get("/v1/events"); reply.Status != 200 {
				t.Errorf("%+v", reply)
			}
		})
	}
	g.admin(`SELECT pg_sleep(0.5); COMMIT`)
	calls.Wait()
}

func textIn(t *testing.T, g guest, encoding string) {
	g.admin(g.Run(nil, "", "inbox", "sql").Stdout + `GRANT CREATE ON DATABASE :database TO :role;
		GRANT ALL ON postern_inbox TO :role; ALTER ROLE :role SET client_encoding = UTF8`)
	env := append(settingsFor(g.as), "POSTERN_INBOX_URL="+g.as)
	if encoding == "EUC_JP" {
		g.stops(env, encoding)
		return
	}
	shop := g.Receiver("shop", lab.ReceiverConfig{})
	s := g.Serve(env...)
	s.CreateEndpoint(shop.URL("/"))
	s.Try(http.MethodPut, "/v1/event-types/order.paid", `{"description":"支払い €"}`)
	if got := s.Get("/v1/event-types/order.paid").Want(200); !strings.Contains(got.Body, "支払い €") {
		t.Errorf("%s", got.Body)
	}
	// The first is é in LATIN1, and no text at all in SQL_ASCII.
	g.admin(`INSERT INTO postern_inbox (org, type, data) VALUES ('acme', 'a', E'"\xe9"'), ('acme', 'a', '1')`)
	refused := map[string]int{"SQL_ASCII": 1}[encoding]
	g.await(refused)
	h.Eventually(t, "the rest arrive", func() bool { return len(shop.Requests()) == 2-refused })
}
