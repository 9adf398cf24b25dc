//go:build integration

package e2e_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"testing"

	h "github.com/postern/postern/internal/testenv"
)

func inboxRights(t *testing.T, g guest) {
	g.admin(`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon, PUBLIC;` +
		g.Run(nil, "", "inbox", "sql").Stdout)
	g.want(`SELECT has_table_privilege('anon', 'postern_inbox', 'SELECT, INSERT, UPDATE, DELETE')`, "false")
	env := []string{"POSTERN_INBOX_URL=" + g.as}
	g.admin(`GRANT SELECT, UPDATE ON postern_inbox TO :role`)
	g.stops(env, "GRANT SELECT, UPDATE, DELETE")
	g.admin(`GRANT DELETE ON postern_inbox TO :role; ALTER TABLE postern_inbox ENABLE ROW LEVEL SECURITY`)
	g.stops(env, "row-level security")
	g.admin(`CREATE POLICY reads ON postern_inbox FOR SELECT USING (true);
		CREATE POLICY tenant ON postern_inbox USING (org = current_setting('app.org', true))`)
	g.stops(env, "row-level security")

	g.admin(`CREATE POLICY postern ON postern_inbox TO :role USING (true)`)
	s := g.Serve(env...)
	g.insert("acme", "a")
	g.await(0)
	g.admin(`CREATE POLICY later ON postern_inbox AS RESTRICTIVE USING (org = 'nobody')`)
	s.Await("its rows wait.*row-level security")
	g.admin(`DROP POLICY later ON postern_inbox`)
	s.Await("works again")
	g.admin(`CREATE RULE keep AS ON DELETE TO postern_inbox DO INSTEAD NOTHING`)
	g.insert("acme", "b")
	s.Await("its rows wait.*a trigger or a rule")
	if got := fmt.Sprint(eventIDs(s, "")); got != "[a b]" {
		t.Errorf("published %s", got)
	}
}

func inboxURLAndSchema(t *testing.T, g guest) {
	table := g.Run(nil, "", "inbox", "sql").Stdout + `GRANT ALL ON postern_inbox TO :role;`
	g.admin(`CREATE SCHEMA "Shop"; GRANT USAGE ON SCHEMA "Shop" TO :role; SET search_path = "Shop";` + table)
	setting := func(url string) []string { return []string{"POSTERN_INBOX_URL=" + url} }
	pooled := g.server.Pooled(t, g.as, "transaction")
	g.stops(setting(g.as), "schema=Shop")
	g.stops(setting(g.as+"&sslidentity=a.p12"), "sslidentity")
	g.stops(setting(pooled+"&sslidentity=a.p12"), "sslidentity")
	g.stops(setting(g.as+"&sslmode=sometimes"), "sslmode")
	for option, cause := range map[string]string{
		"sslMode=Require": "refused TLS", "ssl=1": `"ssl"`, "require_auth=scram-sha-256": "require_auth",
		"default_transaction_read_only=on": "read-only",
	} {
		g.stops(setting(strings.Replace(g.as, "sslmode=disable", option, 1)), cause)
	}
	g.stops(setting(strings.Replace(g.as, g.role, "stranger", 1)), "stranger")

	g.admin(`SET search_path = public;` + table + `SET search_path = "Shop"`)
	g.stops(setting(g.as), "Shop, public")
	for i, url := range []string{
		g.as + "&schema=Shop&connection_limit=1", pooled + "&pgbouncer=true&schema=Shop", g.as + "&currentSchema=%22Shop%22",
		g.as + "&options=-c%20search_path=%22Shop%22&workaround=supabase-pooler.vercel",
	} {
		s := g.Serve(setting(url)...)
		g.insert("acme", fmt.Sprint("row", i))
		g.await(0)
		s.Stop()
	}

	// A server that is away is waited for, also behind a proxy that takes the connection and drops it, and in a failover.
	away := "127.0.0.1:" + h.FreePort(t)
	for _, url := range []string{
		"postgres://app@" + away + "/app", "postgres://app@" + brokenPostgres(t, func(net.Conn) {}) + "/app",
		strings.Replace(g.as, "@", "@"+away+",", 1) + "&default_transaction_read_only=on",
	} {
		s := g.Serve(setting(url)...)
		s.Await("its rows wait")
		s.Stop()
	}

	certificate, err := g.CA.Issue("localhost")
	h.Must(t, err)
	untrusted := brokenPostgres(t, func(conn net.Conn) {
		_, _ = conn.Write([]byte("S")) // Yes to TLS.
		_ = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*certificate}}).Handshake()
	})
	g.stops(setting("postgres://app@"+away+","+untrusted+"/app?sslmode=verify-full"), "x509")
}

// brokenPostgres returns the address of a server that reads a client's first message, answers, and hangs up.
func brokenPostgres(t *testing.T, answer func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 1024))
			answer(conn)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}
