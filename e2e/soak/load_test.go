//go:build linux

package soak_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

const (
	eventsPerSecond = 200
	sendsPerSecond  = 50
	clients         = 8
)

var data = `"data":"` + strings.Repeat("x", 1024) + `"`

// schedule gives a host that may fail few retries, so that some deliveries run out of them.
func (s *soak) schedule(at *host) []string {
	switch {
	case at == s.network.abandoned:
		return []string{"1h"}
	case at.symptom == proxy.Delivered:
		return slices.Repeat([]string{"500ms"}, 32)
	}
	return []string{"100ms", "400ms"}
}

func (s *soak) createEndpoint(at *host) string {
	schedule, err := json.Marshal(s.schedule(at))
	h.Must(s.t, err)
	return s.server.Load().CreateEndpoint(at.URL("/"), `"org":"`+at.name+`"`, `"retry_schedule":`+string(schedule)).ID
}

// underLoad runs work beside the load, then heals every fault and waits until
// no delivery does.
func (s *soak) underLoad(work func()) {
	abandoned := s.createEndpoint(s.network.abandoned)
	s.publish(s.network.abandoned)
	func() {
		ctx, stop := context.WithTimeout(s.t.Context(), *length+5*h.Patience)
		var load sync.WaitGroup
		defer load.Wait()
		defer stop()
		s.spread(ctx, &load, eventsPerSecond, s.publish)
		s.spread(ctx, &load, sendsPerSecond, func(at *host) { s.send(at, at.name) })
		for i := range s.network.order.lines {
			load.Go(func() { pace(ctx, every(eventsPerLine), func() { s.extendLine(i) }) })
		}
		load.Go(func() { pace(ctx, every(1), s.trespass) })
		load.Go(func() { pace(ctx, every(1), s.customer.visit) })
		work()
	}()
	s.heal()
	if s.inbox != nil {
		s.awaitNone("the inbox", s.inbox.rows)
	}
	server := s.server.Load()
	server.Post("/v1/endpoints/"+abandoned+"/disable", "").Want(http.StatusOK)
	s.awaitNone("the backlog", func() int { return int(server.Metric("postern_backlog")) })
}

// awaitNone waits for as long as a count goes on falling.
func (s *soak) awaitNone(what string, count func() int) {
	for left := count(); left > 0; {
		before := left
		h.Eventually(s.t, what+" shrinks", func() bool {
			time.Sleep(100 * time.Millisecond)
			left = count()
			return left < before
		})
	}
}

func every(perSecond int) <-chan time.Time { return time.Tick(time.Second / time.Duration(perSecond)) }

// pace makes a call for each tick, and fewer on a slow machine.
func pace(ctx context.Context, ticks <-chan time.Time, call func()) {
	for <-ticks; ctx.Err() == nil; <-ticks {
		call()
	}
}

// spread paces calls from several clients to the hosts, each by its share.
func (s *soak) spread(ctx context.Context, load *sync.WaitGroup, perSecond int, call func(*host)) {
	var mix []*host
	for _, at := range s.network.hosts {
		mix = append(mix, slices.Repeat([]*host{at}, at.share)...)
	}
	ticks := every(perSecond)
	for range clients {
		random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
		load.Go(func() { pace(ctx, ticks, func() { call(mix[random.IntN(len(mix))]) }) })
	}
}

// post reports whether there was an answer. Only a kill excuses the lack of one.
func (s *soak) post(token, path, body string, into any) (h.Reply, bool) {
	server := s.server.Load()
	if server.killed.Load() {
		return h.Reply{}, false
	}
	reply := server.As(token).Post(path, body)
	switch {
	case reply.Err != nil && server.killed.Load():
	case reply.Err != nil, json.Unmarshal([]byte(reply.Body), into) != nil:
		s.ledger.object("a call got no proper answer", reply)
	default:
		return reply, true
	}
	return reply, false
}

func (s *soak) publish(at *host) { s.publishAs(s.ledger.newID(), at) }

// publishAs reports whether the event was accepted.
func (s *soak) publishAs(id string, at *host, fields ...string) bool {
	var published struct{ Deliveries []struct{} }
	event := h.NewEvent(append(fields, h.Text("org", at.name), h.Text("id", id), data)...)
	reply, answered := s.post(applicationToken, "/v1/events", event, &published)
	switch {
	case !answered:
	case reply.Status == http.StatusAccepted && len(published.Deliveries) == 1:
		s.ledger.accepted.Add(id)
		return true
	default:
		s.ledger.object("an event was not accepted for its one endpoint", reply)
	}
	return false
}

// trespass tries what no start and no reload, of a broken file either, may let through.
func (s *soak) trespass() {
	fenced := s.network.fenced
	for token, want := range map[string]int{strangerToken: http.StatusForbidden, "": http.StatusUnauthorized} {
		reply, answered := s.post(token, "/v1/send", h.Draft(fenced.URL("/"), h.Text("org", fenced.name)), &struct{}{})
		if answered && reply.Status != want {
			s.ledger.object("a caller was not turned away", reply)
		}
	}
}

func (s *soak) send(at *host, org string) proxy.Code {
	id := s.ledger.newID()
	var outcome struct{ Code proxy.Code }
	draft := h.Draft(at.URL("/"), h.Text("org", org), h.Text("id", id))
	_, answered := s.post(applicationToken, "/v1/send", draft, &outcome)
	switch code := outcome.Code; {
	case !answered:
	case code == proxy.Delivered:
		s.ledger.sent.Add(id)
	case code == proxy.Busy, code == proxy.Unavailable, at.explains(code):
		s.ledger.unsent.Add(id)
	default:
		s.ledger.object("a send failed with no cause", at.name+": "+string(code))
	}
	return outcome.Code
}
