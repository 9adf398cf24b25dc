//go:build linux

package bench_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	h "github.com/postern/postern/internal/testenv"
)

const (
	floodCallers = 2000
	floodBytes   = 1 << 20
	// floodMiB is the memory limit that a flood must fit in.
	floodMiB = 256
)

// flood is one request that all callers make at once.
type flood struct {
	path, body string
	chunked    bool
	// slow callers send a byte a second, and so never finish.
	slow bool
}

// BenchmarkFlood shows what callers get when there are far too many.
func BenchmarkFlood(b *testing.B) {
	large := `"` + strings.Repeat("x", floodBytes-2) + `"`
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, shape := range []struct {
		name, value   string
		chunked, slow bool
	}{
		{name: "large", value: large},
		{name: "large-chunked", value: large, chunked: true},
		{name: "slow", value: large, slow: true},
		{name: "slow-chunked", value: large, chunked: true, slow: true},
		{name: "nested-deepest", value: nested(512)}, // Small enough to need no budget, too.
		{name: "nested-too-deep", value: nested(floodBytes / 2)},
	} {
		for _, route := range []string{"send", "events"} {
			b.Run(route+"/"+shape.name, func(b *testing.B) {
				r := newRig(b)
				s, url := r.serve(), r.url("shop", "")
				s.CreateEndpoint(url)
				// Past this the kernel refuses memory, and the process dies.
				h.Must(b, unix.Prlimit(s.PID(), unix.RLIMIT_DATA,
					&unix.Rlimit{Cur: floodMiB << 20, Max: floodMiB << 20}, nil))
				f := flood{
					path: "/v1/" + route, body: h.Draft(url, `"payload":`+shape.value),
					chunked: shape.chunked, slow: shape.slow,
				}
				if route == "events" {
					f.body = h.NewEvent(`"data":` + shape.value)
				}
				f.run(b, s)
				s.Send(url).Want(http.StatusOK)
				if b.ReportMetric(s.PeakMiB(), "peak-MiB"); s.PeakMiB() > floodMiB {
					b.Errorf("it took %.0f MiB", s.PeakMiB())
				}
			})
		}
	}
}

func (f flood) run(b *testing.B, s *h.Server) {
	b.Helper()
	address := strings.TrimPrefix(s.URL, "http://")
	framing, body := fmt.Sprint("Content-Length: ", len(f.body), "\r\n\r\n"), []byte(f.body)
	if f.chunked {
		framing, body = fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n", len(body)),
			append(body, "\r\n0\r\n\r\n"...)
	}
	head := "POST " + f.path + " HTTP/1.1\r\nHost: " + address + "\r\n" + framing

	var mu sync.Mutex
	var slowest time.Duration
	outcomes := map[string]int{}
	var group sync.WaitGroup
	for range floodCallers {
		group.Go(func() {
			start := time.Now()
			outcome := f.call(address, head, body)
			took := time.Since(start)
			mu.Lock()
			defer mu.Unlock()
			if outcomes[outcome]++; outcome != "served" {
				slowest = max(slowest, took)
			}
		})
	}
	group.Wait()
	for outcome, count := range outcomes {
		switch outcome {
		case "served", "400s", "503s", "resets":
			b.ReportMetric(float64(count), outcome)
		default:
			b.Errorf("%d callers got neither service nor a refusal: %s", count, outcome)
		}
	}
	b.ReportMetric(slowest.Seconds(), "slowest-refusal-s")
}

// call reads while it writes, as Go's client and curl do, and so sees an answer
// that comes before the body has gone.
func (f flood) call(address, head string, body []byte) (outcome string) {
	conn, err := net.DialTimeout("tcp", address, h.Patience)
	if err != nil {
		return "no connection"
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(h.Patience))
	go func() {
		_, err := io.WriteString(conn, head)
		for ; f.slow && err == nil; body = body[1:] {
			_, err = conn.Write(body[:1])
			time.Sleep(time.Second)
		}
		_, _ = conn.Write(body) // The reader learns the outcome.
	}()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err == nil {
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
	}
	switch {
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, io.ErrUnexpectedEOF):
		return "resets"
	case err != nil:
		return "no answer"
	case response.StatusCode/100 == 2:
		return "served"
	}
	return fmt.Sprint(response.StatusCode, "s")
}
