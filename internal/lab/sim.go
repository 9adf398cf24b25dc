package lab

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/postern/postern/resolver"
)

// Sim is a network without sockets, for tests on simulated time, where a
// goroutine that waits for a socket would stop the clock. Every name has one
// address in [Range], and one real HTTPS server answers for them all.
type Sim struct {
	CA *CA

	server *http.Server
	pipes  pipeListener

	mu     sync.Mutex
	lookup func(ctx context.Context, host string) (resolver.Answer, error)
}

// SimAddr is the address of every name in a [Sim].
var SimAddr = netip.MustParsePrefix(Range).Addr().Next()

// StartSim returns a network in which handler answers. Start it inside the bubble.
func StartSim(handler http.HandlerFunc) (*Sim, error) { return startSim(handler, false) }

// StartSimHTTP2 is [StartSim] with a server that offers HTTP/2 too.
func StartSimHTTP2(handler http.HandlerFunc) (*Sim, error) { return startSim(handler, true) }

func startSim(handler http.HandlerFunc, http2 bool) (*Sim, error) {
	ca, err := NewCA()
	if err != nil {
		return nil, err
	}
	s := &Sim{CA: ca, pipes: pipeListener{make(chan net.Conn), make(chan struct{})}}
	s.server = &http.Server{ //nolint:gosec // Only the test connects.
		Handler: handler, TLSConfig: ca.ServerTLS(), Protocols: new(http.Protocols),
		ErrorLog: log.New(io.Discard, "", 0),
	}
	s.server.Protocols.SetHTTP1(true)
	s.server.Protocols.SetHTTP2(http2)
	// A pipe has no buffer, so a ticket that the client does not yet read would deadlock.
	s.server.TLSConfig.SessionTicketsDisabled = true
	go s.server.ServeTLS(s.pipes, "", "") //nolint:errcheck // It ends only when Close is called.
	return s, nil
}

// SetLookup replaces DNS, or with nil restores it.
func (s *Sim) SetLookup(lookup func(ctx context.Context, host string) (resolver.Answer, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookup = lookup
}

// Resolve stands in for a [resolver.Resolver].
func (s *Sim) Resolve(ctx context.Context, host string) (resolver.Answer, error) {
	s.mu.Lock()
	lookup := s.lookup
	s.mu.Unlock()
	if lookup != nil {
		return lookup(ctx, host)
	}
	return resolver.Answer{Addrs: []netip.Addr{SimAddr}}, nil
}

// Dial connects to the server, whatever the address.
func (s *Sim) Dial(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case s.pipes.conns <- server:
		return client, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close stops the server.
func (s *Sim) Close() error { return s.server.Close() }

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (pipeListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(netip.AddrPortFrom(SimAddr, 443)) }
