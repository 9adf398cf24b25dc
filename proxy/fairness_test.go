package proxy_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
	"github.com/postern/postern/resolver"
)

const quick = 20 * time.Millisecond

func (s *sim) slowDNS(delay func(host string) time.Duration) {
	s.network.SetLookup(func(ctx context.Context, host string) (resolver.Answer, error) {
		select {
		case <-time.After(delay(host)):
		case <-ctx.Done():
		}
		return resolver.Answer{Addrs: []netip.Addr{lab.SimAddr}}, ctx.Err()
	})
}

func TestAQuickReceiverIsNeverHeldUp(t *testing.T) {
	seenToHang := func(s *sim, org func(int) string) {
		for n := range 50 {
			s.send(to(org(n), fmt.Sprint("h", n), never))
		}
	}
	ownOrg := func(n int) string { return fmt.Sprint("org", n%50) }
	for name, trouble := range map[string]func(s *sim){
		"50 organizations that hang": func(s *sim) {
			seenToHang(s, ownOrg)
			s.repeat(50, func(n int) proxy.Request { return to(ownOrg(n), fmt.Sprint("h", n%50), never) })
		},
		"50 of its own hosts that hang": func(s *sim) {
			seenToHang(s, func(int) string { return "good" })
			s.repeat(50, func(n int) proxy.Request { return to("good", fmt.Sprint("h", n%50), never) })
		},
		"its own hanging hosts, while another sends": func(s *sim) {
			s.repeat(1, func(int) proxy.Request { time.Sleep(time.Second); return to("other", "h", quick) })
			time.Sleep(2 * time.Second)
			s.repeat(10, func(n int) proxy.Request { return to("good", fmt.Sprint("h", n%10), never) })
		},
		"a host that alternates": func(s *sim) {
			s.repeat(10, func(n int) proxy.Request {
				return to("bad", "h", [2]time.Duration{quick, never}[(n/10+n)%2])
			})
		},
		"a busy host that suddenly hangs": func(s *sim) {
			turns := time.Now().Add(3 * time.Second)
			s.repeat(10, func(int) proxy.Request {
				if time.Now().Before(turns) {
					return to("bad", "h", 100*time.Millisecond)
				}
				return to("bad", "h", never)
			})
		},
		"a new hanging subdomain each time": func(s *sim) {
			s.repeat(20, func(n int) proxy.Request { return to("bad", fmt.Sprint("h", n), never) })
		},
		"backlogs that hang": func(s *sim) {
			seenToHang(s, ownOrg)
			for n := range 50 {
				s.offer(ownOrg(n), fmt.Sprint("h", n), never, 100_000)
			}
		},
		"a backlog over many new hosts": func(s *sim) {
			for n := range 1000 {
				s.offer("bad", fmt.Sprint("h", n), never, 100)
			}
		},
		"a backlog of answers just short of slow": func(s *sim) { s.offer("bad", "h", 900*time.Millisecond, 100_000) },
		"backlogs whose DNS hangs": func(s *sim) {
			s.slowDNS(func(host string) time.Duration {
				return map[bool]time.Duration{true: 3 * time.Second}[host[0] == 'h']
			})
			for n := range 200 {
				s.offer("bad", fmt.Sprint("h", n), never, 100)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simtime.Test(t, func(t *testing.T) {
				s := newSim(t, proxy.Config{})
				good := to("good", "shop", quick)
				s.send(good)
				trouble(s)
				for i := range 40 {
					if attempt := s.send(good); attempt.Code != proxy.Delivered ||
						attempt.Duration > 250*time.Millisecond {
						t.Fatalf("send %d: %s after %s; %+v", i, attempt.Code, attempt.Duration, s.Stats())
					}
					time.Sleep(333 * time.Millisecond)
					before := s.count("good", proxy.Delivered)
					s.offer("good", "shop", quick, 1)
					if time.Sleep(250 * time.Millisecond); s.count("good", proxy.Delivered) != before+1 {
						t.Fatalf("queued delivery %d was held up; %+v", i, s.Stats())
					}
				}
			})
		})
	}
}

func TestOneSlowAnswerDoesNotCostAHostItsPlace(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{})
		for range 8 {
			s.send(to("good", "shop", quick))
		}
		s.repeat(20, func(n int) proxy.Request { return to("bad", fmt.Sprint("h", n), never) })
		s.send(to("good", "shop", 2*time.Second))
		if attempt := s.send(to("good", "shop", quick)); attempt.Duration != quick {
			t.Errorf("it took %s", attempt.Duration)
		}
	})
}

func TestASlowButHealthyHostIsNotStarved(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{SlotWait: time.Minute})
		// Its own organization keeps a slot busy, and others' hanging hosts keep the rest.
		s.send(to("mixed", "fast", 200*time.Millisecond))
		s.repeat(3, func(int) proxy.Request { return to("mixed", "fast", 200*time.Millisecond) })
		s.repeat(4, func(n int) proxy.Request { return to(fmt.Sprint("bad", n%4), "h", never) })
		s.offer("queued", "slow", 2*time.Second, 1000)
		for i := range 5 {
			if attempt := s.send(to("mixed", "slow", 2*time.Second)); attempt.Code != proxy.Delivered {
				t.Fatalf("send %d: %s", i, attempt.Detail)
			}
		}
		if delivered := s.count("queued", proxy.Delivered); delivered < 4 {
			t.Errorf("the queue delivered %d meanwhile", delivered)
		}
	})
}

func TestSlowDNSDoesNotStarveALaneBehindLongHangs(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{Timeout: 30 * time.Second})
		s.send(to("good", "other", quick))
		s.slowDNS(func(host string) time.Duration {
			return map[bool]time.Duration{true: 300 * time.Millisecond}[host[0] == 's']
		})
		s.offer("bad", "h", never, 1000)
		time.Sleep(time.Minute)
		s.offer("good", "shop", quick, 1)
		if time.Sleep(2 * time.Minute); s.count("good", proxy.Delivered) != 2 {
			t.Errorf("it still waits; %+v", s.Stats())
		}
	})
}

func TestOrganizationsShareEvenlyHoweverManyHostsTheyHave(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{})
		for n := range 30 {
			s.send(to("wide", fmt.Sprint("h", n), 50*time.Millisecond))
		}
		for n := range 30 {
			s.offer("wide", fmt.Sprint("h", n), 50*time.Millisecond, 1000)
		}
		s.offer("narrow", "h", 50*time.Millisecond, 1000)
		time.Sleep(10 * time.Second)
		if wide, narrow := s.count("wide", proxy.Delivered)-30, s.count("narrow", proxy.Delivered); min(wide,
			narrow) < 200 || wide+narrow < 580 {
			t.Errorf("%d and %d of 600", wide, narrow)
		}
	})
}

func TestAQueueKeepsTheSlotsFullWithoutGoingStale(t *testing.T) {
	for _, c := range []struct {
		answer time.Duration
		least  int
	}{{50 * time.Millisecond, 570}, {2 * time.Second, 7}} {
		simtime.Test(t, func(t *testing.T) {
			s := newSim(t, proxy.Config{})
			s.slowDNS(func(string) time.Duration { return 20 * time.Millisecond })
			s.offer("acme", "shop", c.answer, 100_000)
			time.Sleep(10 * time.Second)
			if delivered := s.count("acme", proxy.Delivered); delivered < c.least {
				t.Errorf("answers in %s: %d delivered", c.answer, delivered)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, attempt := range s.attempts {
				if wait := attempt.Phases.SlotWait.Duration; wait > 250*time.Millisecond {
					t.Fatalf("answers in %s: one was pulled %s before its turn", c.answer, wait)
				}
			}
		})
	}
}

func TestAThrottledQueueGetsItsRateWithoutSpinning(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{
			Limiter: orgLimiter(ratelimit.Limit{Rate: ratelimit.Rate{Count: 10, Per: time.Second}, Burst: 5}),
		})
		b := s.offer("acme", "shop", quick, 100_000)
		time.Sleep(20 * time.Second)
		if delivered := s.count("acme", proxy.Delivered); delivered < 195 || delivered > 205 ||
			b.pulls() > 4*delivered || s.count("acme", proxy.RateLimited) > 0 {
			t.Errorf("%d delivered from %d pulled", delivered, b.pulls())
		}
	})
}

func TestDispatchRateHoldsInEveryWindow(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{DispatchRate: ratelimit.Rate{Count: 10, Per: time.Minute}})
		s.offer("a", "shop", quick, 30)
		s.offer("b", "slow", 2*time.Second, 20)
		time.Sleep(6 * time.Minute)
		if s.send(to("now", "shop", quick)).Duration != quick || len(s.attempts) != 51 {
			t.Fatalf("%d attempts", len(s.attempts))
		}
		for _, first := range s.attempts[:50] {
			inWindow := 0
			for _, other := range s.attempts[:50] {
				if apart := other.Phases.Exchange.Start.Sub(first.Phases.Exchange.Start); apart >= 0 &&
					apart <= time.Minute {
					inWindow++
				}
			}
			if inWindow > 10 {
				t.Fatalf("%d began in one minute", inWindow)
			}
		}
	})
}
