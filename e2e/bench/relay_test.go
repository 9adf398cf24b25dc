//go:build linux

package bench_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"

	h "github.com/postern/postern/internal/testenv"
)

// relayVariable makes the test binary a relay, and holds the URL that it posts to.
const relayVariable = "BENCH_RELAY"

// labTransport reaches the lab's receiver under any name.
func labTransport(caFile string) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(caFile)))
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: clients}
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
}

// runRelay is the least that a sidecar on net/http could do: it passes each body
// on, three at a time, with no JSON, DNS, signature or log.
func runRelay(url, caFile string) {
	transport, slots := labTransport(caFile), make(chan struct{}, 3)
	transport.DialContext = dialLoopback
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Printf("relay=%s\n", listener.Addr())
	panic(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := must(http.NewRequest(http.MethodPost, url, bytes.NewReader(must(io.ReadAll(r.Body)))))
		slots <- struct{}{}
		defer func() { <-slots }()
		response, err := transport.RoundTrip(request)
		if err != nil {
			panic(err)
		}
		_ = response.Body.Close()
		w.WriteHeader(response.StatusCode)
	})))
}

func (r *rig) relay() *contender {
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{relayVariable + "=" + r.url("shop", ""), labVariable + "=" + r.caFile}
	process := h.Launch(r.b, cmd)
	c := r.posting("bare-relay", load{url: "http://" + process.Await(`relay=(\S+)\n`), body: always(payload)})
	c.process = process
	return c
}
