package server

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/ingress/capture"
)

// captureSockets are the TCP and UDP sockets of the capture port, on 127.0.0.1 and ::1.
type captureSockets struct {
	streams []net.Listener
	packets []net.PacketConn
}

// openCapture adds a listener for the captured connections that speak HTTP.
func (s *Server) openCapture(ctx context.Context) error {
	s.onClose(s.captureSockets.close)
	var port uint16
	for _, at := range s.Settings.CaptureAddrs() {
		var err error
		port, err = s.captureSockets.open(ctx, netip.AddrPortFrom(at.Addr(), cmp.Or(port, at.Port())), s.proxyConnections())
		lacksIPv6 := at.Addr().Is6() && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT))
		if err != nil && !lacksIPv6 {
			return config.Invalid("CAPTURE_LISTEN", err)
		}
	}
	if s.Settings.CaptureListen.On() {
		s.captureListener = &listener{name: "capture", socket: capture.NewWeb(s.captureSockets.streams[0].Addr())}
		s.listeners = append(s.listeners, s.captureListener)
	}
	return nil
}

// open returns the port that it has bound.
func (c *captureSockets) open(ctx context.Context, at netip.AddrPort, connections int) (uint16, error) {
	stream, err := new(net.ListenConfig).Listen(ctx, "tcp", at.String())
	if err != nil {
		return 0, err
	}
	c.streams = append(c.streams, limitConnections(stream, connections))
	packets, err := new(net.ListenConfig).ListenPacket(ctx, "udp", stream.Addr().String())
	if err != nil {
		return 0, err
	}
	c.packets = append(c.packets, packets)
	return netip.MustParseAddrPort(stream.Addr().String()).Port(), nil
}

func (c *captureSockets) close() {
	for _, socket := range c.streams {
		_ = socket.Close()
	}
	for _, socket := range c.packets {
		_ = socket.Close()
	}
}

func (s *Server) serveCapture(ctx context.Context) {
	if s.captureListener == nil {
		return
	}
	server := &capture.Server{Config: capture.Config{
		Guard: s.proxyGuard(), Pipeline: s.pipeline, Forward: s.forward,
		SearchDomains: capture.ReadSearchDomains("/etc/resolv.conf"),
		Ready:         s.audit.Ready, Revocations: s.revocations, Observe: s.observe,
	}}
	if len(server.SearchDomains) > 0 {
		s.Logger.Info("captured queries for short names are passed on under the search domains", "domains", server.SearchDomains)
	}
	web, _ := s.captureListener.socket.(*capture.Web)
	s.runUntilClosed(ctx, func(ctx context.Context) {
		var serving sync.WaitGroup
		for _, socket := range s.captureSockets.streams {
			serving.Go(func() { server.ServeConnections(ctx, socket, web) })
		}
		for _, socket := range s.captureSockets.packets {
			serving.Go(func() { server.ServePackets(ctx, socket) })
		}
		<-ctx.Done()
		s.captureSockets.close()
		serving.Wait()
	})
	s.serve(s.captureListener, s.forward)
}
