package outbox_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/outbox/store"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
	"github.com/postern/postern/resolver"
)

func (s *sim) countLookups(failure error) *atomic.Int64 {
	var lookups atomic.Int64
	s.network.SetLookup(func(context.Context, string) (resolver.Answer, error) {
		lookups.Add(1)
		return resolver.Answer{Addrs: []netip.Addr{lab.SimAddr}}, failure
	})
	return &lookups
}

// written changes with every commit that changes a page.
func (s *sim) written() string { return string(must(os.ReadFile(s.path + "-wal"))) }

// resolveIn makes every DNS lookup take so long.
func (s *sim) resolveIn(took time.Duration) {
	s.network.SetLookup(func(context.Context, string) (resolver.Answer, error) {
		time.Sleep(took)
		return resolver.Answer{Addrs: []netip.Addr{lab.SimAddr}}, nil
	})
}

func TestThrottledDeliveriesCostNothingUntilATokenIsDue(t *testing.T) {
	for name, c := range map[string]struct{ org, account, otherOrg string }{
		"an account":      {"acme", "throttled", "acme"},
		"an organization": {"bulk", "ann", "acme"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.orgRate = ratelimit.Rate{Count: 6, Per: time.Minute}
				s.restartAfter(0)
				lookups := s.countLookups(nil)
				inParallel(600, func(n int) { s.enqueue(c.org, fmt.Sprint("h", n%3), `"account":"`+c.account+`"`) })
				time.Sleep(time.Second)
				for token := 1; token <= 3; token++ {
					looked, written := lookups.Load(), s.written()
					time.Sleep(8 * time.Second)
					if lookups.Load() != looked || s.written() != written {
						s.t.Fatalf("%d lookups, or a write, after token %d", lookups.Load()-looked, token)
					}
					for _, account := range []string{`"account":"other"`, `"account"`} {
						other := s.enqueue(c.otherOrg, "h0", account)
						time.Sleep(250 * time.Millisecond)
						s.want(other, wire.Delivered, 1)
					}
					time.Sleep(1500 * time.Millisecond)
					if stats := must(s.Stats(s.t.Context())); stats.Backlog != 599-token ||
						stats.OldestDue < time.Duration(token)*10*time.Second || lookups.Load() > looked+12 {
						s.t.Fatalf("token %d: %+v, after %d lookups", token, stats, lookups.Load()-looked)
					}
				}
			})
		})
	}
}

func TestADNSOutageDoesNotHideTheBacklog(t *testing.T) {
	simulate(t, func(s *sim) {
		s.countLookups(resolver.ErrUnavailable)
		delivery := s.enqueue("acme", "shop")
		time.Sleep(time.Minute)
		if stats := must(s.Stats(s.t.Context())); stats.OldestDue < time.Minute {
			s.t.Errorf("%+v", stats)
		}
		s.countLookups(nil)
		time.Sleep(2 * time.Second)
		s.want(delivery, wire.Delivered, 1)
	})
}

func TestAQuickHostIsKnownAfterACrashAndARestart(t *testing.T) {
	simulate(t, func(s *sim) {
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.Host, "shop") {
				lab.Hang(w, r)
			}
		})
		s.want(s.enqueue("good", "shop"), wire.Delivered, 1)
		inParallel(250, func(n int) { s.enqueue(fmt.Sprint("org", n%50), "dead") })
		// A copy lacks what a stop would write, as after a crash.
		time.Sleep(time.Second)
		h.Must(s.t, store.Backup(s.t.Context(), s.path, s.path+"-crashed"))
		s.path += "-crashed"
		for range 2 {
			s.restartAfter(time.Minute)
			for range 40 {
				delivery := s.enqueue("good", "shop")
				time.Sleep(249 * time.Millisecond)
				s.want(delivery, wire.Delivered, 1)
			}
		}
		if stats := must(s.Stats(s.t.Context())); stats.Backlog != 250 {
			s.t.Errorf("the backlog was no test: %+v", stats)
		}
	})
}

// answerIn makes every receiver take so long.
func (s *sim) answerIn(delay time.Duration) {
	s.answerWith(func(http.ResponseWriter, *http.Request) { time.Sleep(delay) })
}

func (s *sim) observed() []proxy.Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.attempts)
}

func TestAQueueKeepsTheSlotsFullWithoutGoingStale(t *testing.T) {
	for answer, least := range map[time.Duration]int{50 * time.Millisecond: 570, 200 * time.Millisecond: 142, 2 * time.Second: 12} {
		simulate(t, func(s *sim) {
			s.create()
			s.resolveIn(20 * time.Millisecond)
			s.answerIn(answer)
			s.publishMany(700)
			time.Sleep(10 * time.Second)
			attempts := s.observed()
			if len(attempts) < least {
				s.t.Errorf("answers in %s: %d delivered", answer, len(attempts))
			}
			for _, attempt := range attempts {
				if wait := attempt.Phases.SlotWait.Duration; wait > 250*time.Millisecond {
					s.t.Fatalf("answers in %s: one was claimed %s before its turn", answer, wait)
				}
			}
		})
	}
}

func TestShortDeliveriesOfManyQueuesAreClaimedTogether(t *testing.T) {
	simulate(t, func(s *sim) {
		const orgs, each = 120, 7
		s.answerIn(4 * time.Millisecond)
		for n := range orgs * each {
			s.enqueue(fmt.Sprint("org", n%orgs), "shop")
		}
		s.wantRequestsAfter(time.Minute, orgs*each)
		type claim struct {
			org string
			at  time.Time
		}
		claims := map[claim]bool{}
		for _, attempt := range s.observed() {
			claims[claim{attempt.Org, attempt.StartedAt}] = true
		}
		if len(claims) > orgs*each*2/3 {
			s.t.Errorf("%d claims", len(claims))
		}
	})
}

func TestSlowDNSCostsTheDeliveriesOfATurnNoSecondClaim(t *testing.T) {
	simulate(t, func(s *sim) {
		const orgs, each = 120, 7
		s.resolveIn(150 * time.Millisecond)
		s.answerIn(2 * time.Millisecond)
		for n := range orgs * each {
			s.enqueue(fmt.Sprint("org", n%orgs), "shop")
		}
		s.wantRequestsAfter(5*time.Minute, orgs*each)
		if attempts := len(s.observed()); attempts != orgs*each {
			s.t.Errorf("%d attempts", attempts)
		}
	})
}

func TestAThrottledQueueGetsItsRateWithoutSpinning(t *testing.T) {
	simulate(t, func(s *sim) {
		s.orgRate = ratelimit.Rate{Count: 10, Per: time.Second}
		s.restartAfter(0)
		lookups := s.countLookups(nil)
		inParallel(300, func(int) { s.enqueue("bulk", "shop") })
		time.Sleep(20 * time.Second)
		// A try that found the bucket empty is not observed.
		if delivered := len(s.observed()); delivered < 195 || delivered > 205 || lookups.Load() > 4*int64(delivered) {
			s.t.Errorf("%d delivered, after %d lookups", delivered, lookups.Load())
		}
	})
}

func TestDispatchRateHoldsInEveryWindow(t *testing.T) {
	simulate(t, func(s *sim) {
		s.background.Rate = ratelimit.Rate{Count: 10, Per: time.Minute}
		s.restartAfter(0)
		endpoint := s.create()
		s.answerWith(func(_ http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.Host, "slow") {
				time.Sleep(2 * time.Second)
			}
		})
		s.publishMany(30)
		inParallel(20, func(int) { s.enqueue("other", "slow") })
		time.Sleep(time.Second)
		if sent := must(s.TestEndpoint(asAnyone(s.t), endpoint, wire.Test{}, "")); sent.Attempt.DurationMS > 0 {
			s.t.Errorf("an attempt that is not stored was held up: %+v", sent)
		}
		time.Sleep(6 * time.Minute)
		var starts []time.Time
		for _, attempt := range s.observed() {
			if attempt.Kind == "delivery" {
				starts = append(starts, attempt.Phases.Exchange.Start)
			}
		}
		slices.SortFunc(starts, time.Time.Compare)
		if len(starts) != 50 {
			s.t.Fatalf("%d attempts", len(starts))
		}
		for i, start := range starts[10:] {
			if took := start.Sub(starts[i]); took <= time.Minute {
				s.t.Fatalf("11 began within %s", took)
			}
		}
	})
}

func TestCrowdedWorkersShutNobodyOut(t *testing.T) {
	simulate(t, func(s *sim) {
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.Host, "shop") {
				lab.Hang(w, r)
			}
		})
		s.want(s.enqueue("wide0", "shop"), wire.Delivered, 1)
		inParallel(1650, func(n int) { s.enqueue(fmt.Sprint("wide", n%3), fmt.Sprint("h", n)) })
		known, newcomer := s.enqueue("wide0", "shop"), s.enqueue("new", "shop")
		time.Sleep(249 * time.Millisecond)
		s.want(known, wire.Delivered, 1)
		time.Sleep(8 * time.Second)
		s.want(newcomer, wire.Delivered, 1)
	})
}

func TestMoreQueuesThanWorkersAllGetTheirTurn(t *testing.T) {
	simulate(t, func(s *sim) {
		const queues = 1150
		s.answerWith(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }) // That is slow.
		// Each has more deliveries, so its worker would stay after the first.
		inParallel(3*queues, func(n int) { s.enqueue(fmt.Sprint("org", n/3), fmt.Sprint("h", n/3)) })
		s.restartAfter(0)
		time.Sleep(queues*time.Second/3 + time.Minute)
		reached := map[string]bool{}
		for _, request := range s.received() {
			reached[request.Host] = true
		}
		if len(reached) != queues {
			s.t.Errorf("%d hosts were tried", len(reached))
		}
	})
}

func TestBehindACrowdAHostThatTurnsOutQuickGetsAllItsQueuesServed(t *testing.T) {
	simulate(t, func(s *sim) {
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.Host, "shop") {
				lab.Hang(w, r)
			}
		})
		inParallel(1650, func(n int) { s.enqueue(fmt.Sprint("wide", n%3), fmt.Sprint("h", n)) })
		first, second := s.enqueue("new", "shop"), s.enqueue("new", "shop")
		turnedAway := s.enqueue("new", "shop", `"account":"ann"`)
		time.Sleep(8*time.Second + 100*time.Millisecond)
		s.want(first, wire.Delivered, 1)
		s.want(second, wire.Delivered, 1)
		time.Sleep(5 * time.Second)
		s.want(turnedAway, wire.Delivered, 1)
	})
}

func TestAfterARestartANewHostIsFoundBehindACrowdOfQuickOnes(t *testing.T) {
	simulate(t, func(s *sim) {
		var mended atomic.Bool
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case mended.Load():
				time.Sleep(500 * time.Millisecond)
			case strings.HasPrefix(r.Host, "new"):
				lab.Hang(w, r)
			default:
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		inParallel(1500, func(n int) { s.enqueue(fmt.Sprint("org", n), "shop", `"retry_schedule":["1h"]`) })
		last := s.enqueue("zebra", "new", `"retry_schedule":["1h"]`)
		time.Sleep(time.Minute)
		mended.Store(true)
		s.restartAfter(2 * time.Hour)
		time.Sleep(200 * time.Second) // One turn for each worker, but not for each queue.
		s.want(last, wire.Delivered, 2)
	})
}

func TestAfterARestartAQuickHostIsFoundBehindItsOrganizationsCrowd(t *testing.T) {
	simulate(t, func(s *sim) {
		var mended atomic.Bool
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.Host, "shop") {
				lab.Hang(w, r)
			} else if !mended.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		quick := s.enqueue("wide", "shop", `"retry_schedule":["1h"]`)
		s.want(quick, wire.Retrying, 1)
		inParallel(600, func(n int) { s.enqueue("wide", fmt.Sprint("h", n)) })
		mended.Store(true)
		s.restartAfter(2 * time.Hour)
		time.Sleep(time.Second)
		s.want(quick, wire.Delivered, 2)
	})
}

func TestTheDispatchRateCostsAPacedEndpointNoTurn(t *testing.T) {
	simulate(t, func(s *sim) {
		s.background.Rate = ratelimit.Rate{Count: 1, Per: time.Minute}
		s.restartAfter(0)
		s.create(`"rate":"1/h"`)
		s.want(s.enqueue("other", "shop"), wire.Delivered, 1)
		paced := s.publish()
		time.Sleep(2 * time.Minute)
		s.want(paced, wire.Delivered, 1)
	})
}
