package testenv

import (
	"os/exec"
	"testing"
)

// Redis is a real redis-server on loopback. It keeps nothing on disk.
type Redis struct {
	// Addr stays the same across restarts.
	Addr string

	t       testing.TB
	args    []string
	process *Process
}

// StartRedis starts a server, with args added to its command line, that lasts
// until the test ends. Only tests with the integration tag may call it.
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	// To redis-server, port 0 means no TCP at all.
	port := FreePort(t)
	r := &Redis{Addr: "127.0.0.1:" + port, t: t}
	r.args = append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()}, args...)
	r.Restart()
	return r
}

// URL returns a value for POSTERN_REDIS_URL.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Stop kills the server, so that connections are refused.
func (r *Redis) Stop() { r.process.Kill() }

// Pause makes the server hang with its connections open.
func (r *Redis) Pause() { r.process.Freeze() }

// Resume ends a Pause.
func (r *Redis) Resume() { r.process.Thaw() }

// Restart brings up an empty server, whether or not one is running.
func (r *Redis) Restart() {
	r.t.Helper()
	if r.process != nil {
		r.Stop()
	}
	r.process = Launch(r.t, exec.CommandContext(r.t.Context(), "redis-server", r.args...))
	r.process.Await("Ready to accept connections")
}
