package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/ingress/capture"
	"github.com/postern/postern/internal/ingress/forward"
)

const (
	maxConnections = 4096
	headerTimeout  = 5 * time.Second
	// longestAttempt is the largest timeout that a setting or an endpoint may have.
	longestAttempt = 2 * time.Minute
	// answerGrace is how long a caller has to take its answer at shutdown.
	answerGrace = 2 * time.Second
)

// listener is one socket and, once it serves, its HTTP server.
type listener struct {
	name   string
	socket net.Listener
	server *http.Server
}

// openListeners binds every listener before anything else, so that the policy knows
// the ports and a taken one stops the start before it has changed anything.
func (s *Server) openListeners(ctx context.Context) (err error) {
	s.apiListener, err = s.openListener(ctx, "api", "LISTEN", s.Settings.Listen)
	if err != nil {
		return err
	}
	s.proxyListener, err = s.openListener(ctx, "proxy", "PROXY_LISTEN", s.Settings.ProxyListen)
	if err != nil {
		return err
	}
	s.portalListener, err = s.openListener(ctx, "portal", "PORTAL_LISTEN", s.Settings.PortalListen)
	if err != nil {
		return err
	}
	s.metricsListener, err = s.openListener(ctx, "metrics", "METRICS_LISTEN", s.Settings.MetricsListen)
	if err != nil {
		return err
	}
	return s.openCapture(ctx)
}

// openListener returns nil for a listener that is off.
func (s *Server) openListener(ctx context.Context, name, setting string, at config.Listen) (*listener, error) {
	if !at.On() {
		return nil, nil
	}
	if at.Network == "unix" {
		removeDeadSocket(ctx, at.Address)
	}
	socket, err := new(net.ListenConfig).Listen(ctx, at.Network, at.Address)
	if err != nil {
		return nil, config.Invalid(setting, err)
	}
	connections := maxConnections
	if name == "proxy" {
		connections = s.proxyConnections()
	}
	l := &listener{name: name, socket: limitConnections(socket, connections)}
	s.listeners = append(s.listeners, l)
	return l, nil
}

// removeDeadSocket clears what a killed process left, and nothing else.
func removeDeadSocket(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // If this fails, so will the listen, and say why.
	}
}

func (s *Server) boundAddrs() []netip.AddrPort {
	var addrs []netip.AddrPort
	for _, l := range s.listeners {
		if addr, ok := l.socket.Addr().(*net.TCPAddr); ok {
			addrs = append(addrs, addr.AddrPort())
		}
	}
	for _, socket := range s.captureSockets.streams {
		addrs = append(addrs, netip.MustParseAddrPort(socket.Addr().String()))
	}
	return addrs
}

func (s *Server) serve(l *listener, handler http.Handler) {
	if l == nil {
		return
	}
	l.server = &http.Server{
		Handler:           handler,
		BaseContext:       forward.BaseContext,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       15 * time.Second,
		WriteTimeout:      time.Duration(s.Settings.SlotWait) + longestAttempt + 30*time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	socket := l.socket
	switch l {
	case s.metricsListener:
	case s.captureListener:
		l.server.ConnContext = capture.ConnContext
	case s.portalListener:
		socket = s.behindBalancers(socket)
		if s.tls != nil {
			socket = s.tls.BrowsersListener(socket)
		}
		// The internet must not use up the processor that deliveries need.
		socket, l.server.DisableGeneralOptionsHandler = paceConnections(socket), true
	default:
		socket = s.behindBalancers(socket)
		if s.tls != nil {
			socket = s.tls.Listener(socket)
			l.server.Handler, l.server.ConnContext = s.tls.Handler(handler), s.tls.ConnContext
		}
	}
	serve := ingress.Serve
	if l == s.proxyListener || l == s.captureListener {
		serve = func(server *http.Server, socket net.Listener) error {
			return ingress.ServeProxy(server, socket, s.forward.RecordBroken)
		}
	}
	s.Logger.Info("listening", l.name, l.socket.Addr().String())
	go func() {
		if err := serve(l.server, socket); !errors.Is(err, http.ErrServerClosed) {
			select {
			case s.failed <- fmt.Errorf("the %s listener stopped: %w", l.name, err):
			default:
			}
		}
	}()
}

func (l *listener) close(ctx context.Context) {
	if l.server == nil {
		_ = l.socket.Close()
		return
	}
	ctx, cancel := context.WithTimeout(ctx, answerGrace)
	defer cancel()
	if l.server.Shutdown(ctx) != nil {
		_ = l.server.Close()
	}
}
