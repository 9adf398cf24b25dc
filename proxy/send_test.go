package proxy_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
)

// occupy holds the only slot for a while.
func (s *sim) occupy(delay time.Duration) {
	s.running.Go(func() { s.send(to("other", "h", delay)) })
	synctest.Wait()
}

func TestWhatChangesDuringTheWaitIsSeenBeforeSigning(t *testing.T) {
	strict := must(policy.New(policy.Rules{}))
	for want, change := range map[proxy.Code]error{
		policy.AddressDenied: nil, proxy.Revoked: proxy.ErrRevoked, proxy.Unavailable: errors.New("disk full"),
	} {
		simtime.Test(t, func(t *testing.T) {
			var changed atomic.Bool
			s := newSim(t, proxy.Config{
				Concurrency: 1,
				Policy: func() *policy.Policy {
					if changed.Load() && change == nil {
						return strict
					}
					return labPolicy
				},
				Authorize: func(context.Context, proxy.Sender) (proxy.Confirm, error) {
					return func(context.Context) error { return map[bool]error{true: change}[changed.Load()] }, nil
				},
			})
			s.occupy(2 * time.Second)
			time.AfterFunc(time.Second, func() { changed.Store(true) })
			if attempt := s.send(to("acme", "shop", quick)); attempt.Code != want || attempt.Address.IsValid() {
				t.Errorf("got %+v, want %s", attempt, want)
			}
		})
	}
}

func TestWhatChangesDuringASlowAnnouncementIsSeen(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		var announced proxy.Attempt
		s := newSim(t, proxy.Config{
			Announce: func(attempt proxy.Attempt) error {
				time.Sleep(time.Second)
				announced = attempt
				return nil
			},
			Authorize: func(context.Context, proxy.Sender) (proxy.Confirm, error) {
				return func(context.Context) error { return map[bool]error{true: proxy.ErrRevoked}[announced.ID != ""] }, nil
			},
		})
		if got := s.send(to("acme", "shop", quick)); got.Code != proxy.Revoked || got.Address.IsValid() || got.ID != announced.ID {
			t.Errorf("got %+v", got)
		}
	})
}

func TestBusySpendsNoToken(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{
			Concurrency: 1, SlotWait: time.Second,
			Limiter: orgLimiter(ratelimit.Limit{Rate: ratelimit.Rate{Count: 1, Per: time.Hour}, Burst: 1}),
		})
		s.occupy(3500 * time.Millisecond)
		for _, want := range []proxy.Code{proxy.Busy, proxy.Busy, proxy.Busy, proxy.Delivered, proxy.RateLimited} {
			if attempt := s.send(to("acme", "shop", quick)); attempt.Code != want {
				t.Fatalf("got %+v, want %s", attempt, want)
			}
		}
	})
}

func TestAFetchThatIsGivenUpSpendsNoToken(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{
			Limiter: orgLimiter(ratelimit.Limit{Rate: ratelimit.Rate{Count: 1, Per: time.Hour}, Burst: 1}),
		})
		request := to("acme", "shop", quick)
		fetch := s.BeginFetch(proxy.FetchRequest{Sender: request.Sender, Method: http.MethodGet, URL: request.URL})
		_, allowed := fetch.Check(t.Context())
		if attempt := fetch.End(t.Context()); !allowed || attempt.Code != proxy.Unavailable {
			t.Fatalf("%+v", attempt)
		}
		for _, want := range []proxy.Code{proxy.Delivered, proxy.RateLimited} {
			if attempt := s.send(request); attempt.Code != want {
				t.Errorf("got %s, want %s", attempt.Code, want)
			}
		}
	})
}

func TestWaitingBodiesHaveABudget(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{Concurrency: 1})
		s.occupy(time.Second)
		large := to("acme", "shop", quick)
		large.Body = make([]byte, 10<<20)
		for range 5 {
			s.running.Go(func() { s.send(large) })
		}
		synctest.Wait()
		if busy := s.count("acme", proxy.Busy); busy != 3 {
			t.Errorf("%d were busy; %+v", busy, s.Stats())
		}
		others := large
		others.Org = "other"
		if attempt := s.send(others); attempt.Code != proxy.Delivered {
			t.Errorf("another organization's: %s", attempt.Detail)
		}
		s.running.Wait()
		if attempt := s.send(large); attempt.Code != proxy.Delivered {
			t.Errorf("afterwards: %s", attempt.Detail)
		}
	})
}

func TestTheTimeoutIsEightSecondsAndIdleConnectionsExpire(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{})
		if attempt := s.send(to("acme", "h", never)); attempt.Code != proxy.Timeout ||
			attempt.Duration != 8*time.Second {
			t.Errorf("%+v", attempt)
		}
		s.send(to("acme", "shop", quick))
		warm := s.Stats().IdleConnections
		time.Sleep(time.Minute)
		if warm != 1 || s.Stats().IdleConnections != 0 {
			t.Errorf("%d idle connections, then %d", warm, s.Stats().IdleConnections)
		}
	})
}

func TestShutdownCutsOffOnlyWhenItsTimeIsUp(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{})
		s.running.Go(func() { s.send(to("finishes", "h", time.Second)) })
		s.running.Go(func() { s.send(to("hangs", "h", never)) })
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		s.send(to("late", "h", quick))
		if s.count("finishes", proxy.Delivered)+s.count("hangs", proxy.Unavailable)+s.count("late",
			proxy.Unavailable) != 3 {
			t.Errorf("%+v", s.attempts)
		}
	})
}

func TestWaitingSendsAreBoundedInNumber(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{})
		for range 1100 {
			s.running.Go(func() { s.send(to("acme", "shop", never)) })
		}
		time.Sleep(time.Second)
		if busy := s.count("acme", proxy.Busy); busy < 50 || busy > 100 {
			t.Errorf("%d were busy; %+v", busy, s.Stats())
		}
	})
}

func TestNoStepCanBeLeftOut(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s, ctx := newSim(t, proxy.Config{}), t.Context()
		for name, steps := range map[string]func(*proxy.Outgoing){
			"the check": func(out *proxy.Outgoing) { out.AwaitSlot(ctx, nil, 0) },
			"the slot":  func(out *proxy.Outgoing) { out.Check(ctx) },
			"a refusal": func(out *proxy.Outgoing) {
				out.Check(ctx)
				out.AwaitSlot(ctx, nil, 0)
				out.Permit(errors.New("undecided"))
			},
		} {
			out := s.Begin(to("acme", "shop", quick))
			steps(out)
			out.Send(ctx)
			if attempt := out.End(ctx); attempt.Code != proxy.Unavailable || attempt.Address.IsValid() ||
				len(s.Stats().OnWire) > 0 {
				t.Errorf("past %s: %+v", name, attempt)
			}
		}
	})
}
