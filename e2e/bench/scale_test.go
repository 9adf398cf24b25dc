//go:build linux

package bench_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

const answerTime = 50 * time.Millisecond

func allowedBy(slots int) float64 { return float64(slots) / answerTime.Seconds() }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// BenchmarkManyTenants has 10,000 tenants over 1,000 hosts that take 50 ms.
func BenchmarkManyTenants(b *testing.B) {
	const tenants, hosts, slots = 10_000, 1000, 64
	r, concurrency := newRig(b), fmt.Sprint("POSTERN_CONCURRENCY=", slots)

	s := r.serve(concurrency)
	sends := load{url: s.URL + "/v1/send", clients: 2 * slots, count: tenants, body: func(n int) []byte {
		return []byte(h.Draft(r.url(fmt.Sprint("h", n%hosts), answerTime.String()),
			fmt.Sprintf(`"org":"org%d"`, n%tenants), `"payload":`+payload))
	}}
	sends.run(b) // Warms the connections.
	b.ReportMetric(perSecond(func() int { return sends.run(b) })/allowedBy(slots), "send:slots")
	s.Stop()

	s = r.serve(concurrency,
		r.seed(contents{tenants: tenants, hosts: hosts, waiting: 4 * tenants, query: answerTime.String()}))
	h.Eventually(b, "the connections are warm", func() bool { time.Sleep(time.Second); return delivered(s) > tenants })
	b.ReportMetric(deliveryRate(s, 10*time.Second)/allowedBy(slots), "queue:slots")
}

// BenchmarkSlowDNS works off a queue to a receiver that takes 50 ms, with DNS that takes 20.
func BenchmarkSlowDNS(b *testing.B) {
	r := newRig(b)
	s := r.serve(r.seed(contents{tenants: 1, hosts: 1, waiting: 2000, prefix: "far.", query: answerTime.String()}))
	time.Sleep(time.Second)
	b.ReportMetric(deliveryRate(s, 10*time.Second)/allowedBy(3), "queue:slots")
}

// BenchmarkTenTimes compares the processor time of a delivery with ten times
// the backlog, the tenants or the history. The servers take turns, each frozen
// while another works.
func BenchmarkTenTimes(b *testing.B) {
	r := newRig(b)
	base := contents{tenants: 100, hosts: 10, waiting: 30_000, delivered: 30_000}
	names, variants := []string{"base", "backlog", "tenants", "history"}, slices.Repeat([]contents{base}, 4)
	variants[1].waiting *= 10
	variants[2].tenants *= 10
	variants[3].delivered *= 10

	var servers []*h.Server
	for _, c := range variants {
		s := r.serve(r.seed(c))
		time.Sleep(time.Second)
		s.Freeze()
		servers = append(servers, s)
	}
	ratios := make([][]float64, len(servers))
	for range 3 * rounds { // Short turns, so that a ratio's two sides meet the same machine.
		var baseCost float64
		for i, s := range servers {
			s.Thaw()
			seconds, count := s.Metric("process_cpu_seconds_total"), delivered(s)
			time.Sleep(300 * time.Millisecond)
			cost := (s.Metric("process_cpu_seconds_total") - seconds) / float64(delivered(s)-count)
			s.Freeze()
			if i == 0 {
				baseCost = cost
			}
			ratios[i] = append(ratios[i], cost/baseCost)
		}
	}
	for i := 1; i < len(names); i++ {
		b.ReportMetric(median(ratios[i]), names[i]+":base")
	}
}

// BenchmarkBesideABacklog times one organization's deliveries to a quick
// receiver while another has 100,000 waiting.
func BenchmarkBesideABacklog(b *testing.B) {
	r := newRig(b)
	for name, query := range map[string]string{"throttled": "", "failing": "fail", "hanging": "hang"} {
		settings := []string{r.seed(contents{tenants: 1, hosts: 1, waiting: 100_000, query: query})}
		if name == "throttled" {
			settings = append(settings, "POSTERN_ORG_RATE=50/s", "POSTERN_ORG_BURST=250")
		}
		s := r.serve(settings...)
		s.CreateEndpoint(r.url("shop", ""))
		s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
		var times []float64
		for range 50 {
			time.Sleep(100 * time.Millisecond)
			start := time.Now()
			s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
			times = append(times, milliseconds(time.Since(start)))
		}
		b.ReportMetric(median(times), name+"-median-ms")
		b.ReportMetric(slices.Max(times), name+"-slowest-ms") // One stall of the disk can decide this.
		s.Kill()
	}
}

// BenchmarkAMillionWaiting starts on such a backlog, and lists it while it drains.
func BenchmarkAMillionWaiting(b *testing.B) {
	r := newRig(b)
	dataDir := r.seed(contents{tenants: 1, hosts: 1, waiting: 1_000_000})
	h.Binary(b)
	start := time.Now()
	s := r.serve(dataDir)
	s.Get("/readyz").Want(200)
	b.ReportMetric(milliseconds(time.Since(start)), "start-ms")

	var slowest time.Duration
	for range rounds {
		for _, query := range []string{
			"", "?org=org0", "?org=nobody", "?status=failed", "?status=delivered", "?org=org0&status=retrying",
			"?account=nobody", "?endpoint_id=00000000-0000-4000-8000-000000000000", "?event_id=evt_000500000",
			"?since=2100-01-01T00:00:00Z",
		} {
			time.Sleep(200 * time.Millisecond)
			start := time.Now()
			s.Get("/v1/deliveries" + query).Want(200)
			slowest = max(slowest, time.Since(start))
		}
	}
	b.ReportMetric(milliseconds(slowest), "slowest-list-ms")
	b.ReportMetric(s.PeakMiB(), "MiB")
}
