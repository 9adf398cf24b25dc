package budget

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

func TestAQueueTakesOrganizationsInTurnAndForgetsThem(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		q := NewQueue(1, 2)
		outcomes := make(chan string, 6)
		var running sync.WaitGroup
		start := func(org string, patience time.Duration) {
			running.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				done, err := q.Wait(ctx, Work{Org: org, Size: 1, Weight: 5})
				if err != nil {
					outcomes <- org + " refused"
					return
				}
				time.Sleep(time.Second)
				outcomes <- org
				done()
			})
			synctest.Wait()
		}
		for range 4 {
			start("busy", time.Hour)
		}
		start("hasty", time.Millisecond)
		start("other", time.Hour)
		running.Wait()
		close(outcomes)
		var got []string
		for outcome := range outcomes {
			got = append(got, outcome)
		}
		if want := []string{"busy refused", "hasty refused", "busy", "other", "busy", "busy"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if len(q.byOrg) > 0 {
			t.Errorf("it still keeps %v", q.byOrg)
		}
	})
}
