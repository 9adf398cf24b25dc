package simtime_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

// Under plain synctest, this crashes the race detector.
func TestTimersThatAreDueMayFireTogether(t *testing.T) {
	processors := runtime.GOMAXPROCS(0)
	simtime.Test(t, func(t *testing.T) {
		began := time.Now()
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				for range 20_000 {
					<-time.After(0)
				}
			})
		}
		group.Wait()
		if passed := time.Since(began); passed != 0 {
			t.Errorf("%v passed", passed)
		}
	})
	if left := runtime.GOMAXPROCS(0); left != processors {
		t.Errorf("%d processors are left of %d", left, processors)
	}
}
