package server

import (
	"net"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"
)

// limitConnections is [netutil.LimitListener], whose connections would hide the
// CloseWrite that a tunnel needs. One goroutine at a time may accept.
func limitConnections(socket net.Listener, limit int) net.Listener {
	inner := &recallingListener{Listener: socket}
	return halfClosingListener{netutil.LimitListener(inner, limit), inner}
}

type recallingListener struct {
	net.Listener
	latest net.Conn
}

func (l *recallingListener) Accept() (_ net.Conn, err error) {
	l.latest, err = l.Listener.Accept()
	return l.latest, err
}

type halfClosingListener struct {
	net.Listener
	inner *recallingListener
}

type halfCloser interface{ CloseWrite() error }

func (l halfClosingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if half, ok := l.inner.latest.(halfCloser); ok && err == nil {
		return struct {
			net.Conn
			halfCloser
		}{conn, half}, nil
	}
	return conn, err
}

const connectionsPerSecond, connectionsBurst = 200, 1000

// paceConnections bounds the work that no handler sees: handshakes, and requests that do not parse.
func paceConnections(socket net.Listener) net.Listener {
	return pacedListener{socket, rate.NewLimiter(connectionsPerSecond, connectionsBurst)}
}

type pacedListener struct {
	net.Listener
	pace *rate.Limiter
}

func (l pacedListener) Accept() (net.Conn, error) {
	time.Sleep(l.pace.Reserve().Delay())
	return l.Listener.Accept()
}
