package e2e_test

import (
	"net/http"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func TestAnEndpointsTestCanArriveTwiceAsTheManualSays(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	var count atomic.Int64
	shop := w.Receiver("shop", lab.ReceiverConfig{HTTP2: true, Handler: func(http.ResponseWriter, *http.Request) {
		if count.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	}})
	s := w.Serve()
	e := s.CreateEndpoint(shop.URL("/"))
	for range 2 {
		s.Post("/v1/endpoints/"+e.ID+"/test", "").Want(200)
	}
	if got := shop.Requests(); len(got) != 3 || got[1].Header.Get("Webhook-Id") != got[2].Header.Get("Webhook-Id") {
		t.Errorf("the receiver got %v", got)
	}
	if !regexp.MustCompile(`\{id\}/test.*arrive twice`).MatchString(readFile(t, "../docs/endpoints.md")) {
		t.Error("the manual does not say so")
	}
}

func TestACacheWithoutItsUpstreamSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	s.CreateEndpoint(shop.URL("/"), `"disable_after":1`, `"retry_schedule":[]`)
	w.DNS.Intercept(func(reply *dns.Msg, overTCP bool) *dns.Msg {
		if dns.CountLabel(reply.Question[0].Name) < 2 {
			return reply
		}
		return lab.ServerFailure(reply, overTCP)
	})
	s.Send(shop.URL("/")).WantProblem(503, proxy.Unavailable)
	id := s.Publish().Deliveries[0].ID
	s.Await("deliveries are waiting")
	w.DNS.Intercept(nil)
	s.AwaitDelivery(id, wire.Delivered, 1)
}
