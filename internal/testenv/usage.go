package testenv

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// PeakMiB returns the most memory that the process has had resident. It needs Linux.
func (p *Process) PeakMiB() float64 {
	p.T.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	Must(p.T, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	Must(p.T, err)
	return kib / 1024
}
