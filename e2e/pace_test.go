package e2e_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// burstOf40 publishes at every replica, waits until each event has had an attempt, and counts those delivered.
func burstOf40(t *testing.T, r *replicas) (delivered int) {
	t.Helper()
	for n := range 2 {
		publishBatch(r.at(n), slices.Repeat([]string{h.NewEvent()}, 20)...)
	}
	for pending := 40; pending > 0; {
		before := pending
		h.Eventually(t, "another has had an attempt", func() bool {
			pending = len(itemsOf[wire.DeliveryRow](r.at(0), "/v1/deliveries?status=pending"))
			return pending < before
		})
	}
	return len(itemsOf[wire.DeliveryRow](r.at(1), "/v1/deliveries?status=delivered"))
}

func TestARateHoldsAcrossReplicas(t *testing.T) {
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: h.Allowing(12)})
		r := start()
		r.at(0).CreateEndpoint(shop.URL("/"), `"rate":"10/s"`)
		if delivered := burstOf40(t, r); delivered != 40 || shop.Counts().Requests != 40 {
			t.Errorf("%d were delivered by %d requests", delivered, shop.Counts().Requests)
		}
	})
}

func TestAReceiverThatAsksForLessGetsLess(t *testing.T) {
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: h.Allowing(4)})
		r := start()
		at := "/v1/endpoints/" + r.at(0).CreateEndpoint(shop.URL("/"), `"profile":"sent"`).ID
		delivered, shown := burstOf40(t, r), r.at(1).Get(at)
		if e := h.Decode[wire.Endpoint](shown); delivered < 30 || e.Status != wire.EndpointActive || !e.Slowed {
			t.Errorf("%d were delivered at their first attempt to %+v", delivered, e)
		}
		t.Log(delivered, "were delivered at their first attempt")
		r.at(0).Try(http.MethodPatch, at, shown.Body).Want(http.StatusOK)
	})
}

func TestARateIsReadAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	at := "/v1/endpoints/" + s.CreateEndpoint(shop.URL("/")).ID
	patch := func(rate string) h.Reply { return s.Try(http.MethodPatch, at, `{"rate":`+rate+`}`) }
	for given, want := range map[string]string{
		`" 90 / M\r\n"`: "90/m", `"3600/h"`: "3600/h", `"Off"`: "", `""`: "", `null`: "",
	} {
		patch(`"1/s"`).Want(http.StatusOK)
		if got := h.Decode[wire.Endpoint](patch(given).Want(http.StatusOK)).Rate; got != want {
			t.Errorf("%s gave %q, want %q", given, got, want)
		}
	}
	for _, bad := range []string{`10`, `"10"`, `"0/s"`, `"-1/s"`, `"0.5/s"`, `"1/d"`, `"99999999999999999999/s"`} {
		problem := patch(bad).WantProblem(http.StatusBadRequest, proxy.InvalidRequest)
		if !strings.HasPrefix(problem.Detail, "rate: ") {
			t.Errorf("%s: %s", bad, problem.Detail)
		}
	}
}
