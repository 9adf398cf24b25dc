package testenv

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a program that runs until it is stopped, or the test ends. Its
// output goes to files, as in production.
type Process struct {
	T              testing.TB
	cmd            *exec.Cmd
	stdout, stderr string
	exited         chan struct{}
}

// Spawn starts a command of the binary.
func (w *World) Spawn(env []string, args ...string) *Process {
	w.T.Helper()
	return Launch(w.T, w.Command(context.Background(), env, args...))
}

// Launch starts any program. It captures the streams that cmd leaves unset.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	dir := t.TempDir()
	stdout, err := os.CreateTemp(dir, "stdout")
	Must(t, err)
	defer stdout.Close()
	stderr, err := os.CreateTemp(dir, "stderr")
	Must(t, err)
	defer stderr.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = stderr
	}
	Must(t, cmd.Start())

	p := &Process{T: t, cmd: cmd, stdout: stdout.Name(), stderr: stderr.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The status is read from ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		log := p.Stderr()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Error("the process raced or panicked")
		}
		if t.Failed() {
			t.Logf("standard error of %v:\n%s", cmd.Args, log[max(0, len(log)-8<<10):])
		}
	})
	return p
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns all that the process has written there.
func (p *Process) Stdout() string { return p.read(p.stdout) }

// Stderr returns all that the process has written there.
func (p *Process) Stderr() string { return p.read(p.stderr) }

func (p *Process) read(path string) string {
	content, err := os.ReadFile(path)
	Must(p.T, err)
	return string(content)
}

// Await waits for a match in either stream, and returns its last group.
func (p *Process) Await(pattern string) string {
	p.T.Helper()
	wanted := regexp.MustCompile(pattern)
	var match []string
	Eventually(p.T, "the process prints "+pattern, func() bool {
		exited := p.Exited()
		match = wanted.FindStringSubmatch(p.Stderr() + p.Stdout())
		if match == nil && exited {
			p.T.Fatalf("the process ended without printing %s", pattern)
		}
		return match != nil
	})
	return match[len(match)-1]
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) {
	p.T.Helper()
	Must(p.T, p.cmd.Process.Signal(signal))
}

// Freeze stops the process where it is.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// AwaitFrozen returns once a [Process.Freeze] has stopped every thread. Call it once for each Freeze.
func (p *Process) AwaitFrozen() {
	p.T.Helper()
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	Must(p.T, err)
}

// Thaw ends a Freeze.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.T.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.T.Fatal("gave up waiting until the process ends")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.T.Helper()
	p.Signal(syscall.SIGTERM)
	if status := p.Wait(); status != 0 {
		p.T.Fatalf("exit status %d after SIGTERM", status)
	}
}

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.exited
}

// Settings returns the environment that the process was started with.
func (p *Process) Settings() []string { return p.cmd.Env }
