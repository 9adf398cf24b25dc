package proxy_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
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
				s.queue(ownOrg(n), fmt.Sprint("h", n), never, 100_000)
			}
		},
		"a backlog over many new hosts": func(s *sim) {
			for n := range 1000 {
				s.queue("bad", fmt.Sprint("h", n), never, 100)
			}
		},
		"a backlog of answers just short of slow": func(s *sim) { s.queue("bad", "h", 900*time.Millisecond, 100_000) },
		"backlogs whose DNS hangs": func(s *sim) {
			s.slowDNS(func(host string) time.Duration {
				return map[bool]time.Duration{true: 3 * time.Second}[host[0] == 'h']
			})
			for n := range 200 {
				s.queue("bad", fmt.Sprint("h", n), never, 100)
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
					s.queue("good", "shop", quick, 1)
					time.Sleep(250 * time.Millisecond)
					if s.count("good", proxy.Delivered) != before+1 {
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
		s.queue("queued", "slow", 2*time.Second, 1000)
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
		s.queue("bad", "h", never, 1000)
		time.Sleep(time.Minute)
		s.queue("good", "shop", quick, 1)
		time.Sleep(2 * time.Minute)
		if s.count("good", proxy.Delivered) != 2 {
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
		for n := range 30 { // Answers that came at the very same time would leave the order to Go's scheduler.
			s.queue("wide", fmt.Sprint("h", n), 50*time.Millisecond-time.Duration(n), 1000)
		}
		s.queue("narrow", "h", 50*time.Millisecond, 1000)
		time.Sleep(10 * time.Second)
		if wide, narrow := s.count("wide", proxy.Delivered)-30, s.count("narrow", proxy.Delivered); min(wide,
			narrow) < 200 || wide+narrow < 580 {
			t.Errorf("%d and %d of 600", wide, narrow)
		}
	})
}

func TestSharedTurnsDoNotHoldUpASend(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		const orgs, answer = 200, 2 * time.Millisecond
		const roundOfSingleTurns = orgs * answer / 3
		s := newSim(t, proxy.Config{})
		for n := range orgs {
			s.queue(fmt.Sprint("org", n), "h", answer, 1000)
		}
		for n := range 4 {
			time.Sleep(300 * time.Millisecond)
			attempt := s.send(to(fmt.Sprint("org", 50*n), "h", answer))
			// It waits for the turn of its organization's backlog, and then for its own.
			if waited := attempt.Phases.SlotWait.Duration; attempt.Code != proxy.Delivered || waited > 3*roundOfSingleTurns {
				t.Errorf("%s after %s", attempt.Code, waited)
			}
		}
	})
}

func TestCallersShareTheSlotsBeforeTheirOrganizationsDo(t *testing.T) {
	for _, answer := range []time.Duration{50 * time.Millisecond, 2 * time.Second} {
		simtime.Test(t, func(t *testing.T) {
			rules := labPolicy.Rules()
			rules.Callers = map[string]policy.HostRules{"wide": {}, "narrow": {}}
			withCallers := must(policy.New(rules))
			s := newSim(t, proxy.Config{Concurrency: 4, Policy: func() *policy.Policy { return withCallers }})
			as := func(caller, org string) proxy.Request {
				request := to(org, "h", answer)
				request.Caller = caller
				return request
			}
			s.repeat(30, func(n int) proxy.Request { return as("wide", fmt.Sprint("made-up", n%30)) })
			s.repeat(4, func(int) proxy.Request { return as("narrow", "only") })
			time.Sleep(100 * answer)
			if delivered := s.count("only", proxy.Delivered); delivered < 180 || delivered > 220 {
				t.Errorf("answers in %s: the caller with one organization had %d of 400", answer, delivered)
			}
		})
	}
}

func TestSlotsDoNotIdleWhileStoredWorkGetsReady(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		const slots, answer, watch = 16, 50 * time.Millisecond, 2 * time.Second
		s := newSim(t, proxy.Config{Concurrency: slots})
		s.slowDNS(func(string) time.Duration { return 10 * time.Millisecond })
		for n := range 40 {
			s.queue("acme", fmt.Sprint("h", n), answer, 1000)
		}
		time.Sleep(time.Second)
		before := s.count("acme", proxy.Delivered)
		time.Sleep(watch)
		if made, allowed := s.count("acme", proxy.Delivered)-before, int(slots*watch/answer); made < allowed-slots {
			t.Errorf("%d deliveries, where the slots allow %d", made, allowed)
		}
	})
}
