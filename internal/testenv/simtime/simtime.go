// Package simtime runs tests on simulated time.
package simtime

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

var oneAtATime sync.Mutex

// Test is [synctest.Test] on one processor. In Go 1.26 the timers of a bubble
// share one context of the race detector, which crashes if two threads fire
// timers at once.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, test)
}
