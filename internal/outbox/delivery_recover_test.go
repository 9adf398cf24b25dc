package outbox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/outbox/store"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

var everything = wire.Recovery{Since: "1970-01-02T00:00:00Z"}

func TestRecoverSkipsWhatWasPublishedWhilePendingOrRevoked(t *testing.T) {
	simulate(t, func(s *sim) {
		ctx := asAnyone(s.t)
		s.publish(`"id":"too_old"`)
		time.Sleep(time.Second)
		since := wire.Recovery{Since: time.Now().Format(time.RFC3339)}
		s.publish(`"id":"before_it_existed"`)
		endpoint := s.create(`"verify":true`, `"account":"ann"`, `"event_types":["order"]`, `"retry_schedule":[]`)
		s.publish(`"id":"while_pending"`)
		must(s.VerifyEndpoint(ctx, endpoint, ""))
		s.publish(`"id":"delivered"`)
		s.publish(`"id":"unmatched"`, `"type":"user.created"`)
		s.answerWith(lab.Status(500))
		s.publish(`"id":"failed"`)
		revocation := must(s.Revoke(ctx, wire.NewRevocation{Org: wire.Some("acme"), Account: wire.Some("ann")}))
		s.publish(`"id":"while_revoked"`)
		must(s.Lift(ctx, outbox.Ref{ID: revocation.ID}))
		must(s.DisableEndpoint(ctx, endpoint))
		inParallel(150, func(n int) {
			must(s.Publish(ctx, parse[wire.NewEvent](h.NewEvent(fmt.Sprintf(`"id":"while_disabled_%d"`, n))), ""))
		})
		if code := codeOf(s.Recover(ctx, endpoint, since)); code != wire.WrongState {
			s.t.Errorf("while disabled: %q", code)
		}

		must(s.EnableEndpoint(ctx, endpoint, wire.Enabling{}))
		s.answerWith(lab.Status(204))
		queued, again := must(s.Recover(ctx, endpoint, since)).Queued, must(s.Recover(ctx, endpoint, since)).Queued
		got := map[string]int{}
		for _, request := range s.received() {
			got[strings.TrimRight(request.Header.Get("webhook-id"), "0123456789")]++
		}
		if fmt.Sprint(got) != "map[before_it_existed:1 failed:1 while_disabled_:150]" || queued != 152 || again != 0 {
			s.t.Errorf("queued %d and %d, got %v", queued, again, got)
		}
		if s.publish(`"id":"while_disabled_1"`) != (outbox.Ref{}) {
			s.t.Error("a repeat did not get its first result")
		}
	})
}

func TestADisabledScreenshareEndpointRecoversBarePayloads(t *testing.T) {
	simulate(t, func(s *sim) {
		endpoint := s.create(`"profile":"screenshare"`, `"imported":true`)
		s.publish(`"data"`, `"payload":{"id":"before"}`)
		must(s.DisableEndpoint(asAnyone(s.t), endpoint))
		for _, payload := range []string{`{"id":"before"}`, `{"id":"missed"}`, `{"has":"no id"}`} {
			s.publish(`"data"`, `"payload":`+payload)
		}
		must(s.EnableEndpoint(asAnyone(s.t), endpoint, wire.Enabling{}))
		s.answerWith(lab.Status(204))
		recovered := must(s.Recover(asAnyone(s.t), endpoint, everything))
		if got := s.received(); recovered != (wire.Recovered{Queued: 1, Skipped: 1, NotMissed: 1}) || len(got) != 1 ||
			got[0].Header.Get("X-Screenshare-Event-Id") != "missed" {
			s.t.Errorf("%+v, and %+v arrived", recovered, got)
		}
	})
}

func TestRecoverFillsTheBacklogAndGoesOnWhenRepeated(t *testing.T) {
	simulate(t, func(s *sim) {
		s.config.MaxBacklog = 3
		s.restartAfter(0)
		for range 5 {
			s.publish()
		}
		endpoint := s.create()
		first, arrived := codeOf(s.Recover(asAnyone(s.t), endpoint, everything)), len(s.received())
		time.Sleep(time.Second)
		if second := must(s.Recover(asAnyone(s.t), endpoint, everything)); first != wire.QuotaExceeded ||
			arrived != 3 || second.Queued != 2 {
			s.t.Errorf("%q and %d arrived, then %+v", first, arrived, second)
		}
	})
}

func TestAnEnableThatBreaksOffLetsNothingNewerGoFirst(t *testing.T) {
	simulate(t, func(s *sim) {
		ctx, endpoint := asAnyone(s.t), s.create()
		must(s.DisableEndpoint(ctx, endpoint))
		s.publish(`"id":"old"`, `"ordering_key":"k"`)
		s.config.Dispatcher.Close() // Postern is stopping, which ends the walk.
		if _, err := s.EnableEndpoint(ctx, endpoint, wire.Enabling{Recover: true}); err == nil {
			s.t.Fatal("it did not break off")
		}
		s.restartAfter(time.Second)
		s.publish(`"id":"new"`, `"ordering_key":"k"`)
		time.Sleep(10 * time.Second)
		must(s.EnableEndpoint(ctx, endpoint, wire.Enabling{Recover: true}))
		time.Sleep(time.Second)
		var ids []string
		for _, request := range s.received() {
			ids = append(ids, request.Header.Get("webhook-id"))
		}
		if !slices.Equal(ids, []string{"old", "new"}) {
			s.t.Errorf("got %v", ids)
		}
	})
}

func TestAFullBacklogLeavesOutNoEventOfAnOrderingKey(t *testing.T) {
	simulate(t, func(s *sim) {
		s.config.MaxBacklog = 3
		s.restartAfter(0)
		ctx, endpoint := asAnyone(s.t), s.create()
		must(s.DisableEndpoint(ctx, endpoint))
		s.publishMany(store.Chunk + 1) // So the backlog is full a step before the walk comes to the key.
		s.publish(`"id":"old"`, `"ordering_key":"k"`)
		if code := codeOf(s.EnableEndpoint(ctx, endpoint, wire.Enabling{Recover: true})); code != wire.QuotaExceeded {
			s.t.Errorf("got %q", code)
		}
		time.Sleep(time.Second)
		s.publish(`"id":"new"`, `"ordering_key":"k"`)
		time.Sleep(time.Second)
		var keyed []string
		all := s.received()
		for _, request := range all {
			if id := request.Header.Get("webhook-id"); !strings.HasPrefix(id, "evt_") {
				keyed = append(keyed, id)
			}
		}
		if !slices.Equal(keyed, []string{"old", "new"}) || len(all) != 3+2 {
			s.t.Errorf("%d arrived, and of the key %v", len(all), keyed)
		}
	})
}
