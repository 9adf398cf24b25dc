package e2e_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// burstOf40 publishes at every replica, and waits until nothing does.
func burstOf40(t *testing.T, r *replicas) (delivered int) {
	t.Helper()
	for n := range 2 {
		publishBatch(r.at(n), slices.Repeat([]string{h.NewEvent()}, 20)...)
	}
	for waiting := 40; waiting > 0; {
		before := waiting
		h.Eventually(t, "another has ended", func() bool {
			waiting, delivered = 0, 0
			for _, d := range itemsOf[wire.DeliveryRow](r.at(0), "/v1/deliveries") {
				switch d.Status {
				case wire.Pending, wire.Retrying:
					waiting++
				case wire.Delivered:
					delivered++
				default:
				}
			}
			return waiting < before
		})
	}
	return delivered
}

// A busy machine may bunch requests on their way, but never makes one early. So this receiver counts
// from the first publishing, and TestDeliveriesThatWereHeldUpDoNotBunch has each second by itself.
func TestARateHoldsAcrossReplicas(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		var began atomic.Pointer[time.Time]
		var requests atomic.Int64
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
			if earlier := requests.Add(1) - 1; time.Since(*began.Load()) < time.Duration(earlier)*time.Second/12 {
				w.WriteHeader(http.StatusTooManyRequests)
			}
		}})
		r := start()
		r.at(0).CreateEndpoint(shop.URL("/"), `"rate":"10/s"`, `"retry_schedule":[]`)
		began.Store(new(time.Now()))
		if delivered := burstOf40(t, r); delivered != 40 || requests.Load() != 40 {
			t.Errorf("%d were delivered by %d requests", delivered, requests.Load())
		}
	})
}

// TestASlowedEndpointFindsItsReceiversPace has the pace that follows the pause, on simulated time.
func TestAReceiverThatAsksForLessGetsLess(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		var isFull atomic.Bool
		isFull.Store(true)
		shop, other := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
			if isFull.Load() {
				w.Header().Set("Retry-After", "3600")
				w.WriteHeader(http.StatusTooManyRequests)
			}
		}}), w.Receiver("other", lab.ReceiverConfig{})
		r := start()
		id := r.at(0).CreateEndpoint(shop.URL("/"), `"retry_schedule":[]`).ID
		r.at(0).AwaitDelivery(r.at(0).Publish().Deliveries[0].ID, wire.Failed, 1)

		// Each replica gets on with another endpoint's later deliveries, and leaves this one's alone.
		r.at(0).CreateEndpoint(other.URL("/"))
		var waiting []string
		for n := range 8 {
			queued := r.at(n).Publish().Deliveries
			waiting = append(waiting, queued[0].ID)
			r.at(n).AwaitDelivery(queued[1].ID, wire.Delivered, 1)
		}
		shown := r.at(1).Get("/v1/endpoints/" + id)
		if e := h.Decode[wire.Endpoint](shown); !e.Slowed || e.Status != wire.EndpointActive ||
			shop.Counts().Requests != 1 || r.at(1).Delivery(waiting[0]).Reason != "pace" {
			t.Errorf("%d requests to %+v", shop.Counts().Requests, e)
		}
		r.at(0).Try(http.MethodPatch, "/v1/endpoints/"+id, shown.Body).Want(http.StatusOK)

		isFull.Store(false)
		r.at(0).Post("/v1/endpoints/"+id+"/enable", "").Want(http.StatusOK)
		for _, delivery := range waiting {
			r.at(1).AwaitDelivery(delivery, wire.Delivered, 1)
		}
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
