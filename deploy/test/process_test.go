//go:build integration

package test

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// process is a program in the background, with both its streams in one file.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	log    string
	stdin  io.Closer
	exited chan struct{}
}

func (s shell) start(name string, args ...string) *process {
	s.t.Helper()
	log, err := os.CreateTemp(scratch, "log")
	must(s.t, err)
	defer log.Close()
	p := &process{t: s.t, cmd: s.command(name, args...), log: log.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.stdin, err = p.cmd.StdinPipe()
	must(s.t, err)
	must(s.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // Tests go by what it prints.
		close(p.exited)
	}()
	s.t.Cleanup(func() {
		<-p.exited // The end of the test kills it.
		if text := p.output(); s.t.Failed() {
			s.t.Logf("%s:\n%s", name, text[max(0, len(text)-3000):])
		}
	})
	return p
}

func (p *process) output() string { return read(p.t, p.log) }

// until is eventually, but gives up if the program ends.
func (p *process) until(what string, isTrue func() bool) {
	p.t.Helper()
	eventually(p.t, what, func() bool {
		select {
		case <-p.exited:
			p.t.Fatal("a program ended before ", what)
		default:
		}
		return isTrue()
	})
}

func (p *process) await(text string) *process {
	p.t.Helper()
	p.until("it prints "+text, func() bool { return strings.Contains(p.output(), text) })
	return p
}

func (p *process) kill() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Kill())
	<-p.exited
}

// finish ends the program's input, and returns all its output.
func (p *process) finish() string {
	p.t.Helper()
	must(p.t, p.stdin.Close())
	<-p.exited
	return p.output()
}
