package portal

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func TestAFloodOfStrangersWaitsForItsAnswers(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		for _, target := range []string{"/hooks", "/hooks//x", "/hooks/pages.css", "/hooks/nothing", "/hooks/enter"} {
			handler, err := New(Config{URL: "https://portal.lab/hooks"})
			if err != nil {
				t.Fatal(err)
			}
			ask := func(times int) time.Duration {
				start := time.Now()
				for range times {
					handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodHead, target, nil))
				}
				return time.Since(start)
			}
			if few, many := ask(100), ask(500); few != 0 || many < time.Second {
				t.Errorf("%s: the first 100 took %s, and 500 more %s", target, few, many)
			}
		}
	})
}

func TestAnOrganizationsScansTakeTurns(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		b, err := newBounds()
		if err != nil {
			t.Fatal(err)
		}
		var all sync.WaitGroup
		start := time.Now()
		for _, org := range []string{"acme", "acme", "acme", "other", "other"} {
			all.Go(func() {
				err := b.scan(t.Context(), org, func() error {
					time.Sleep(time.Second)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("they took %s", took)
		}
	})
}

func TestAScanDoesNotWaitLongBehindOthers(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		b, err := newBounds()
		if err != nil {
			t.Fatal(err)
		}
		var others sync.WaitGroup
		defer others.Wait()
		for n := range maxScanning {
			others.Go(func() {
				_ = b.scan(t.Context(), fmt.Sprint("org", n), func() error {
					time.Sleep(time.Minute)
					return nil
				})
			})
		}
		time.Sleep(time.Second)
		start := time.Now()
		err = b.scan(t.Context(), "acme", func() error { return nil })
		if err == nil || wire.AsProblem(err).Code != proxy.RateLimited || time.Since(start) != 10*time.Second {
			t.Errorf("after %s: %v", time.Since(start), err)
		}
	})
}

func TestAnOrganizationsScansTakeATenthOfTheTime(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		b, err := newBounds()
		if err != nil {
			t.Fatal(err)
		}
		var busy time.Duration
		read := func() error {
			time.Sleep(5 * time.Second)
			busy += 5 * time.Second
			return context.Canceled // A visitor who leaves halfway has taken the time all the same.
		}
		for start := time.Now(); time.Since(start) < time.Hour; {
			problem := wire.AsProblem(b.scan(t.Context(), "acme", read))
			if problem.Code != proxy.RateLimited {
				continue
			}
			if err := b.scan(t.Context(), "other", func() error { return nil }); err != nil || busy < time.Minute {
				t.Fatalf("refused after %s, and another organization got %v", busy, err)
			}
			time.Sleep(problem.RetryAfter)
		}
		if want := time.Minute + time.Hour/10; (busy - want).Abs() > 10*time.Second {
			t.Errorf("they took %s of an hour, want %s", busy, want)
		}
	})
}
