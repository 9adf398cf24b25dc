//go:build integration

package e2e_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// The replica that lost the lease learns of a last failure, which would have let the next event go.
func TestALostLeaseLetsNoEventPassAnother(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	var requests atomic.Int64
	failLate, succeed := make(chan struct{}), make(chan struct{})
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
		switch requests.Add(1) {
		case 1:
			<-failLate
			w.WriteHeader(http.StatusInternalServerError)
		case 2:
			<-succeed
		}
	}})
	settings := append(h.StartPostgres(t).Settings(t), "POSTERN_TIMEOUT=2m", "POSTERN_CONCURRENCY=16")
	frozen := w.Serve(settings...)
	frozen.CreateEndpoint(shop.URL("/"), `"retry_schedule":[]`)
	events := publishBatch(frozen, keyed("k", 0), keyed("k", 1), keyed("k", 2))
	h.Eventually(t, "the first is on the wire", func() bool { return requests.Load() == 1 })
	frozen.Freeze()
	other := w.Serve(settings...)
	h.Eventually(t, "the other replica takes it over", func() bool { return requests.Load() == 2 })

	close(failLate)
	frozen.Thaw()
	frozen.Await(`"code":"bad_status"`)
	frozen.Stop()
	other.AwaitDelivery(other.Publish(`"id":"plain"`).Deliveries[0].ID, wire.Delivered, 1)
	close(succeed)
	for _, event := range events {
		other.AwaitDelivery(event.Deliveries[0].ID, wire.Delivered, 1)
	}
	if got := idsAt(shop); got != "k-0 k-0 plain k-1 k-2" {
		t.Errorf("got %s", got)
	}
}
