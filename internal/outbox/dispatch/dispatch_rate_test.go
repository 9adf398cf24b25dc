package dispatch

import (
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/ratelimit"
)

func TestARefundGivesBackItsOwnStart(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		window := slidingWindow{rate: ratelimit.Rate{Count: 2, Per: time.Minute}}
		first, _ := window.take()
		time.Sleep(time.Second)
		window.take()
		window.refund(first)
		if _, wait := window.take(); wait != 0 {
			t.Errorf("after the refund: %s", wait)
		}
		if _, wait := window.take(); wait < time.Minute {
			t.Errorf("a third start may come after %s", wait)
		}
	})
}
