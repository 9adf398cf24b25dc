package portal

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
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
