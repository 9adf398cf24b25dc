package proxy_test

import (
	"context"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/proxy"
)

// never is the delay of a receiver that hangs.
const never = time.Hour

// sim is a Proxy on simulated time. Its receiver waits for as long as the URL's
// query says.
type sim struct {
	*proxy.Proxy
	t       *testing.T
	network *lab.Sim
	// loops ends what [sim.repeat] started.
	loops     context.Context //nolint:containedctx // It lasts one test.
	stopLoops func()
	running   sync.WaitGroup

	mu       sync.Mutex
	attempts []proxy.Attempt
	// open counts the requests that the receiver has not answered yet.
	open, mostOpen int
}

func newSim(t *testing.T, config proxy.Config) *sim {
	t.Helper()
	s := &sim{t: t}
	s.network = must(lab.StartSim(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		s.countOpen(1)
		defer s.countOpen(-1)
		// A moment later, the receiver has also noticed the end of the request whose slot this one took.
		defer time.AfterFunc(time.Nanosecond, s.noteMostOpen).Stop()
		select {
		case <-time.After(must(time.ParseDuration(r.URL.RawQuery))):
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(func() { _ = s.network.Close() })
	config.Resolver, config.Dial, config.RootCAs = s.network, s.network.Dial, s.network.CA.Pool()
	config.Observe = func(_ context.Context, attempt proxy.Attempt) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.attempts = append(s.attempts, attempt)
	}
	s.Proxy = start(t, config)
	s.loops, s.stopLoops = context.WithCancel(t.Context())
	t.Cleanup(func() {
		s.stopLoops()
		s.running.Wait()
		slots := s.Stats().Slots
		s.mu.Lock() // Queued work is still arriving.
		defer s.mu.Unlock()
		if s.mostOpen > slots {
			t.Errorf("%d attempts were on the wire", s.mostOpen)
		}
	})
	return s
}

func (s *sim) countOpen(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += change
}

func (s *sim) noteMostOpen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mostOpen = max(s.mostOpen, s.open)
}

func to(org, host string, delay time.Duration) proxy.Request {
	return request(org, "https://"+host+"."+lab.Domain+"/?"+delay.String())
}

func (s *sim) send(request proxy.Request) proxy.Attempt { return s.Send(s.t.Context(), request) }

// repeat keeps callers sending until the test ends. next gets a count that no
// other send has.
func (s *sim) repeat(callers int, next func(n int) proxy.Request) {
	for caller := range callers {
		s.running.Go(func() {
			for n := caller; s.loops.Err() == nil; n += callers {
				s.Send(s.loops, next(n))
			}
		})
	}
}

// count counts the attempts of an organization that ended with a code.
func (s *sim) count(org string, code proxy.Code) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, attempt := range s.attempts {
		if attempt.Org == org && attempt.Code == code {
			count++
		}
	}
	return count
}

// queue has a sender of stored work make count copies of a request: it reserves a turn for up to four, and
// the next once they all have their slots.
func (s *sim) queue(org, host string, delay time.Duration, count int) {
	request := to(org, host, delay)
	request.Background = true
	s.running.Go(func() {
		for count > 0 {
			turn, err := s.Reserve(s.loops, "", proxy.Lane{Org: org, Host: host + "." + lab.Domain}, min(4, count))
			if err != nil {
				return
			}
			count -= len(turn)
			var waiting sync.WaitGroup
			waiting.Add(len(turn))
			for _, reserved := range turn {
				s.running.Go(func() {
					out := s.Begin(request)
					hasSlot := out.Check(s.loops) && out.AwaitSlot(s.loops, reserved, 3*time.Minute)
					reserved.Cancel()
					waiting.Done()
					if hasSlot {
						out.Send(s.loops)
					}
					out.End(s.loops)
				})
			}
			waiting.Wait()
		}
	})
	synctest.Wait()
}
