package pool

import (
	"container/list"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	idleTimeout    = 55 * time.Second // below the 60 s that load balancers commonly allow
	maxHeaderBytes = 64 << 10
)

// ErrHandshake marks a connection that was made but could not be secured.
var ErrHandshake = errors.New("TLS handshake")

// Origin is what a connection is good for, besides its address.
type Origin struct {
	Scheme, Host string
	Port         uint16
	// Identity tells apart connections that must not be shared, such as those made with an [OwnTLS].
	Identity [sha256.Size]byte
}

// Pool is safe for concurrent use.
type Pool struct {
	dial         Dial
	tls          *tls.Config
	http1, http2 *http.Transport
	maxIdle      int

	mu     sync.Mutex
	closed bool
	idle   map[Origin][]*Conn // newest last
	byAge  list.List          // of *Conn, oldest first
	reaper *time.Timer
}

// Conn is one connection, owned by whoever took it from the Pool.
type Conn struct {
	*http.ClientConn
	Addr netip.Addr

	origin Origin
	socket net.Conn
	// answer is nil over HTTP/2.
	answer    *answerWatcher
	place     *list.Element
	idleSince time.Time
}

type socketKey struct{}

// New returns a Pool that keeps at most maxIdle idle connections in all.
func New(dial Dial, config *tls.Config, maxIdle int) *Pool {
	var http1, http2 http.Protocols
	http1.SetHTTP1(true)
	http2.SetUnencryptedHTTP2(true)
	return &Pool{
		dial: dial, tls: config, http1: newTransport(http1), http2: newTransport(http2),
		maxIdle: maxIdle, idle: map[Origin][]*Conn{},
	}
}

// newTransport only ever gets a connection that is already made and secured.
func newTransport(protocols http.Protocols) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			if socket, ok := ctx.Value(socketKey{}).(net.Conn); ok {
				return socket, nil
			}
			return nil, errors.New("no checked connection")
		},
		Protocols:              &protocols,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		HTTP2: &http.HTTP2Config{
			SendPingTimeout:           20 * time.Second,
			PingTimeout:               2 * time.Minute, // no attempt is cut short by a ping
			MaxReceiveBufferPerStream: 128 << 10,
			MaxReadFrameSize:          16 << 10,
		},
	}
}

// Take returns an idle connection whose address is one of addrs, or nil.
func (p *Pool) Take(origin Origin, addrs []netip.Addr) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := len(p.idle[origin]) - 1; i >= 0; i-- {
		conn := p.idle[origin][i]
		if !slices.Contains(addrs, conn.Addr) {
			continue
		}
		p.remove(conn)
		if conn.usable() {
			return conn
		}
		conn.Discard()
	}
	return nil
}

// Connect makes a new connection to one of addrs. If only the handshake fails,
// the error wraps [ErrHandshake] and the address is returned too.
func (p *Pool) Connect(
	ctx context.Context, origin Origin, addrs []netip.Addr, terms *Terms,
) (*Conn, netip.Addr, error) {
	socket, addr, err := p.Dial(ctx, addrs, origin.Port)
	if err != nil {
		return nil, addr, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	conn := &Conn{Addr: addr, origin: origin, socket: socket}
	if err := p.speak(ctx, conn, terms); err != nil {
		_ = socket.Close()
		return nil, addr, fmt.Errorf("%w: %w", ErrHandshake, terms.Cause(err))
	}
	return conn, addr, nil
}

func (p *Pool) speak(ctx context.Context, conn *Conn, terms *Terms) (err error) {
	socket, origin, transport := conn.socket, conn.origin, p.http1
	if origin.Scheme != "http" {
		secured, err := terms.secure(ctx, socket, origin.Host, p.tls)
		if err != nil {
			return err
		}
		socket = secured
		if secured.http2 {
			transport = p.http2
		}
	}
	if transport == p.http1 {
		conn.answer = &answerWatcher{Conn: socket}
		socket = conn.answer
	}
	address := net.JoinHostPort(origin.Host, strconv.Itoa(int(origin.Port)))
	conn.ClientConn, err = transport.NewClientConn(context.WithValue(ctx, socketKey{}, socket), "http", address)
	return err
}

// Put gives back a connection whose response was read to its end.
func (p *Pool) Put(conn *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || !conn.usable() {
		conn.Discard()
		return
	}
	conn.place, conn.idleSince = p.byAge.PushBack(conn), time.Now()
	p.idle[conn.origin] = append(p.idle[conn.origin], conn)
	p.discardOldest(func(*Conn) bool { return p.byAge.Len() > p.maxIdle })
	if p.reaper == nil {
		p.reaper = time.AfterFunc(idleTimeout, p.reap)
	}
}

// Retire closes an origin's idle connections. After one has timed out, the
// others may be just as dead, and each would cost a timeout to find out.
func (p *Pool) Retire(origin Origin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range slices.Clone(p.idle[origin]) {
		p.remove(conn)
		conn.Discard()
	}
}

// Idle counts the idle connections.
func (p *Pool) Idle() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byAge.Len()
}

// Close closes the idle connections, and any that is given back later.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.reaper != nil {
		p.reaper.Stop()
	}
	p.discardOldest(func(*Conn) bool { return true })
}

// reap exists because an HTTP/1 ClientConn ignores Transport.IdleConnTimeout.
func (p *Pool) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.discardOldest(func(conn *Conn) bool { return time.Since(conn.idleSince) >= idleTimeout })
	p.reaper = nil
	if oldest := p.oldest(); oldest != nil {
		p.reaper = time.AfterFunc(idleTimeout-time.Since(oldest.idleSince), p.reap)
	}
}

func (p *Pool) oldest() *Conn {
	if p.byAge.Len() == 0 {
		return nil
	}
	conn, _ := p.byAge.Front().Value.(*Conn)
	return conn
}

func (p *Pool) discardOldest(while func(*Conn) bool) {
	for conn := p.oldest(); conn != nil && while(conn); conn = p.oldest() {
		p.remove(conn)
		conn.Discard()
	}
}

func (p *Pool) remove(conn *Conn) {
	p.byAge.Remove(conn.place)
	rest := slices.DeleteFunc(p.idle[conn.origin], func(other *Conn) bool { return other == conn })
	if len(rest) == 0 {
		delete(p.idle, conn.origin)
	} else {
		p.idle[conn.origin] = rest
	}
}

// Socket returns what lies under the connection and its TLS.
func (c *Conn) Socket() net.Conn { return c.socket }

// usable asks twice: Err stays nil after a GOAWAY, and Available can be above 0
// on a closed connection.
func (c *Conn) usable() bool { return c.Err() == nil && c.Available() > 0 }

// Discard closes the connection and never blocks: the socket goes first, so
// that TLS cannot wait to say goodbye to a peer that does not read.
func (c *Conn) Discard() {
	_ = c.socket.Close()
	_ = c.Close()
}
