package capture

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/ingress/forward"
	"github.com/postern/postern/proxy"
)

const (
	// greetingTimeout is how long a connection has for its first byte and, if that begins a TLS hello, for all of it.
	greetingTimeout = 5 * time.Second
	// maxQueries bounds the UDP queries that are being answered. Further ones wait in the socket.
	maxQueries = 512
	// againAfter gives a shortage of file descriptors or memory time to pass.
	againAfter = 100 * time.Millisecond
)

// Config is what capture works with.
type Config struct {
	Guard    auth.Guard
	Pipeline *egress.Pipeline
	Forward  *forward.Handler
	// SearchDomains are those of resolv.conf.
	SearchDomains SearchDomains

	// Ready is as in [proxy.Config]. Revocations, unless nil, is asked whether a sender has been revoked.
	Ready       func() error
	Revocations func(context.Context, proxy.Sender) (proxy.Confirm, error)
	// Observe gets each DNS query that was refused or failed.
	Observe func(context.Context, proxy.Attempt)
}

// Server serves the capture port.
type Server struct{ Config }

// ServePackets answers queries until the socket is closed.
func (s *Server) ServePackets(ctx context.Context, socket net.PacketConn) {
	var answering errgroup.Group
	answering.SetLimit(maxQueries)
	defer answering.Wait() //nolint:errcheck // None returns an error.
	buffer := make([]byte, maxQueryBytes)
	for {
		size, from, err := socket.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(againAfter)
			continue
		}
		packet := bytes.Clone(buffer[:size])
		answering.Go(func() error {
			if reply := s.reply(ctx, packet, from); reply != nil {
				_, _ = socket.WriteTo(reply, from) // The client asks again.
			}
			return nil
		})
	}
}

// ServeConnections serves TLS and DNS until the socket is closed, and closes those connections when ctx ends,
// unless they have become tunnels. It hands those that speak HTTP to web.
func (s *Server) ServeConnections(ctx context.Context, socket net.Listener, web *Web) {
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx = auth.Captured(ctx)
	for {
		conn, err := socket.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(againAfter)
		default:
			serving.Go(func() { s.serve(ctx, conn, web) })
		}
	}
}

// serve tells the three protocols apart by their first byte, so the port that was dialled counts for nothing.
func (s *Server) serve(ctx context.Context, conn net.Conn, web *Web) {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout)) // It fails only on a closed connection, which the read reports.
	first := make([]byte, 1)
	size, err := conn.Read(first)
	from := io.MultiReader(bytes.NewReader(first[:size]), conn)
	switch {
	case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
		// Clients open spare connections, and close them unused.
	case err == nil && 'A' <= first[0] && first[0] <= 'Z':
		web.hand(&webConn{Conn: conn, from: from})
		return
	case err == nil && first[0] <= maxQueryBytes>>8: // The high byte of a query's length.
		s.serveQueries(ctx, conn, from)
	default:
		s.Forward.ServeCaptured(ctx, conn, from, dialled(conn))
		return
	}
	_ = conn.Close()
}
