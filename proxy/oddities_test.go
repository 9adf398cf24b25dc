package proxy_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/proxy"
)

// frames is what a receiver says over HTTP/2 before it hangs up.
type frames func(*http2.Framer) error

func reset(code http2.ErrCode) frames {
	return func(f *http2.Framer) error { return f.WriteRSTStream(1, code) }
}

func goAway(lastStream uint32, code http2.ErrCode) frames {
	return func(f *http2.Framer) error { return f.WriteGoAway(lastStream, code, []byte("debug data")) }
}

func accept(f *http2.Framer) error {
	const status200 = 0x88 // in HPACK's static table
	return f.WriteHeaders(http2.HeadersFrameParam{
		StreamID: 1, BlockFragment: []byte{status200}, EndStream: true, EndHeaders: true,
	})
}

// scripted is a receiver that takes any request over HTTP/1.1. Each HTTP/2
// connection gets the next of its answers, or the last.
type scripted struct {
	answers []frames
	// early answers without waiting for the request.
	early bool

	mu        sync.Mutex
	protocols []string
	body      []byte
}

func (s *scripted) serve(conn *tls.Conn) {
	defer conn.Close()
	if conn.Handshake() != nil {
		return
	}
	protocol := conn.ConnectionState().NegotiatedProtocol
	s.mu.Lock()
	defer s.mu.Unlock()
	s.protocols = append(s.protocols, protocol)
	if protocol != "h2" {
		if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			s.body, _ = io.ReadAll(r.Body)
			_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		}
		return
	}
	framer := http2.NewFramer(conn, conn)
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	_ = framer.WriteSettings()
	for waiting := !s.early; waiting; {
		frame, err := framer.ReadFrame()
		waiting = err == nil && frame.Header().Type != http2.FrameHeaders
	}
	_ = s.answers[min(len(s.protocols), len(s.answers))-1](framer)
}

func (s *scripted) listen(t *testing.T, ca *lab.CA) netip.AddrPort {
	config := ca.ServerTLS()
	config.NextProtos = []string{"h2", "http/1.1"}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.serve(tls.Server(conn, config))
		}
	}()
	return netip.MustParseAddrPort(listener.Addr().String())
}

func TestARequestThatHTTP2TurnsAwayIsRepeatedInTheSameAttempt(t *testing.T) {
	const h1, h2 = "http/1.1", "h2"
	refused, old := reset(http2.ErrCodeRefusedStream), http2.ErrCodeHTTP11Required
	for name, c := range map[string]struct {
		answers   []frames
		early     bool
		protocols []string
		want      proxy.Code
	}{
		"reset asks for HTTP/1.1":   {[]frames{reset(old)}, false, []string{h2, h1}, proxy.Delivered},
		"GOAWAY asks for HTTP/1.1":  {[]frames{goAway(0, old)}, false, []string{h2, h1}, proxy.Delivered},
		"so, and counts the stream": {[]frames{goAway(1, old)}, false, []string{h2, h1}, proxy.Delivered},
		"so, before the request":    {[]frames{goAway(0, old)}, true, []string{h2, h1}, proxy.Delivered},
		"refused once":              {[]frames{refused, accept}, false, []string{h2, h2}, proxy.Delivered},
		"refused always":            {[]frames{refused}, false, []string{h2, h2, h1}, proxy.Delivered},
		"shutting down": {
			[]frames{goAway(0, http2.ErrCodeNo), accept}, false, []string{h2, h2}, proxy.Delivered,
		},
		"shut down already": {
			[]frames{goAway(0, http2.ErrCodeNo)}, true, []string{h2, h2, h1}, proxy.Delivered,
		},
		"dislikes our TLS": {
			[]frames{goAway(0, http2.ErrCodeInadequateSecurity)}, true, []string{h2, h2, h1}, proxy.Delivered,
		},
		"may have processed: reset": {
			[]frames{reset(http2.ErrCodeInternal)}, false, []string{h2}, proxy.ConnectionFailed,
		},
		"may have processed: GOAWAY": {
			[]frames{goAway(1, http2.ErrCodeNo)}, false, []string{h2}, proxy.ConnectionFailed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			network, config := inLab(t)
			receiver := &scripted{answers: c.answers, early: c.early}
			network.DNS.Set("odd."+lab.Domain, lab.SimAddr)
			network.Route(lab.SimAddr, receiver.listen(t, network.CA))
			sent := request("acme", "https://odd."+lab.Domain)
			sent.Body = bytes.Repeat([]byte("1"), 200_000)
			attempt := start(t, config).Send(t.Context(), sent)

			receiver.mu.Lock()
			defer receiver.mu.Unlock()
			if attempt.Code != c.want || !slices.Equal(receiver.protocols, c.protocols) ||
				slices.Contains(c.protocols, h1) && !bytes.Equal(receiver.body, sent.Body) {
				t.Errorf("%s (%s) over %q", attempt.Code, attempt.Detail, receiver.protocols)
			}
			checked := slices.Repeat([]netip.AddrPort{netip.AddrPortFrom(lab.SimAddr, 443)}, len(c.protocols))
			if !slices.Equal(network.Dials(), checked) || network.DNS.Lookups("odd."+lab.Domain) != 1 {
				t.Errorf("dialled %v after %v", network.Dials(), network.DNS.Questions())
			}
		})
	}
}

func TestARepeatHasNoTimeoutOfItsOwn(t *testing.T) {
	network, config := inLab(t)
	network.DNS.Set("odd."+lab.Domain, lab.SimAddr)
	network.Route(lab.SimAddr, (&scripted{answers: []frames{reset(http2.ErrCodeRefusedStream)}}).listen(t, network.CA))
	var deadlines []time.Time
	config.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		deadline, _ := ctx.Deadline()
		deadlines = append(deadlines, deadline)
		return network.Dial(ctx, addr)
	}
	start(t, config).Send(t.Context(), request("acme", "https://odd."+lab.Domain))
	if len(deadlines) != 3 || deadlines[0].IsZero() || len(slices.Compact(slices.Clone(deadlines))) != 1 {
		t.Errorf("the dials had these deadlines: %v", deadlines)
	}
}

func TestAReceiversListOfAuthoritiesIsOnlyAHint(t *testing.T) {
	ours, stranger := must(lab.NewCA()), must(lab.NewCA())
	listed := stranger.Pool()
	for name, c := range map[string]struct {
		auth        tls.ClientAuthType
		want        proxy.Code
		shown       int
		connections int
	}{
		"takes any":                   {tls.RequireAnyClientCert, proxy.Delivered, 1, 1},
		"takes none rather than ours": {tls.VerifyClientCertIfGiven, proxy.Delivered, 0, 2},
		"takes only its own":          {tls.RequireAndVerifyClientCert, proxy.TLSFailed, 0, 2},
	} {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			for _, http2 := range []bool{false, true} {
				t.Run(fmt.Sprint(name, " ", tls.VersionName(version), " HTTP2=", http2), func(t *testing.T) {
					network, config := inLab(t)
					config.ClientCertificates = []tls.Certificate{*must(ours.Issue("sender"))}
					receiver := must(network.Host("shop", lab.ReceiverConfig{
						HTTP2: http2,
						TLS: func(s *tls.Config) {
							s.ClientAuth, s.ClientCAs, s.MaxVersion = c.auth, listed, version
						},
						Handler: func(_ http.ResponseWriter, r *http.Request) {
							if len(r.TLS.PeerCertificates) != c.shown {
								t.Errorf("%d certificates were shown", len(r.TLS.PeerCertificates))
							}
						},
					}))
					attempt := start(t, config).Send(t.Context(), request("acme", receiver.URL("/")))
					if attempt.Code != c.want || len(network.Dials()) != c.connections {
						t.Errorf("%s (%s) after %d dials", attempt.Code, attempt.Detail, len(network.Dials()))
					}
				})
			}
		}
	}
}

func TestAcceptIsSentUnlessTheSenderSetsIt(t *testing.T) {
	network, config := inLab(t)
	receiver := must(network.Host("shop", lab.ReceiverConfig{}))
	p := start(t, config)
	for i, c := range []struct {
		header http.Header
		want   string
	}{{nil, "*/*"}, {http.Header{"accept": {"text/xml"}}, "text/xml"}} {
		sent := request("acme", receiver.URL("/"))
		sent.Header = c.header
		p.Send(t.Context(), sent)
		if got := receiver.Requests()[i].Header["Accept"]; !slices.Equal(got, []string{c.want}) {
			t.Errorf("got %q, want %s", got, c.want)
		}
	}
}

func TestRetryAfterIsReadAsReceiversWriteIt(t *testing.T) {
	simtime.Test(t, func(t *testing.T) { // It is midnight on 1 January 2000.
		var value string
		network := must(lab.StartSim(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		t.Cleanup(func() { h.Must(t, network.Close()) })
		p := start(t, proxy.Config{Resolver: network, Dial: network.Dial, RootCAs: network.CA.Pool()})
		for text, seconds := range map[string]time.Duration{
			"120": 120, "120.0": 120, "120.5": 121, "0.2": 1, "120, 120": 120, "120s": 120,
			"99999999999999999999999": 1<<32 - 1, "Sat, 01 Jan 2000 00:02:00 GMT": 120,
			"Sat, 01 Jan 2000 00:02:00 UTC": 120, "Sat, 1 Jan 2000 01:02:00 +0100": 120, "2000-01-01T00:02:00Z": 120,
			"Fri, 31 Dec 1999 00:00:00 GMT": 0, "": 0, "-5": 0, "NaN": 0, "Inf": 0, "soon": 0,
		} {
			value = text
			if got := p.Send(t.Context(), request("acme", "https://shop."+lab.Domain)); got.Code != proxy.BadStatus ||
				got.RetryAfter != seconds*time.Second {
				t.Errorf("%q gave %s and %s", text, got.Code, got.RetryAfter)
			}
		}
	})
}
