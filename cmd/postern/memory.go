package main

import (
	"math"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// heedMemoryLimit has Go collect garbage early rather than pass half of the process's limit, of which
// it knows nothing by itself. The other half is for the code, SQLite and the sockets.
func heedMemoryLimit() error {
	_, err := memlimit.Set(memlimit.WithRatio(0.5), memlimit.WithProvider(func() (uint64, error) {
		ofGroup, _ := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.Limit(math.MaxUint64))()
		var ofData syscall.Rlimit
		err := syscall.Getrlimit(syscall.RLIMIT_DATA, &ofData)
		// This limit also counts pages that are mapped and not in use, such as those given back.
		return min(ofGroup, ofData.Cur/4*3), err
	}))
	return err
}
