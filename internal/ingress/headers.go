package ingress

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxHeaderBytes leaves space for a JWT of several KiB beside the usual fields.
	maxHeaderBytes = 16 << 10
	// maxFields is needed because net/http bounds only a header's text. A field of three bytes
	// takes about a hundred in memory.
	maxFields = 100

	// bufferBytes is the size of net/http's buffer. Larger reads are of a body.
	bufferBytes = 4 << 10
	// pieceBytes is the most that goes into that buffer at once. Lines are counted between reads,
	// so a header can pass maxFields by what one piece at each of its ends holds.
	pieceBytes = 512
)

// Serve is [http.Server.Serve] with a bound on the memory of each request's header, finished or
// not. It sets the server's MaxHeaderBytes and ConnState, and adds to its ConnContext and Handler.
// The socket may speak TLS, but must not offer HTTP/2.
func Serve(server *http.Server, socket net.Listener) error {
	return serveWithinBounds(server, socket, nil)
}

// ServeProxy is [Serve] for a proxy, which passes header names on and records all that it refuses. It keeps the
// names' [Spellings], and tells broken of each request that is refused before any handler has seen it.
func ServeProxy(server *http.Server, socket net.Listener, broken func(from net.Addr, status int)) error {
	return serveWithinBounds(server, socket, broken)
}

func serveWithinBounds(server *http.Server, socket net.Listener, broken func(net.Addr, int)) error {
	given, next := server.ConnContext, server.Handler
	server.MaxHeaderBytes = maxHeaderBytes
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if c, ok := conn.(limited); ok {
			c.setState(state)
		}
	}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if given != nil {
			ctx = given(ctx, conn)
		}
		return context.WithValue(ctx, connKey{}, conn)
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c, ok := r.Context().Value(connKey{}).(limited); ok {
			c.beginHandling()
			next.ServeHTTP(w, c.withoutTrailer(r))
		}
	})
	return server.Serve(limitedListener{socket, server, broken})
}

// Hijack takes a request's connection from [Serve], and from its bounds on headers. early is what the
// server had read beyond the request. Neither keeps the server's buffers alive.
func Hijack(w http.ResponseWriter) (conn net.Conn, early []byte, err error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, nil, err
	}
	if c, ok := conn.(limited); ok {
		conn = c.NetConn()
	}
	early = make([]byte, buffered.Reader.Buffered())
	_, _ = buffered.Read(early) // It only copies.
	return conn, early, nil
}

type connKey struct{}

// limited is a [limitedConn], with TLS or without.
type limited interface {
	setState(http.ConnState)
	beginHandling()
	NetConn() net.Conn
	spellings() []string
	withoutTrailer(*http.Request) *http.Request
}

type limitedListener struct {
	net.Listener
	server *http.Server
	broken func(net.Addr, int)
}

func (l limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &limitedConn{Conn: conn, broken: l.broken}
	if secure, ok := conn.(*tls.Conn); ok {
		return limitedTLS{c, secure, l.server}, nil
	}
	return c, nil
}

// limitedConn refuses a request whose header has too many fields. It parses nothing: if the server
// asks for more and still has no request, all that it was given is header.
type limitedConn struct {
	net.Conn
	inHeader atomic.Bool
	lines    atomic.Int64
	// chunked is the request being served, if it can have a trailer.
	chunked       atomic.Pointer[http.Request]
	readingChunks sync.Mutex
	// broken is nil but for a proxy. handled is set once a handler has the present request, or it has been reported.
	broken  func(net.Addr, int)
	handled atomic.Bool
	spelt   speller
}

func (c *limitedConn) setState(state http.ConnState) {
	c.inHeader.Store(state == http.StateNew || state == http.StateIdle)
	c.lines.Store(0)
	c.chunked.Store(nil)
	if state == http.StateIdle {
		c.handled.Store(false)
		c.spelt.reset()
	}
}

func (c *limitedConn) beginHandling() { c.handled.Store(true) }

// noteAnswer reports an error that no handler has written. net/http has no hook for its own.
func (c *limitedConn) noteAnswer(answer []byte) {
	if c.broken == nil || c.handled.Swap(true) {
		return
	}
	var version string
	var status int
	if _, err := fmt.Sscan(string(answer), &version, &status); err == nil && status >= http.StatusBadRequest {
		c.broken(c.RemoteAddr(), status)
	}
}

func (c *limitedConn) Read(into []byte) (int, error) {
	if c.lines.Load() > 1+maxFields { // The request line is no field.
		c.refuse()
		return 0, net.ErrClosed
	}
	if len(into) <= bufferBytes {
		into = into[:min(len(into), pieceBytes)]
	}
	n, err := c.Conn.Read(into)
	if c.inHeader.Load() {
		c.lines.Add(int64(bytes.Count(into[:n], []byte("\n"))))
		if c.broken != nil { // Only a proxy passes names on.
			c.spelt.scan(into[:n])
		}
	}
	return n, err
}

// refuse states the length of its answer, as the close that follows is usually a reset.
func (c *limitedConn) refuse() {
	why := fmt.Sprintf("A request may have %d header fields.\n", maxFields)
	_ = c.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = fmt.Fprintf(c, "HTTP/1.1 431 Request Header Fields Too Large\r\nConnection: close\r\n"+
		"Content-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", len(why), why) // Fails only if the caller has left.
	_ = c.Close()
}

func (c *limitedConn) CloseWrite() error { return CloseWrite(c.Conn) }

// NetConn returns the connection underneath, as that of a [tls.Conn] does.
func (c *limitedConn) NetConn() net.Conn { return c.Conn }
