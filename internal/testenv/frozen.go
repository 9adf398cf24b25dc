package testenv

import "syscall"

// AwaitFrozen returns once a [Process.Freeze] has stopped every thread. Call it once for each Freeze.
func (p *Process) AwaitFrozen() {
	p.T.Helper()
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	Must(p.T, err)
}
