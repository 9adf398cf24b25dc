// Package telemetry has the metrics and the traces. No metric has a label whose
// values a tenant chooses.
package telemetry

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// Metrics is one server's registry.
type Metrics struct {
	registry *prometheus.Registry
	factory  promauto.Factory

	callers                          *callerCounts
	wouldRefuse                      prometheus.Counter
	attempts, refusedCalls           *prometheus.CounterVec
	dns, slotWait, connect, exchange prometheus.Observer
}

// NewMetrics returns a registry that has the runtime's own metrics too.
func NewMetrics(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "postern_build_info", Help: "The running version.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	phases := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "postern_phase_duration_seconds", Help: "Time in each phase of an attempt.",
		Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
	}, []string{"phase"})

	m := &Metrics{
		registry: registry, factory: factory,
		attempts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_attempts_total", Help: "Attempts and refusals, by what asked for them and by outcome.",
		}, []string{"kind", "code"}),
		wouldRefuse: factory.NewCounter(prometheus.CounterOpts{
			Name: "postern_would_refuse_total", Help: "Attempts that an allow list in report mode let through.",
		}),
		refusedCalls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_refused_calls_total", Help: "Calls that failed without leading to an attempt.",
		}, []string{"code"}),
		dns: phases.WithLabelValues("dns"), slotWait: phases.WithLabelValues("slot_wait"),
		connect: phases.WithLabelValues("connect"), exchange: phases.WithLabelValues("exchange"),
	}
	m.callers = m.newCallerCounts()
	m.attempts.WithLabelValues("send", string(proxy.Delivered))
	m.refusedCalls.WithLabelValues(string(wire.Unauthorized)) // Or an alert would miss the first burst.
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8, DisableCompression: true})
}

// Attempt counts an attempt or refusal.
func (m *Metrics) Attempt(a *proxy.Attempt) {
	m.attempts.WithLabelValues(a.Kind, string(a.Code)).Inc()
	m.callers.count(a.Caller, a.Code)
	if a.WouldRefuse != "" {
		m.wouldRefuse.Inc()
	}
	observe(m.dns, a.Phases.DNS)
	observe(m.slotWait, a.Phases.SlotWait)
	observe(m.connect, a.Phases.Connect)
	observe(m.exchange, a.Phases.Exchange)
}

func observe(histogram prometheus.Observer, phase proxy.Phase) {
	if !phase.Start.IsZero() {
		histogram.Observe(phase.Duration.Seconds())
	}
}

// RefusedCall counts a call that failed before any attempt. The caller is empty if none is known.
func (m *Metrics) RefusedCall(caller string, code proxy.Code) {
	m.refusedCalls.WithLabelValues(string(code)).Inc()
	m.callers.count(caller, code)
}

// Gauge adds a metric that is read at each scrape.
func (m *Metrics) Gauge(name, help string, read func() float64) {
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
}

// Counter is [Metrics.Gauge] for a count that only grows.
func (m *Metrics) Counter(name, help string, read func() int64) {
	m.factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
}

// Flag adds a gauge that is 1 or 0.
func (m *Metrics) Flag(name, help string, isSet func() bool) {
	m.Gauge(name, help, func() float64 {
		if isSet() {
			return 1
		}
		return 0
	})
}

// WatchProxy adds the gauges of the slots and the pool.
func (m *Metrics) WatchProxy(stats func() proxy.Stats) {
	m.Gauge("postern_slots", "The most attempts on the wire.", func() float64 { return float64(stats().Slots) })
	m.Gauge("postern_slots_in_use", "Attempts on the wire.", func() float64 { return float64(len(stats().OnWire)) })
	m.Gauge("postern_slot_waiters", "Attempts, and queues of stored deliveries, that wait for their turn.", func() float64 {
		return float64(stats().Waiting)
	})
	m.Gauge("postern_idle_connections", "Warm connections to receivers.", func() float64 {
		return float64(stats().IdleConnections)
	})
}
