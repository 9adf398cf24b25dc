package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Pooled starts a PgBouncer before the server, which pools by "session" or by "transaction".
// It returns url, one of the server's, as it reads through that.
func (p *Postgres) Pooled(t testing.TB, url, mode string) string {
	t.Helper()
	port := FreePort(t)
	connections := map[string]int{"session": 50, "transaction": 6}[mode] // Few, so that clients must share.
	file := filepath.Join(p.dir, "pgbouncer-"+port+".ini")
	settings := fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%s user=postern
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = %s
default_pool_size = %d
server_login_retry = 1
`, p.port, port, mode, connections)
	Must(t, os.WriteFile(file, settings, 0o644)) //nolint:gosec // Another user reads it.
	program := "/usr/sbin/pgbouncer"             // Debian keeps it off a user's PATH.
	if _, err := os.Stat(program); err != nil {
		program = "pgbouncer"
	}
	Launch(t, p.command(program, file)).Await("process up")
	return strings.Replace(url, p.Address(), "127.0.0.1:"+port, 1)
}
