package outbox_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/store"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/resolver"
)

func (s *sim) publishMany(count int) {
	events := slices.Repeat([]wire.NewEvent{parse[wire.NewEvent](h.NewEvent())}, count)
	must(s.PublishBatch(asAnyone(s.t), wire.NewBatch{Events: events}, ""))
}

func (s *sim) change(endpoint outbox.Ref, body string) {
	must(s.ChangeEndpoint(asAnyone(s.t), endpoint, parse[wire.EndpointChange](body)))
}

func (s *sim) wantRequestsAfter(wait time.Duration, want int) {
	s.t.Helper()
	time.Sleep(wait)
	if len(s.received()) != want {
		s.t.Fatalf("%d requests, want %d", len(s.received()), want)
	}
}

// stallDNS holds deliveries up after their claim, and then lets them all go at once.
func (s *sim) stallDNS(stall time.Duration) {
	until := time.Now().Add(stall)
	s.network.SetLookup(func(context.Context, string) (resolver.Answer, error) {
		time.Sleep(time.Until(until))
		return resolver.Answer{Addrs: []netip.Addr{lab.SimAddr}}, nil
	})
}

// stallWrites makes one commit take so long, and waits for it.
func (s *sim) stallWrites(stall time.Duration) {
	err := s.db.Load().Write(s.t.Context(), store.Locks{}, func(*store.Tx) error {
		time.Sleep(stall)
		return nil
	})
	if err != nil {
		s.t.Error(err)
	}
}

func askForLess(status int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
	}
}

func TestASlowAuditLogCostsNoTurn(t *testing.T) {
	simulate(t, func(s *sim) {
		s.slowLog.Store(true)
		s.create(`"rate":"2/h"`)
		s.publishMany(2)
		s.wantRequestsAfter(time.Second, 1)
	})
}

func TestADisablingDuringTheWaitForTheAuditLogIsSeen(t *testing.T) {
	simulate(t, func(s *sim) {
		s.slowLog.Store(true)
		endpoint := s.create(`"rate":"1/s"`)
		s.publishMany(1)
		time.Sleep(50 * time.Millisecond)
		must(s.DisableEndpoint(asAnyone(s.t), endpoint))
		s.wantRequestsAfter(time.Minute, 0)
	})
}

func TestWaitingForATurnCostsNothing(t *testing.T) {
	simulate(t, func(s *sim) {
		endpoint := s.create(`"rate":"2/h"`)
		lookups := s.countLookups(nil)
		s.publishMany(300)
		s.wantRequestsAfter(time.Second, 1)
		looked, written := lookups.Load(), s.written()
		time.Sleep(5 * time.Minute)
		if lookups.Load() != looked || s.written() != written {
			s.t.Errorf("%d lookups, or a write, between two turns", lookups.Load()-looked)
		}
		s.want(s.enqueue("acme", "shop"), wire.Delivered, 1)
		waiting := must(s.Deliveries(asAnyone(s.t), outbox.DeliveryQuery{Status: "pending"})).Items[0]
		if stats := must(s.Stats(s.t.Context())); stats.OldestDue != 0 || waiting.Reason != "pace" || waiting.NextAttemptAt != nil {
			s.t.Errorf("%+v, with %+v", stats, waiting)
		}
		s.restartAfter(time.Minute)
		s.wantRequestsAfter(23*time.Minute, 2)
		s.wantRequestsAfter(time.Minute, 3)
		s.restartAfter(day) // Turns are not saved up.
		s.wantRequestsAfter(time.Minute, 4)

		s.change(endpoint, `{"rate":"1/s"}`)
		s.wantRequestsAfter(9500*time.Millisecond, 14)
		s.change(endpoint, `{"rate":null}`)
		s.wantRequestsAfter(time.Second, 301)
	})
}

func TestRetriesAndRedeliveriesTakeTurnsToo(t *testing.T) {
	simulate(t, func(s *sim) {
		s.create(`"rate":"1/m"`, `"retry_schedule":["1s"]`)
		s.answerWith(lab.Status(500))
		delivery := s.publish(`"ordering_key":"k"`)
		s.publish(`"ordering_key":"k"`)
		time.Sleep(90 * time.Second)
		s.want(delivery, wire.Failed, 2)
		must(s.Redeliver(asAnyone(s.t), delivery))
		time.Sleep(time.Hour)
		s.wantWaits(time.Minute, time.Minute, time.Minute, time.Minute)
	})
}

func TestDeliveriesThatWereHeldUpDoNotBunch(t *testing.T) {
	simulate(t, func(s *sim) {
		s.create(`"rate":"10/s"`)
		s.stallDNS(2500 * time.Millisecond)
		s.publishMany(60)
		s.wantRequestsAfter(12*time.Second, 60)
		got := s.received()
		for i := range got[11:] {
			if took := got[i+11].At.Sub(got[i].At); took < time.Second {
				s.t.Fatalf("12 requests within %s", took)
			}
		}
	})
}

func TestWhichAnswersSlowAnEndpoint(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		pause      time.Duration
	}{
		{429, "", time.Second}, {429, "90", 90 * time.Second}, {429, "99999999999", time.Hour},
		{503, "20", 20 * time.Second}, {503, "", 0}, {500, "20", 0},
	} {
		t.Run(fmt.Sprint(c.status, c.retryAfter), func(t *testing.T) {
			simulate(t, func(s *sim) {
				endpoint := s.create(`"retry_schedule":[]`, `"event_types":["order"]`)
				s.create(`"event_types":["invoice"]`)
				s.answerWith(askForLess(c.status, c.retryAfter))
				s.want(s.publish(), wire.Failed, 1)
				s.answerWith(lab.Status(204))
				began := time.Now()
				s.want(s.publish(`"type":"invoice"`), wire.Delivered, 1)
				next := s.publish()
				if slowed := s.endpoint(endpoint).Slowed; slowed != (c.pause > 0) {
					s.t.Errorf("slowed: %t", slowed)
				}
				time.Sleep(c.pause + 70*time.Second)
				if waited := s.want(next, wire.Delivered, 1).Attempts[0].StartedAt.Sub(began); waited != c.pause ||
					s.endpoint(endpoint).Slowed {
					s.t.Errorf("waited %s, and is now %+v", waited, s.endpoint(endpoint))
				}
			})
		})
	}
}

func TestNothingFollowsA429WhileItsRecordWaits(t *testing.T) {
	simulate(t, func(s *sim) {
		s.create()
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(100 * time.Millisecond)
			askForLess(429, "60")(w, r)
		})
		s.publishMany(10)
		s.stallWrites(8 * time.Second)
		s.wantRequestsAfter(30*time.Second, 3) // Those were on the wire together.
	})
}

func TestNothingFollowsA429ThatCameDuringItsLastLook(t *testing.T) {
	simulate(t, func(s *sim) {
		s.create(`"rate":"5/s"`)
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(500 * time.Millisecond)
			askForLess(429, "60")(w, r)
		})
		s.publishMany(2)
		s.wantRequestsAfter(100*time.Millisecond, 1)
		// The second takes its start 200 ms from now. One slow write makes that wait, and so share its commit with another.
		s.stallDNS(200 * time.Millisecond)
		time.AfterFunc(150*time.Millisecond, func() { s.stallWrites(150 * time.Millisecond) })
		time.AfterFunc(250*time.Millisecond, func() { s.stallWrites(400 * time.Millisecond) })
		s.wantRequestsAfter(30*time.Second, 1)
	})
}

func TestASlowedEndpointFindsItsReceiversPace(t *testing.T) {
	for _, allowed := range []int{1, 4, 25} {
		t.Run(fmt.Sprint(allowed), func(t *testing.T) {
			simulate(t, func(s *sim) {
				const events = 100
				endpoint := s.create(`"profile":"sent"`, `"retry_schedule":[]`)
				s.answerWith(h.Allowing(allowed))
				s.publishMany(events)
				s.wantRequestsAfter(20*time.Second+2*events*time.Second/time.Duration(allowed), events)
				failed := must(s.Deliveries(asAnyone(s.t), outbox.DeliveryQuery{Status: "failed"}))
				if len(failed.Items) > events/5 || s.endpoint(endpoint).Status != wire.EndpointActive {
					s.t.Errorf("%d failed at %+v", len(failed.Items), s.endpoint(endpoint))
				}
			})
		})
	}
}

func TestABurstOfRefusalsCountsOnce(t *testing.T) {
	simulate(t, func(s *sim) {
		endpoint := s.create(`"disable_after":3`, `"retry_schedule":[]`)
		s.publish()
		s.answerWith(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(100 * time.Millisecond)
			askForLess(429, "60")(w, r)
		})
		s.publishMany(20)
		time.Sleep(30 * time.Second)
		if e := s.endpoint(endpoint); len(s.received()) < 2 || e.ConsecutiveFailures != 1 {
			s.t.Fatalf("after %d requests: %+v", len(s.received()), e)
		}
		time.Sleep(2 * time.Minute)
		if e := s.endpoint(endpoint); e.DisabledReason != "consecutive_failures" ||
			must(s.Stats(s.t.Context())).Backlog != 0 {
			s.t.Errorf("%+v", e)
		}
	})
}

func TestEnablingOrANewURLEndsASlowing(t *testing.T) {
	simulate(t, func(s *sim) {
		endpoint := s.create(`"retry_schedule":[]`)
		for _, end := range []func(){
			func() { must(s.EnableEndpoint(asAnyone(s.t), endpoint, wire.Enabling{})) },
			func() { s.change(endpoint, `{"url":"https://moved.postern-lab/"}`) },
		} {
			s.answerWith(askForLess(429, "3600"))
			s.publish()
			s.answerWith(lab.Status(204))
			s.publishMany(5)
			s.change(endpoint, `{"name":"other"}`)
			s.wantRequestsAfter(time.Minute, 0)
			end()
			s.wantRequestsAfter(time.Second, 5)
		}
	})
}

func TestAnErasureThatIsCutShortLeavesNothingWaiting(t *testing.T) {
	simulate(t, func(s *sim) {
		s.create(`"rate":"1/h"`)
		s.publishMany(store.Chunk + 1)
		s.publish(`"ordering_key":"k"`)
		s.publish(`"ordering_key":"k"`)
		s.wantRequestsAfter(time.Second, 1)
		s.config.Dispatcher.Close() // The erasure ends after its first write.
		if _, err := s.Erase(asAnyone(s.t), wire.Erasure{Org: "acme"}); err == nil {
			s.t.Fatal("the erasure was not cut short")
		}
		s.restartAfter(time.Second)
		s.wantRequestsAfter(2*time.Hour, 1)
		if backlog := must(s.Stats(s.t.Context())).Backlog; backlog != 0 {
			s.t.Errorf("%d still wait", backlog)
		}
		erased := must(s.Erase(asAnyone(s.t), wire.Erasure{Org: "acme"}))
		if erased != (wire.Erased{Events: 3, Deliveries: 3, Endpoints: 1}) {
			s.t.Errorf("the repeat erased %+v", erased)
		}
	})
}

func TestAnEndpointThatIsCreatedAgainInheritsNothingThatWaited(t *testing.T) {
	simulate(t, func(s *sim) {
		const id = `"id":"0b0e7a3c-5a51-4c59-9d0b-6f3f1c1f6a11"`
		endpoint := s.create(id, `"rate":"1/h"`)
		s.publishMany(3)
		s.wantRequestsAfter(time.Second, 1)
		// The deletion is stored, and none of its cancelling has happened yet.
		h.Must(s.t, s.db.Load().Write(s.t.Context(), store.LockOrg("acme", ""), func(tx *store.Tx) error {
			dispatch.Delete(tx, tx.Endpoint(endpoint.ID))
			return nil
		}))
		s.create(id)
		s.wantRequestsAfter(2*time.Hour, 1)
		if backlog := must(s.Stats(s.t.Context())).Backlog; backlog != 0 {
			s.t.Errorf("%d still wait", backlog)
		}
	})
}
