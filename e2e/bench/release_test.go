//go:build linux

package bench_test

import (
	"testing"
	"time"

	h "github.com/postern/postern/internal/testenv"
)

// BenchmarkAgainstTheRelease compares sends and stored events with those of the latest release. Its rounds are
// many and short, so that other work on the machine falls on both alike.
func BenchmarkAgainstTheRelease(b *testing.B) {
	event := h.NewEvent(`"data":` + payload)
	batch := batchOf(100, `"data":`+payload)
	sends := func(env ...string) func(*rig, starter) *contender {
		return func(r *rig, serve starter) *contender {
			s := serve(env...)
			c := r.posting("", load{url: s.URL + "/v1/send", body: always(r.draft()), time: 200 * time.Millisecond})
			c.process = s.Process
			return c
		}
	}
	for _, way := range []struct {
		name   string
		rounds int
		start  func(r *rig, serve starter) *contender
	}{
		{"send", 121, sends()},
		{"send-no-database", 121, sends(noDatabase)},
		{"sqlite", 31, func(r *rig, serve starter) *contender {
			s := serve()
			return r.publishing("", s, 1, load{url: s.URL + "/v1/events", body: always(event), count: 3000})
		}},
		{"sqlite-batch", 31, func(r *rig, serve starter) *contender {
			s := serve()
			return r.publishing("", s, 100, load{url: s.URL + "/v1/events/batch", body: always(batch), count: 40})
		}},
		{"postgres", 31, func(r *rig, serve starter) *contender {
			s := serve(h.StartPostgres(r.b).Settings(r.b)...)
			return r.publishing("", s, 1, load{url: s.URL + "/v1/events", body: always(event), count: 2000})
		}},
	} {
		if way.name == "postgres" && !h.HasPostgres() {
			continue
		}
		b.Run(way.name, func(b *testing.B) {
			r := newRig(b)
			released := way.start(r, r.serveRelease)
			now := way.start(r, r.serve)
			compete(way.rounds, released, now)
			for name, c := range map[string]*contender{"released": released, "now": now} {
				b.ReportMetric(median(c.rates), name+"/s")
				b.ReportMetric(float64(c.process.ProcessorTime().Microseconds())/float64(c.made), name+"-cpu-µs")
			}
			b.ReportMetric(now.over(released), "now:released")
		})
	}
}
