//go:build linux

package bench_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// BenchmarkFilters compares an organization whose three endpoints each have a filter, which every
// event passes, or a transform, with one whose three have neither.
func BenchmarkFilters(b *testing.B) {
	const endpoints = 3
	r := newRig(b)
	with := func(name string, field func(n int) string) *contender {
		s := r.serve()
		for n := range endpoints {
			s.CreateEndpoint(r.url("shop", ""), field(n))
		}
		publish, accepted := load{
			url: s.URL + "/v1/events", body: always(h.NewEvent(`"data":` + payload)), time: roundTime / 3,
		}, 0
		return &contender{name: name, round: func() int {
			count := publish.run(b)
			accepted += count
			h.Eventually(b, "all is delivered", func() bool { return delivered(s) == endpoints*accepted })
			return count
		}}
	}
	all := []*contender{
		with("plain", func(int) string { return `"filter":null` }),
		with("filter", func(n int) string {
			return h.Text("filter", fmt.Sprintf(`event.type == "order.paid" && size(data.order) > %d`, n))
		}),
		with("transform", func(int) string { return h.Text("transform", `{"text": "Paid: " + data.order}`) }),
	}
	for round := range rounds + 1 {
		for _, c := range all {
			if rate := perSecond(c.round); round > 0 { // The first only warms up.
				c.rates = append(c.rates, rate)
			}
		}
	}
	b.ReportMetric(median(all[0].rates), "plain-events/s")
	for _, c := range all[1:] {
		b.ReportMetric(c.over(all[0]), c.name+":plain")
	}
}

// BenchmarkGrowingExpressions reports how long the worst expression takes to fail, and then the
// memory, and another organization's time from publishing to delivery, while all of them run.
func BenchmarkGrowingExpressions(b *testing.B) {
	r := newRig(b)
	s, large := r.serve(), h.LargeData()
	milliseconds := func(work func()) float64 {
		start := time.Now()
		work()
		return time.Since(start).Seconds() * 1000
	}
	var slowest float64
	for n, source := range h.GrowingExpressions() {
		of := func(kind string) string { return fmt.Sprintf(`"%s.%d"`, kind, n) }
		for _, kind := range []string{"filter", "transform"} {
			s.CreateEndpoint(r.url("shop", ""), `"org":"greedy"`, `"event_types":[`+of(kind)+`]`, h.Text(kind, source))
			slowest = max(slowest, milliseconds(func() {
				for _, queued := range s.Publish(`"org":"greedy"`, `"type":`+of(kind), large).Deliveries {
					s.AwaitDelivery(queued.ID, wire.Failed, 1)
				}
			}))
		}
	}
	b.ReportMetric(slowest, "slowest-ms")
	b.ReportMetric(s.PeakMiB(), "one-MiB")

	s.CreateEndpoint(r.url("shop", ""), `"filter":"data.n == 1"`, `"transform":"data"`)
	neighbour := func() (times []float64) {
		for end := time.Now().Add(roundTime); time.Now().Before(end); {
			times = append(times, milliseconds(func() {
				for id := s.Publish().Deliveries[0].ID; s.Delivery(id).Status == wire.Pending; {
					time.Sleep(time.Millisecond)
				}
			}))
		}
		return times
	}
	alone := neighbour()
	var greedy sync.WaitGroup
	greedy.Go(func() {
		load{url: s.URL + "/v1/events", clients: 4, time: roundTime, body: func(n int) []byte {
			eventType := fmt.Sprint([]string{"filter.", "transform."}[n%2], n%len(h.GrowingExpressions()))
			return []byte(h.NewEvent(`"org":"greedy"`, h.Text("type", eventType), large))
		}}.run(b)
	})
	beside := neighbour()
	greedy.Wait()
	b.ReportMetric(median(alone), "neighbour-alone-ms")
	b.ReportMetric(median(beside), "neighbour-ms")
	b.ReportMetric(slices.Max(beside), "neighbour-worst-ms")
	b.ReportMetric(s.PeakMiB(), "all-MiB")
}

// BenchmarkDenseEvents reports the memory while two organizations at once run loops over events
// that have as many values as 900 KB can hold.
func BenchmarkDenseEvents(b *testing.B) {
	r, orgs := newRig(b), []string{`"org":"a"`, `"org":"b"`}
	s := r.serve()
	for _, org := range orgs {
		s.CreateEndpoint(r.url("shop", ""), org, h.Text("filter", `data.map(a, data.map(b, {"a": b})) == []`))
	}
	for _, member := range []string{`1`, `[1]`, `{}`, strings.Repeat("[", 200) + strings.Repeat("]", 200)} {
		data := `"data":[` + strings.Repeat(member+",", 900_000/(len(member)+1)) + member + `]`
		load{url: s.URL + "/v1/events", clients: len(orgs), count: 10, body: func(n int) []byte {
			return []byte(h.NewEvent(orgs[n%len(orgs)], data))
		}}.run(b)
	}
	b.ReportMetric(s.PeakMiB(), "MiB")
}
