package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// MasterKey is a POSTERN_MASTER_KEY for tests.
const MasterKey = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="

// Postgres is a real server on a loopback port of its own.
type Postgres struct {
	t         testing.TB
	dir, port string
	owner     *syscall.Credential
	process   *Process
	databases atomic.Int64
}

// StartPostgres creates a cluster and starts it.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	dir, err := os.MkdirTemp("", "postern-postgres-") //nolint:usetesting // Another user must be able to reach it.
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p := &Postgres{t: t, dir: dir, port: FreePort(t)}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		nobody, err := user.Lookup("nobody")
		Must(t, err)
		id, err := strconv.ParseUint(nobody.Uid, 10, 31)
		Must(t, err)
		p.owner = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
		Must(t, os.Chown(dir, int(id), int(id)))
	}
	if output, err := p.command("initdb", "--no-sync", "--auth=trust", "--username=postern", "--encoding=UTF8",
		"--locale=C", dir).CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	p.Start()
	return p
}

// postgresProgram finds a server program, which Debian keeps off the PATH.
func postgresProgram(name string) string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		return found[len(found)-1]
	}
	return name
}

// HasPostgres reports whether [StartPostgres] can work here.
func HasPostgres() bool {
	_, err := exec.LookPath(postgresProgram("initdb"))
	return err == nil
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), postgresProgram(name), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

// Start starts the server, and waits until it takes connections.
func (p *Postgres) Start() {
	p.t.Helper()
	p.process = Launch(p.t, p.command("postgres", "-D", p.dir, "-p", p.port, "-c", "listen_addresses=127.0.0.1", "-c",
		"unix_socket_directories="))
	p.t.Cleanup(p.Crash)
	p.process.Await("ready to accept connections")
}

// Crash stops the server with no checkpoint, so that its next start must recover.
func (p *Postgres) Crash() {
	if !p.process.Exited() {
		p.process.Signal(syscall.SIGQUIT)
		p.process.Wait()
	}
}

// NewDatabase creates an empty database and returns its URL.
func (p *Postgres) NewDatabase(t testing.TB) string {
	t.Helper()
	url := func(name string) string {
		return "postgres://postern@127.0.0.1:" + p.port + "/" + name + "?sslmode=disable"
	}
	name := fmt.Sprint("outbox_", p.databases.Add(1))
	conn, err := pgx.Connect(t.Context(), url("postgres"))
	Must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), "CREATE DATABASE "+name)
	Must(t, err)
	return url(name)
}

// Settings returns those of a replica on a new, empty database.
func (p *Postgres) Settings(t testing.TB) []string {
	t.Helper()
	return []string{"POSTERN_DATABASE_URL=" + p.NewDatabase(t), "POSTERN_MASTER_KEY=" + MasterKey}
}
