package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// keyed returns the nth event of a key.
func keyed(key string, n int) string {
	return h.NewEvent(fmt.Sprintf(`"id":"%s-%d"`, key, n), fmt.Sprintf(`"ordering_key":%q`, key))
}

func idsAt(shop h.Receiver) string {
	var ids []string
	for _, request := range shop.Requests() {
		ids = append(ids, request.Header.Get("Webhook-Id"))
	}
	return strings.Join(ids, " ")
}

// fickle is a receiver of [keyed] events that fails one request in three, and all of the key "stuck".
type fickle struct {
	t *testing.T
	// hangNext makes one request hang until its sender is gone.
	hangNext atomic.Bool

	mu          sync.Mutex
	luck        *rand.Rand
	taken       map[string]int
	total       int
	redelivered map[string]bool
}

func (f *fickle) answer(w http.ResponseWriter, r *http.Request) {
	if f.hangNext.CompareAndSwap(true, false) {
		lab.Hang(w, r)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	id := r.Header.Get("Webhook-Id")
	key, n := "", 0
	_, err := fmt.Sscan(strings.Replace(id, "-", " ", 1), &key, &n)
	switch next := f.taken[key]; {
	case err != nil, n > next, n < next-1 && !f.redelivered[id]: // A crash may repeat the latest.
		f.t.Errorf("%s arrived when %d was next", id, next)
	case key == "stuck" || f.luck.IntN(3) == 0:
		w.WriteHeader(http.StatusInternalServerError)
	case n == next:
		f.taken[key]++
		f.total++
	}
}

func (f *fickle) await(total int) {
	h.Eventually(f.t, fmt.Sprint(total, " events have been taken"), func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.total >= total
	})
}

func TestOrderedKeysArriveInOrderThroughFailuresRedeliveriesAndAKill(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		const keys, each = 5, 10
		f := &fickle{t: t, luck: rand.New(rand.NewPCG(1, 2)), taken: map[string]int{}, redelivered: map[string]bool{}}
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: f.answer})
		r := start("POSTERN_TIMEOUT=2m")
		r.at(0).CreateEndpoint(shop.URL("/"), `"retry_schedule":[`+strings.Repeat(`"10ms",`, 31)+`"1h"]`)
		stuck := publishBatch(r.at(0), keyed("stuck", 0), keyed("stuck", 1))

		var earlier []wire.Published
		for n := range each {
			var events []string
			for key := range keys {
				events = append(events, keyed(fmt.Sprint("k", key), n))
			}
			if n == each-3 {
				f.hangNext.Store(true)
			}
			earlier = append(earlier, publishBatch(r.at(n), events...)...)
			if n%3 == 2 {
				f.await(n * keys / 2)
				again := earlier[n]
				f.mu.Lock()
				f.redelivered[again.ID] = true
				f.mu.Unlock()
				r.at(n+1).Post("/v1/deliveries/"+again.Deliveries[0].ID+"/redeliver", "").Want(http.StatusAccepted)
			}
		}
		h.Eventually(t, "a request hangs", func() bool { return !f.hangNext.Load() })
		for n := range r.all {
			r.crash(n)
		}

		f.await(keys * each)
		if d := r.at(1).Delivery(stuck[1].Deliveries[0].ID); d.BlockedBy != stuck[0].Deliveries[0].ID ||
			d.Status != wire.Pending || d.NextAttemptAt != nil {
			t.Errorf("%+v", d)
		}
	})
}

func TestARedeliveryTakesItsOldPlace(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		var requests atomic.Int64
		answer := make(chan struct{})
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
			switch requests.Add(1) {
			case 2:
				w.WriteHeader(http.StatusInternalServerError)
			case 3:
				<-answer
			}
		}})
		r := start("POSTERN_TIMEOUT=2m", "POSTERN_CONCURRENCY=16")
		r.at(0).CreateEndpoint(shop.URL("/"))
		events := publishBatch(r.at(0), keyed("k", 0), keyed("k", 1), keyed("k", 2))
		id := func(n int) string { return events[n].Deliveries[0].ID }
		r.at(0).AwaitDelivery(id(1), wire.Retrying, 1)

		r.at(0).Post("/v1/deliveries/"+id(0)+"/redeliver", "").Want(http.StatusAccepted)
		h.Eventually(t, "the redelivery is on the wire", func() bool { return requests.Load() == 3 })
		forward := h.Decode[wire.Delivery](r.at(1).Post("/v1/deliveries/"+id(1)+"/redeliver", ""))
		r.at(1).AwaitDelivery(r.at(1).Publish(`"id":"plain"`).Deliveries[0].ID, wire.Delivered, 1)
		close(answer)
		r.at(0).AwaitDelivery(id(2), wire.Delivered, 1)
		if got := idsAt(shop); got != "k-0 k-1 k-0 plain k-1 k-2" || forward.BlockedBy != id(0) {
			t.Errorf("got %s, and %+v", got, forward)
		}
	})
}
