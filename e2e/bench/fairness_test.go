//go:build linux

package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

const crowd = 50

// scene is a server with the default slots and timeout, which knows "acme" to be quick.
type scene struct {
	*h.Server
	name string
}

func (r *rig) scene(name string) *scene {
	r.b.Helper()
	s := r.serve()
	s.CreateEndpoint(r.url("shop", ""))
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
	return &scene{s, name}
}

// keepSending has an organization send without pause while the server lives, and counts its timeouts.
func (s *scene) keepSending(url, org string, timeouts *atomic.Int64) {
	var caller sync.WaitGroup
	s.T.Cleanup(caller.Wait)
	caller.Go(func() {
		for end := time.Now().Add(5 * time.Minute); time.Now().Before(end); {
			reply := s.Send(url, `"org":"`+org+`"`)
			if reply.Err != nil {
				return
			}
			if reply.Status == http.StatusGatewayTimeout {
				timeouts.Add(1)
			}
		}
	})
}

// timeAcme reports how long its sends and its events take on each server, five a second for 20 s.
// An event's time runs from publishing until its result is stored.
func (r *rig) timeAcme(scenes ...*scene) {
	r.b.Helper()
	const samples = 100
	times := map[string][]time.Duration{}
	pace := time.Tick(200 * time.Millisecond)
	for range samples {
		<-pace
		for _, s := range scenes {
			start := time.Now()
			s.Send(r.url("shop", "")).Want(http.StatusOK)
			sent := time.Now()
			s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
			times[s.name+"-send"] = append(times[s.name+"-send"], sent.Sub(start))
			times[s.name+"-event"] = append(times[s.name+"-event"], time.Since(sent))
		}
	}
	for name, all := range times {
		slices.Sort(all)
		r.b.ReportMetric(milliseconds(all[samples*99/100-1]), name+"-p99-ms")
	}
	for _, s := range scenes {
		if s.Metric("postern_slots_in_use") == 0 {
			r.b.Errorf("%s: nothing was in the way", s.name)
		}
	}
}

// BenchmarkBesideHangingHosts times a quick organization beside a crowd, and beside flaky hosts once
// each has hung twice. With the default timeout those hangs take about a minute, which the crowd uses.
func BenchmarkBesideHangingHosts(b *testing.B) {
	r := newRig(b)
	flaky, counts := r.flakyScenes()
	r.timeBesideACrowd()
	for _, timeouts := range counts {
		for seen := range int64(2) {
			h.Eventually(b, "a host has hung again", func() bool { return timeouts.Load() > seen })
		}
	}
	r.timeAcme(flaky...)
}

// timeBesideACrowd has 50 organizations hang: as they first appear, and after a restart and a crash
// with their backlog on disk. Then a new one arrives behind them.
func (r *rig) timeBesideACrowd() {
	r.b.Helper()
	unseen, restart, crash := r.scene("unseen"), r.scene("restart"), r.scene("crash")
	for n := range 5 * crowd {
		for _, s := range []*scene{restart, crash} {
			s.Post("/v1/deliveries", h.Draft(r.url(fmt.Sprint("h", n%crowd), "hang"),
				fmt.Sprintf(`"org":"org%d"`, n%crowd))).Want(http.StatusAccepted)
		}
	}
	restart.Stop()
	crash.Kill()
	for _, s := range []*scene{restart, crash} {
		s.Server = r.world.Serve(s.Settings()...)
	}
	for n := range crowd {
		unseen.keepSending(r.url(fmt.Sprint("h", n), "hang"), fmt.Sprint("org", n), new(atomic.Int64))
	}
	r.timeAcme(unseen, restart, crash)

	start := time.Now()
	unseen.Send(r.url("shop", ""), `"org":"newcomer"`).Want(http.StatusOK)
	r.b.ReportMetric(time.Since(start).Seconds(), "newcomer-s")
}

// flakyScenes each have five organizations whose hosts hang one time in so many, and count their timeouts.
func (r *rig) flakyScenes() (scenes []*scene, counts []*atomic.Int64) {
	r.b.Helper()
	const hosts = 5
	for _, oneIn := range []int{2, 4, 10, 50} {
		s := r.scene(fmt.Sprint("one-in-", oneIn))
		for n := range hosts {
			timeouts := new(atomic.Int64)
			s.keepSending(r.url(fmt.Sprint("h", n), fmt.Sprint("hang-one-in=", oneIn)), fmt.Sprint("org", n), timeouts)
			counts = append(counts, timeouts)
		}
		scenes = append(scenes, s)
	}
	return scenes, counts
}
