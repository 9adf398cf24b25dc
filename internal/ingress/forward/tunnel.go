package forward

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// Why a tunnel ended.
const (
	endClosed   proxy.Code = "closed"
	endIdle     proxy.Code = "idle"
	endShutdown proxy.Code = "shutdown"
)

const established = "HTTP/1.1 200 Connection established\r\nProxy-Status: postern\r\n\r\n"

// copyBytes is the buffer of each direction of a tunnel.
const copyBytes = 16 << 10

func (x *exchange) connect(user string) error {
	e, err := readEnvelope(x.r.Header)
	sender := proxy.Sender{Org: cmp.Or(user, e.Org), Account: e.Account}
	switch {
	case err != nil:
		return err
	case sender.Org == "":
		return x.challenge("a tunnel needs an organization; " +
			"give it as the proxy's user name, with any password, as in http://acme:x@127.0.0.1:8471")
	case x.Guard.IsToken(sender.Org): // It would be written to the log.
		return wire.Invalidf("the proxy's user name is the token; " +
			"give the organization as the name, and the token as the password")
	case e.Org != "" && e.Org != sender.Org:
		return wire.BadField("Postern-Org", "differs from the proxy's user name; give one of them")
	case e.Secret+e.Key != "":
		return wire.Invalidf("Postern-Secret, Postern-Key: a tunnel cannot be signed; " +
			"post to http://host/path, which leaves as HTTPS")
	}
	x.Concerns(sender.Org, sender.Account)
	if err := x.reserveTunnel(); err != nil {
		return err
	}
	defer x.releaseTunnel()

	target, attempt := x.Pipeline.Tunnel(x.r.Context(), x.r.RequestURI, sender)
	if target == nil {
		return wire.Failure(&attempt)
	}
	defer target.Close()
	client, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()

	record := audit.OfAttempt(&attempt)
	t := &tunnel{client: client, target: target, idleLimit: x.TunnelIdle}
	record.Code, record.BytesSent, record.BytesReceived = t.run(x.cut, buffered.Reader)
	record.Kind, record.Time, record.DurationMS = audit.KindTunnelEnd, time.Now().
		UTC(), time.Since(attempt.StartedAt).Milliseconds()
	x.RecordTunnel(record)
	return nil
}

func (h *Handler) reserveTunnel() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closing:
		return wire.Problemf(proxy.Unavailable, "Postern is shutting down; try again shortly")
	case h.open >= h.MaxTunnels:
		return wire.Problemf(proxy.Busy, "all %d tunnels are open; try again, or raise POSTERN_PROXY_MAX_TUNNELS",
			h.MaxTunnels)
	}
	h.open++
	h.tunnels.Add(1)
	return nil
}

func (h *Handler) releaseTunnel() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open--
	h.tunnels.Done()
}

// OpenTunnels counts the tunnels that are open or opening.
func (h *Handler) OpenTunnels() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.open
}

// CloseTunnels refuses new tunnels, and cuts those still open after the grace or
// when ctx ends. An [http.Server] does not know of them.
func (h *Handler) CloseTunnels(ctx context.Context) {
	h.mu.Lock()
	h.closing = true
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, h.TunnelGrace)
	defer cancel()
	context.AfterFunc(ctx, h.cutAll)
	h.tunnels.Wait()
}

type tunnel struct {
	client, target net.Conn
	idleLimit      time.Duration
	idle           *time.Timer

	ending sync.Once
	why    proxy.Code
}

// run copies until both directions have ended. fromClient starts with any bytes
// that came before the tunnel was confirmed.
func (t *tunnel) run(cut context.Context, fromClient io.Reader) (why proxy.Code, sent, received int64) {
	t.idle = time.AfterFunc(t.idleLimit, func() { t.end(endIdle) })
	defer t.idle.Stop()
	defer context.AfterFunc(cut, func() { t.end(endShutdown) })()

	if _, err := io.WriteString(t.client, established); err == nil {
		var up sync.WaitGroup
		up.Go(func() { sent = t.copy(t.target, fromClient) })
		received = t.copy(t.client, t.target)
		up.Wait()
	}
	t.end(endClosed)
	return t.why, sent, received
}

// copy passes on a clean end as a half-close where it can, so that an answer
// still gets back.
func (t *tunnel) copy(to net.Conn, from io.Reader) int64 {
	n, err := io.CopyBuffer(struct{ io.Writer }{to}, activity{from, t}, make([]byte, copyBytes))
	half, ok := to.(interface{ CloseWrite() error })
	if err != nil || !ok || half.CloseWrite() != nil {
		t.end(endClosed)
	}
	return n
}

func (t *tunnel) end(why proxy.Code) {
	t.ending.Do(func() {
		t.why = why
		_ = t.client.Close()
		_ = t.target.Close()
	})
}

// activity puts off the idle limit with each read.
type activity struct {
	from   io.Reader
	tunnel *tunnel
}

func (a activity) Read(into []byte) (int, error) {
	n, err := a.from.Read(into)
	if n > 0 {
		a.tunnel.idle.Reset(a.tunnel.idleLimit)
	}
	return n, err
}
