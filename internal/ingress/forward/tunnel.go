package forward

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
)

// Why a tunnel ended.
const (
	endClosed   proxy.Code = "closed"
	endIdle     proxy.Code = "idle"
	endShutdown proxy.Code = "shutdown"
	// endBadHello is for a tunnel that did not begin with a TLS hello for its host.
	endBadHello proxy.Code = "bad_hello"
)

const established = "HTTP/1.1 200 Connection established\r\nProxy-Status: postern\r\n\r\n"

// copyBuffer is for one direction of a tunnel.
type copyBuffer [16 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

func (h *Handler) reserveTunnel(share ratelimit.Share) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closing:
		return wire.Problemf(proxy.Unavailable, "Postern is shutting down; try again shortly")
	case !share.Take(1):
		return wire.Problemf(proxy.Busy, "the organization's share of %d tunnels is in use; "+
			"try again, or raise POSTERN_PROXY_MAX_TUNNELS", h.MaxTunnels)
	}
	h.open++
	h.tunnels.Add(1)
	return nil
}

func (h *Handler) releaseTunnel(share ratelimit.Share) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open--
	share.Return(1)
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
	// helloFor, unless empty, is the host that the client's first bytes must greet.
	helloFor string
	// refusal is asked every recheckEvery, and ends the tunnel with any code that it returns.
	refusal func(context.Context) proxy.Code

	ending sync.Once
	why    proxy.Code
}

// run copies until both directions have ended. fromClient starts with any bytes
// that came before the tunnel was confirmed.
func (t *tunnel) run(cut context.Context, fromClient io.Reader) (why proxy.Code, sent, received int64) {
	t.idle = time.AfterFunc(t.idleLimit, func() { t.end(endIdle) })
	defer t.idle.Stop()
	defer context.AfterFunc(cut, func() { t.end(endShutdown) })()

	watching, stopWatching := context.WithCancel(cut)
	defer stopWatching()
	go t.watch(watching)

	_, err := io.WriteString(t.client, established)
	if err == nil && t.helloFor != "" {
		if fromClient, err = requireHello(t.client, fromClient, t.helloFor); err != nil {
			t.end(endBadHello)
		}
	}
	if err == nil {
		var up sync.WaitGroup
		up.Go(func() { sent = t.copy(t.target, fromClient) })
		received = t.copy(t.client, t.target)
		up.Wait()
	}
	t.end(endClosed)
	return t.why, sent, received
}

const recheckEvery = 500 * time.Millisecond

func (t *tunnel) watch(ctx context.Context) {
	for ticks := time.Tick(recheckEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if code := t.refusal(ctx); code != "" {
			t.end(code)
			return
		}
	}
}

// copy passes on a clean end as a half-close where it can, so that an answer
// still gets back.
func (t *tunnel) copy(to net.Conn, from io.Reader) int64 {
	buffer, _ := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	n, err := io.CopyBuffer(struct{ io.Writer }{to}, activity{from, t}, buffer[:])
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
