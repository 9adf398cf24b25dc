package server

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime/debug"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// tunnelBytes and fetchBytes are about the most that one takes, when its peers are slow to read.
	tunnelBytes, fetchBytes = 64 << 10, 256 << 10
	// maxDefaultTunnels stays below the 28,000 ports from which Linux connects to one address.
	maxDefaultTunnels = 16_384
)

// boundTunnels settles how many tunnels and fetches may be open.
func (s *Server) boundTunnels(context.Context) error {
	fetches := bool(s.Settings.ProxyFetch) || s.Settings.CaptureListen.On()
	if !fetches && !bool(s.Settings.ProxyConnect) {
		return nil
	}
	var files syscall.Rlimit // Go has raised the soft limit to the hard one.
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	machine, _ := memlimit.ApplyFallback(memlimit.FromSystem, memlimit.Limit(math.MaxUint64))()
	memory := min(uint64(debug.SetMemoryLimit(-1)), machine/2) //nolint:gosec // -1 only reads the limit, which is positive.
	s.maxTunnels = cmp.Or(int(s.Settings.ProxyMaxTunnels), tunnelsThatFit(memory, files.Cur, fetches))
	s.Logger.Info("tunnels and fetches are bounded", "at_once", s.maxTunnels)
	if 2*uint64(s.maxTunnels) >= files.Cur { //nolint:gosec // A count is positive.
		s.Logger.Warn("POSTERN_PROXY_MAX_TUNNELS can use up the open files, as each takes two; raise ulimit -n", "limit", files.Cur)
	}
	return nil
}

// tunnelsThatFit leaves half of the open files for all else. It takes all of memory, which is
// Go's soft limit, and so already half of what the process may have.
func tunnelsThatFit(memory, files uint64, fetches bool) int {
	each := uint64(tunnelBytes)
	if fetches {
		each = fetchBytes
	}
	return int(max(1, min(memory/each, files/4, maxDefaultTunnels)))
}

// proxyConnections bounds a listener at which tunnels arrive, so that they leave connections for signed requests.
func (s *Server) proxyConnections() int {
	return max(maxConnections, maxConnections/2+s.maxTunnels)
}
