//go:build linux

package bench_test

import (
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

const portalFlooders = 200

// BenchmarkPortalFlood compares the events that are published and delivered in a second with and
// without a flood of the portal: by strangers with made-up tokens, and by one customer's pages and forms.
// It also tells how much of the processor the flood alone takes from the server.
func BenchmarkPortalFlood(b *testing.B) {
	r := newRig(b)
	s := r.serve("POSTERN_PORTAL_LISTEN=127.0.0.1:0", "POSTERN_CONCURRENCY=32")
	s.CreateEndpoint(r.url("shop", ""))
	own := s.CreateEndpoint(r.url("slow", "1s"), `"org":"noisy"`)
	link := h.Decode[wire.PortalLink](s.Post("/v1/portal-links", `{"org":"noisy"}`).Want(http.StatusCreated)).URL
	portal, transport := "http://"+s.Listener("portal"), &http.Transport{MaxIdleConnsPerHost: portalFlooders}
	customer := &http.Client{Transport: transport, Jar: must(cookiejar.New(nil))}
	h.Must(b, must(customer.Get(link)).Body.Close()) //nolint:bodyclose // It is closed here.
	stranger, forged := &http.Client{Transport: transport}, link[:len(link)-26]+strings.Repeat("A", 26)

	redialling := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

	var answered atomic.Int64
	kinds := []struct {
		client      *http.Client
		method, url string
	}{
		{stranger, http.MethodGet, forged}, {stranger, http.MethodGet, portal + "/pages.css"},
		{redialling, http.MethodGet, portal + "//"},
		{customer, http.MethodGet, portal + "/endpoints/" + own.ID},
		{customer, http.MethodPost, portal + "/endpoints/" + own.ID + "/test"},
	}
	flood := func() (stop func()) {
		ctx, cancel := context.WithCancel(b.Context())
		var group sync.WaitGroup
		for i := range portalFlooders {
			group.Go(func() {
				for kind := kinds[i%len(kinds)]; ctx.Err() == nil; {
					request := must(http.NewRequestWithContext(ctx, kind.method, kind.url, nil))
					request.Header.Set("Origin", portal)
					if response, err := kind.client.Do(request); err == nil {
						_, _ = io.Copy(io.Discard, response.Body)
						_ = response.Body.Close()
						answered.Add(1)
					}
				}
			})
		}
		time.Sleep(time.Second) // The bursts are spent by then.
		return func() {
			cancel()
			group.Wait()
		}
	}
	publishing := load{url: s.URL + "/v1/events", body: always(h.NewEvent(`"data":` + payload)), time: time.Second}
	throughput := func() float64 {
		return perSecond(func() int {
			n := publishing.run(b)
			s.AwaitEmptyBacklog()
			return n
		})
	}

	var ratios, requests, cores []float64
	for range rounds {
		quiet, stop := throughput(), flood()
		used := s.ProcessorTime()
		cores = append(cores, perSecond(func() int {
			time.Sleep(time.Second)
			return int(s.ProcessorTime() - used)
		})/float64(time.Second))
		requests = append(requests, perSecond(func() int {
			before := answered.Load()
			ratios = append(ratios, throughput()/quiet)
			return int(answered.Load() - before)
		}))
		stop()
	}
	b.ReportMetric(median(ratios), "flooded/quiet")
	b.ReportMetric(median(cores), "flood-cores")
	b.ReportMetric(median(requests), "portal-requests/s")
}
