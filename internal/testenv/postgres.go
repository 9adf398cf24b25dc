package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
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
	settings  []string
	process   *Process
	databases atomic.Int64
}

// StartPostgres creates a cluster and starts it.
// Each of settings is a name=value of the server's.
func StartPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	p := newPostgres(t)
	p.settings = settings
	p.create()
	p.Start()
	return p
}

// emptyCluster is a folder to copy, which takes a tenth of the time of initdb.
var emptyCluster struct {
	sync.Mutex
	dir string
}

func (p *Postgres) create() {
	p.t.Helper()
	copyFolder := func(from, to string) {
		Must(p.t, exec.CommandContext(p.t.Context(), "cp", "-a", from+"/.", to).Run())
	}
	emptyCluster.Lock()
	defer emptyCluster.Unlock()
	if emptyCluster.dir != "" {
		copyFolder(emptyCluster.dir, p.dir)
		return
	}
	p.run("initdb", "--no-sync", "--auth=trust", "--username=postern", "--encoding=UTF8", "--locale=C", p.dir)
	if buildDir != "" { // Only Main has a folder that outlives a test.
		copyFolder(p.dir, filepath.Join(buildDir, "cluster"))
		emptyCluster.dir = filepath.Join(buildDir, "cluster")
	}
}

// StartStandby starts a copy that follows p, and takes no writes until it is promoted.
func (p *Postgres) StartStandby() *Postgres {
	p.t.Helper()
	standby := newPostgres(p.t)
	standby.run("pg_basebackup", "--no-sync", "--checkpoint=fast", "--write-recovery-conf", "-D", standby.dir,
		"-d", p.url("postgres"))
	standby.Start()
	return standby
}

// Promote makes a standby take writes.
func (p *Postgres) Promote() { p.run("pg_ctl", "promote", "-D", p.dir) }

// Demote restarts the server as a standby.
func (p *Postgres) Demote() {
	p.Crash()
	Must(p.t, os.WriteFile(filepath.Join(p.dir, "standby.signal"), nil, 0o644)) //nolint:gosec // Another user reads it.
	p.Start()
}

// Freeze stops the server and each of its sessions where they are, until thaw is called.
func (p *Postgres) Freeze() (thaw func()) {
	p.process.Freeze()
	p.process.AwaitFrozen()
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.process.PID()))
	Must(p.t, err)
	signal := func(signal syscall.Signal) {
		for child := range strings.FieldsSeq(string(children)) {
			pid, err := strconv.Atoi(child)
			Must(p.t, err)
			Must(p.t, syscall.Kill(pid, signal))
		}
	}
	signal(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() {
		signal(syscall.SIGCONT)
		p.process.Thaw()
	})
	p.t.Cleanup(thaw)
	return thaw
}

// Address returns the server's host and port.
func (p *Postgres) Address() string { return "127.0.0.1:" + p.port }

// Log returns what the server has logged since its latest start.
func (p *Postgres) Log() string { return p.process.Stderr() }

func (p *Postgres) run(name string, args ...string) {
	p.t.Helper()
	if output, err := p.command(name, args...).CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

func newPostgres(t testing.TB) *Postgres {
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
	args := []string{"-D", p.dir, "-p", p.port, "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="}
	for _, setting := range p.settings {
		args = append(args, "-c", setting)
	}
	p.process = Launch(p.t, p.command("postgres", args...))
	p.t.Cleanup(p.Crash)
	p.process.Await("ready to accept (read.only )?connections")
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
	name := fmt.Sprint("outbox_", p.databases.Add(1))
	conn, err := pgx.Connect(t.Context(), p.url("postgres"))
	Must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), "CREATE DATABASE "+name)
	Must(t, err)
	return p.url(name)
}

func (p *Postgres) url(database string) string {
	return "postgres://postern@" + p.Address() + "/" + database + "?sslmode=disable"
}

// Settings returns those of a replica on a new, empty database.
func (p *Postgres) Settings(t testing.TB) []string {
	t.Helper()
	return []string{"POSTERN_DATABASE_URL=" + p.NewDatabase(t), "POSTERN_MASTER_KEY=" + MasterKey}
}

// InOutbox ends the URL of a test's own connection, so that it sees the tables of this version or of a release.
const InOutbox = "&search_path=postern_outbox,public"

// PostgresClient runs a program such as pg_dump or psql, which must succeed.
func PostgresClient(t testing.TB, name string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), postgresProgram(name), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}
