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
	callers         = 8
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
		s.pace(ctx, &load, eventsPerSecond, s.publish)
		s.pace(ctx, &load, sendsPerSecond, func(at *host) { s.send(at, at.name) })
		work()
	}()
	s.heal()
	server := s.server.Load()
	server.Post("/v1/endpoints/"+abandoned+"/disable", "").Want(http.StatusOK)
	for left := server.Metric("postern_backlog"); left > 0; {
		before := left
		h.Eventually(s.t, "the backlog shrinks", func() bool {
			time.Sleep(100 * time.Millisecond)
			left = server.Metric("postern_backlog")
			return left < before
		})
	}
}

// pace makes calls at no more than a rate, and fewer on a slow machine.
func (s *soak) pace(ctx context.Context, load *sync.WaitGroup, perSecond int, call func(*host)) {
	var mix []*host
	for _, at := range s.network.hosts {
		mix = append(mix, slices.Repeat([]*host{at}, at.share)...)
	}
	ticks := time.Tick(time.Second / time.Duration(perSecond))
	for range callers {
		random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
		load.Go(func() {
			for <-ticks; ctx.Err() == nil; <-ticks {
				call(mix[random.IntN(len(mix))])
			}
		})
	}
}

// post reports whether there was an answer. Only a kill excuses the lack of one.
func (s *soak) post(path, body string, into any) (h.Reply, bool) {
	server := s.server.Load()
	reply := server.Post(path, body)
	switch {
	case reply.Err != nil && server != s.server.Load(), reply.Err != nil && server == s.killed.Load():
	case reply.Err != nil, json.Unmarshal([]byte(reply.Body), into) != nil:
		s.ledger.object("a call got no proper answer", reply)
	default:
		return reply, true
	}
	return reply, false
}

func (s *soak) publish(at *host) {
	id := s.ledger.newID()
	var published struct{ Deliveries []struct{} }
	reply, answered := s.post("/v1/events", h.NewEvent(`"org":"`+at.name+`"`, `"id":"`+id+`"`, data), &published)
	switch {
	case !answered:
	case reply.Status == http.StatusAccepted && len(published.Deliveries) == 1:
		s.ledger.accepted.Add(id)
	default:
		s.ledger.object("an event was not accepted for its one endpoint", reply)
	}
}

func (s *soak) send(at *host, org string) proxy.Code {
	id := s.ledger.newID()
	var outcome struct{ Code proxy.Code }
	_, answered := s.post("/v1/send", h.Draft(at.URL("/"), `"org":"`+org+`"`, `"id":"`+id+`"`), &outcome)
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
