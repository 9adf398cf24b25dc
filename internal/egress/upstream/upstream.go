package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/postern/postern/proxy"
)

const (
	// longestStep bounds the connection to the proxy, and a probe of it.
	longestStep    = 3 * time.Second
	maxAnswerBytes = 16 << 10
)

// Proxy is safe for concurrent use.
type Proxy struct {
	address     string
	credentials string // a whole header line, or nothing
	dial        func(ctx context.Context, network, address string) (net.Conn, error)
	refusals    refusals
}

// New returns the proxy at an http:// or https:// URL. Nil roots are the system's.
func New(at *url.URL, roots *x509.CertPool) *Proxy {
	p, port := &Proxy{dial: new(net.Dialer).DialContext}, "80"
	if at.Scheme == "https" {
		secure := &tls.Dialer{Config: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}}
		p.dial, port = secure.DialContext, "443"
	}
	p.address = net.JoinHostPort(at.Hostname(), cmp.Or(at.Port(), port))
	if at.User != nil {
		password, _ := at.User.Password()
		p.credentials = "Proxy-Authorization: Basic " +
			base64.StdEncoding.EncodeToString([]byte(at.User.Username()+":"+password)) + "\r\n"
	}
	return p
}

// Dial opens a tunnel to addr. The proxy's own faults wrap [proxy.ErrUnavailable].
func (p *Proxy) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	// A fault must be known before the attempt's time is up, or it would pass for
	// the receiver's timeout.
	step := longestStep
	if deadline, ok := ctx.Deadline(); ok {
		step = min(step, time.Until(deadline)/4)
	}
	conn, err := p.connect(ctx, step)
	if err != nil {
		return nil, p.fault("cannot be reached: %v", err)
	}

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	watch := time.AfterFunc(step, func() {
		if _, alive := p.probe(waiting, step); !alive {
			stop()
		}
	})
	defer watch.Stop()
	status, header, err := ask(waiting, conn,
		fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", addr, p.credentials))
	if err == nil && status/100 == 2 {
		p.refusals.opened(addr)
		return conn, nil
	}
	_ = conn.Close()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, p.fault("gave no valid answer to CONNECT")
	}
	return nil, p.refusal(ctx, step, addr, status, header)
}

func (p *Proxy) connect(ctx context.Context, limit time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return p.dial(ctx, "tcp", p.address)
}

// probe makes a request that goes no further. Any reaction tells a proxy that
// waits for a silent receiver from one that hangs. The status is 0 if there is none.
func (p *Proxy) probe(ctx context.Context, limit time.Duration) (status int, alive bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := p.connect(ctx, limit)
	if err != nil {
		return 0, false
	}
	defer conn.Close()
	status, _, _ = ask(ctx, conn, "OPTIONS * HTTP/1.1\r\nHost: "+p.address+"\r\nMax-Forwards: 0\r\n\r\n")
	return status, ctx.Err() == nil
}

// ask sends a request and reads the head of the answer, but no byte after it.
func ask(ctx context.Context, conn net.Conn, request string) (int, http.Header, error) {
	intact := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer intact()
	if _, err := io.WriteString(conn, request); err != nil {
		return 0, nil, err
	}
	head := bufio.NewReader(io.LimitReader(bytewise{conn}, maxAnswerBytes))
	response, err := http.ReadResponse(head, nil) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return 0, nil, err
	}
	if !intact() {
		return 0, nil, ctx.Err()
	}
	return response.StatusCode, response.Header, nil
}

// bytewise keeps a buffer from reading ahead.
type bytewise struct{ io.Reader }

func (r bytewise) Read(into []byte) (int, error) { return r.Reader.Read(into[:1]) }

func (p *Proxy) fault(format string, args ...any) error {
	return fmt.Errorf("%w: the upstream proxy at %s %s", proxy.ErrUnavailable, p.address, fmt.Sprintf(format, args...))
}
