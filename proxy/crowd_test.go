package proxy_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/proxy"
)

const (
	timeout = 8 * time.Second
	prompt  = 250 * time.Millisecond
)

// crowds are 50 organizations, never seen before, that all hang at once.
var crowds = map[string]func(s *sim){
	"sending": func(s *sim) {
		s.repeat(50, func(n int) proxy.Request { return to(fmt.Sprint("org", n%50), "h", never) })
	},
	"queued": func(s *sim) {
		for n := range 50 {
			s.queue(fmt.Sprint("org", n), "h", never, 1000)
		}
	},
}

func besideEachCrowd(t *testing.T, test func(s *sim, crowd func(*sim))) {
	t.Helper()
	for name, crowd := range crowds {
		t.Run(name, func(t *testing.T) {
			simtime.Test(t, func(t *testing.T) { test(newSim(t, proxy.Config{}), crowd) })
		})
	}
}

// wantPrompt has the organization "good" send and queue five a second for a while.
func (s *sim) wantPrompt(watch time.Duration) {
	s.t.Helper()
	for start := time.Now(); time.Since(start) < watch; {
		if attempt := s.send(to("good", "shop", quick)); attempt.Code != proxy.Delivered || attempt.Duration > prompt {
			s.t.Fatalf("at %s: %s after %s; %+v", time.Since(start), attempt.Code, attempt.Duration, s.Stats())
		}
		time.Sleep(130 * time.Millisecond)
		before := s.count("good", proxy.Delivered)
		s.queue("good", "shop", quick, 1)
		time.Sleep(prompt)
		if s.count("good", proxy.Delivered) != before+1 {
			s.t.Fatalf("at %s: a queued delivery was held up; %+v", time.Since(start), s.Stats())
		}
	}
}

func TestAnUnseenCrowdDoesNotHoldUpAQuickHost(t *testing.T) {
	besideEachCrowd(t, func(s *sim, crowd func(*sim)) {
		s.send(to("good", "shop", quick))
		crowd(s)
		s.wantPrompt(30 * time.Second)
	})
}

func TestRestoredQuickLanesServeAtOnce(t *testing.T) {
	besideEachCrowd(t, func(before *sim, crowd func(*sim)) {
		changed := before.RestoreQuickLanes(nil)
		before.send(to("good", "shop", quick))
		for _, delay := range []time.Duration{quick, never, never} {
			before.send(to("org0", "h", delay))
		}
		<-changed
		kept := slices.Collect(maps.Keys(before.QuickLaneChanges()))
		if len(kept) != 1 {
			before.t.Fatalf("%d lanes changed", len(kept))
		}

		after := newSim(before.t, proxy.Config{})
		after.RestoreQuickLanes(kept)
		crowd(after)
		time.Sleep(time.Millisecond)
		after.wantPrompt(20 * time.Second)
	})
}

func TestFlakyHostsDoNotHoldUpAQuickOne(t *testing.T) {
	for _, oneIn := range []int{2, 4, 10, 50} {
		t.Run(fmt.Sprint("one in ", oneIn), func(t *testing.T) {
			simtime.Test(t, func(t *testing.T) {
				s := newSim(t, proxy.Config{})
				s.send(to("good", "shop", quick))
				var mu sync.Mutex
				random := rand.New(rand.NewPCG(1, uint64(oneIn)))
				s.repeat(10, func(n int) proxy.Request {
					mu.Lock()
					defer mu.Unlock()
					delay := quick
					if random.IntN(oneIn) == 0 {
						delay = never
					}
					return to(fmt.Sprint("flaky", n%5), "h", delay)
				})
				for n := range 5 {
					for s.count(fmt.Sprint("flaky", n), proxy.Timeout) < 2 {
						time.Sleep(time.Second)
					}
				}
				s.wantPrompt(time.Minute)
			})
		})
	}
}

func TestOneHangDoesNotCostAHostItsPlace(t *testing.T) {
	besideEachCrowd(t, func(s *sim, crowd func(*sim)) {
		s.send(to("good", "shop", quick))
		crowd(s)
		s.send(to("good", "shop", never))
		s.wantPrompt(10 * time.Second)
	})
}

func TestAHostThatHasMendedIsQuickAgain(t *testing.T) {
	for name, repay := range map[string]func(s *sim){
		"by time": func(*sim) { time.Sleep(500 * time.Second) },
		"by answers": func(s *sim) {
			for range 500 {
				s.send(to("good", "shop", 0))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simtime.Test(t, func(t *testing.T) {
				s := newSim(t, proxy.Config{})
				for range 20 {
					s.send(to("good", "shop", never))
				}
				repay(s)
				s.send(to("good", "shop", quick))
				crowds["queued"](s)
				s.wantPrompt(2 * time.Second)
			})
		})
	}
}

func TestANewcomerBehindACrowdStartsWithinATimeout(t *testing.T) {
	for _, othersAreQuick := range []bool{false, true} {
		besideEachCrowd(t, func(s *sim, crowd func(*sim)) {
			if othersAreQuick {
				s.send(to("known", "shop", quick))
			}
			crowd(s)
			for n := range 4 {
				time.Sleep(time.Duration(n)*3*time.Second + time.Millisecond)
				sender, queuer := fmt.Sprint("sender", n), fmt.Sprint("queuer", n)
				if attempt := s.send(to(sender, "shop", quick)); attempt.Code != proxy.Delivered ||
					attempt.Phases.SlotWait.Duration > timeout {
					s.t.Fatalf("%s: %s after %s", sender, attempt.Code, attempt.Duration)
				}
				s.queue(queuer, "shop", quick, 1)
				time.Sleep(timeout + 2*quick)
				if s.count(queuer, proxy.Delivered) != 1 {
					s.t.Fatalf("%s still waits; %+v", queuer, s.Stats())
				}
			}
		})
	}
}

// With four slots or more, a busy quick host also holds turns that were given ahead.
func TestAHostThatHangsWithTurnsAheadCostsOthersOneTimeout(t *testing.T) {
	for _, slots := range []int{4, 16} {
		simtime.Test(t, func(t *testing.T) {
			s := newSim(t, proxy.Config{Concurrency: slots})
			s.send(to("good", "shop", quick))
			s.send(to("busy", "h", quick))
			time.Sleep(2 * time.Minute) // So that "busy" has no active rival, and takes every turn.
			s.repeat(2*slots, func(int) proxy.Request { return to("busy", "h", never) })
			time.Sleep(time.Millisecond)
			var others sync.WaitGroup
			for _, org := range []string{"good", "newcomer"} {
				others.Go(func() {
					attempt := s.send(to(org, "shop", quick))
					if attempt.Code != proxy.Delivered || attempt.Phases.SlotWait.Duration > timeout {
						t.Errorf("%s, with %d slots: %s after %s", org, slots, attempt.Code, attempt.Duration)
					}
				})
			}
			others.Wait()
			s.wantPrompt(2 * timeout)
		})
	}
}

func TestNewcomersWithoutEndStarveNobody(t *testing.T) {
	for _, slots := range []int{1, 2, 3} {
		simtime.Test(t, func(t *testing.T) {
			s := newSim(t, proxy.Config{Concurrency: slots})
			s.send(to("known", "shop", quick))
			s.repeat(3, func(n int) proxy.Request { return to(fmt.Sprint("new", n), "h", never) })
			time.Sleep(time.Second)
			s.queue("slow", "h", 2*time.Second, 5)
			time.Sleep(3 * time.Minute)
			if s.count("slow", proxy.Delivered) != 5 {
				t.Errorf("%d slots: %d delivered", slots, s.count("slow", proxy.Delivered))
			}
		})
	}
}

// A round of the crowd takes 200 s, and each send gives up after 10.
func TestASlowSenderGetsItsTimeBesideACrowd(t *testing.T) {
	besideEachCrowd(t, func(s *sim, crowd func(*sim)) {
		s.send(to("known", "shop", quick))
		s.send(to("slow", "h", 2*time.Second))
		crowd(s)
		s.repeat(1, func(int) proxy.Request { return to("slow", "h", 2*time.Second) })
		time.Sleep(20 * time.Minute)
		slow, hanging := s.count("slow", proxy.Delivered), s.count("org25", proxy.Timeout)
		s.t.Logf("%d turns, and %d of one that hangs", slow, hanging)
		if hanging < 4 || slow < 2*hanging {
			s.t.Fail()
		}
	})
}

func TestALoneOrganizationUsesEverySlot(t *testing.T) {
	for _, answer := range []time.Duration{100 * time.Millisecond, 2 * time.Second} {
		simtime.Test(t, func(t *testing.T) {
			s := newSim(t, proxy.Config{})
			s.queue("acme", "shop", answer, 1000)
			time.Sleep(10*answer + answer/2)
			if s.count("acme", proxy.Delivered) != 30 {
				t.Errorf("answers in %s: %d delivered", answer, s.count("acme", proxy.Delivered))
			}
		})
	}
}

// The weak case that the manual states: hosts that were quick all begin to hang.
func TestQuickHostsThatAllHangCostTwoTimeoutsEach(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{})
		s.send(to("good", "shop", quick))
		for n := range 10 {
			s.send(to(fmt.Sprint("org", n), "h", quick))
		}
		for n := range 10 {
			s.queue(fmt.Sprint("org", n), "h", never, 1000)
		}
		var last time.Duration
		for start := time.Now(); time.Since(start) < 4*time.Minute; time.Sleep(200 * time.Millisecond) {
			if s.send(to("good", "shop", quick)).Duration > prompt {
				last = time.Since(start)
			}
		}
		t.Logf("held up until %s", last)
		if last == 0 || last > 2*10*timeout {
			t.Fail()
		}
	})
}

// The weak case that the manual states: hosts that stay quick by a hair.
func TestHostsJustShortOfSlowCostOneTurnEach(t *testing.T) {
	const organizations, answer = 10, timeout/8 - 10*time.Millisecond
	simtime.Test(t, func(t *testing.T) {
		s := newSim(t, proxy.Config{})
		s.send(to("good", "shop", quick))
		s.repeat(2*organizations, func(n int) proxy.Request {
			return to(fmt.Sprint("org", n%organizations), "h", answer)
		})
		time.Sleep(10 * time.Second)
		var longest time.Duration
		for range 30 {
			longest = max(longest, s.send(to("good", "shop", quick)).Phases.SlotWait.Duration)
			time.Sleep(130 * time.Millisecond)
		}
		t.Logf("waited %s", longest)
		if longest < prompt || longest > (organizations/3+1)*timeout/8 {
			t.Fail()
		}
	})
}
