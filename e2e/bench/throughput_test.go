//go:build linux

package bench_test

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"testing"

	h "github.com/postern/postern/internal/testenv"
)

// contender does one round, and returns how many deliveries it made.
type contender struct {
	name  string
	round func() int
	// process is the one whose memory is reported, if any.
	process *h.Process
	rates   []float64
}

// BenchmarkThroughput compares, in alternating rounds, each way to get 1 KiB to
// a receiver. Smokescreen and PostgreSQL take part if they are installed.
func BenchmarkThroughput(b *testing.B) {
	r := newRig(b)
	direct, send := r.direct(), r.send()
	all := []*contender{direct, send, r.events("sqlite")}
	if h.HasPostgres() {
		all = append(all, r.events("postgres", h.StartPostgres(b).Settings(b)...))
	}
	rivals := append(r.smokescreen(), r.relay())
	all = append(all, rivals...)

	compete(rounds, all...)
	for _, c := range all {
		b.ReportMetric(median(c.rates), c.name+"/s")
		if c != direct {
			b.ReportMetric(c.over(direct), c.name+":direct")
		}
		if c.process != nil {
			b.ReportMetric(c.process.PeakMiB(), c.name+"-MiB")
		}
	}
	for _, c := range rivals {
		b.ReportMetric(send.over(c), "send:"+c.name)
	}
}

// compete gives each contender its rounds in turn with the others, after one that only warms up.
func compete(rounds int, all ...*contender) {
	for round := range rounds + 1 {
		for _, c := range all {
			if rate := perSecond(c.round); round > 0 {
				c.rates = append(c.rates, rate)
			}
		}
	}
}

// over is the median of the rounds' ratios.
func (c *contender) over(other *contender) float64 {
	var ratios []float64
	for i, rate := range c.rates {
		ratios = append(ratios, rate/other.rates[i])
	}
	return median(ratios)
}

func (r *rig) posting(name string, l load) *contender {
	l.time = cmp.Or(l.time, roundTime)
	return &contender{name: name, round: func() int { return l.run(r.b) }}
}

func (r *rig) direct() *contender {
	transport := labTransport(r.caFile)
	transport.DialContext = dialLoopback
	return r.posting("direct", load{transport: transport, url: r.url("shop", ""), body: always(payload)})
}

func (r *rig) draft() string {
	return h.Draft(r.url("shop", ""), `"account":"ann"`, `"payload":`+payload)
}

func (r *rig) send() *contender {
	s := r.serve()
	c := r.posting("send", load{url: s.URL + "/v1/send", body: always(r.draft())})
	c.process = s.Process
	return c
}

// events ends a round only when all that was accepted is recorded as delivered.
func (r *rig) events(name string, env ...string) *contender {
	s := r.serve(env...)
	s.CreateEndpoint(r.url("shop", ""), `"account":"ann"`)
	publish := r.posting(name, load{url: s.URL + "/v1/events", body: always(h.NewEvent(`"data":` + payload))})
	accepted := 0
	return &contender{name: name, process: s.Process, round: func() int {
		count := publish.round()
		accepted += count
		h.Eventually(r.b, "all is delivered", func() bool { return delivered(s) == accepted })
		return count
	}}
}

func (r *rig) smokescreen() []*contender {
	program, err := exec.LookPath("smokescreen")
	if err != nil {
		r.b.Log("smokescreen is not on the PATH, and is left out")
		return nil
	}
	address := "127.0.0.1:" + h.FreePort(r.b)
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(program, "--listen-ip", "127.0.0.1", "--listen-port", port, "--resolver-address", r.dns,
		"--allow-address", "127.0.0.1:"+r.port)
	cmd.Env = []string{}
	h.Launch(r.b, cmd)
	h.Eventually(r.b, "smokescreen listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	through := func(name string, tunnelEach bool) *contender {
		transport := labTransport(r.caFile)
		transport.Proxy, transport.DisableKeepAlives = http.ProxyURL(&url.URL{Scheme: "http", Host: address}),
			tunnelEach
		return r.posting(name, load{transport: transport, url: r.url("shop", ""), body: always(payload)})
	}
	return []*contender{through("kept-tunnel", false), through("tunnel-each", true)}
}
