package forward

import (
	"context"
	"net"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/budget"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

func (x *exchange) connect(user string) error {
	sender, err := x.unsignedSender(user, "tunnel")
	if err != nil {
		return err
	}
	return x.openTunnel(sender, established, func() (net.Conn, []byte, error) { return ingress.Hijack(x.w) })
}

// openTunnel connects to the request's target, and only then takes the client's connection over, with what
// has been read from it. Unless there is an error, the tunnel goes on by itself and closes that connection.
func (x *exchange) openTunnel(sender proxy.Sender, greeting string, takeOver func() (net.Conn, []byte, error)) error {
	share := x.shares.For(sender.Caller, sender.Org)
	if err := x.reserveTunnel(share); err != nil {
		return err
	}
	started := false
	defer func() {
		if !started {
			x.releaseTunnel(share)
		}
	}()

	labels := auth.From(x.r.Context()).Labels("tunnel", ingress.TraceParent(x.r))
	target, attempt := x.Pipeline.Tunnel(x.r.Context(), x.r.RequestURI, sender, labels)
	if target == nil {
		return wire.Failure(&attempt)
	}
	client, early, err := takeOver()
	if err != nil {
		_ = target.Close()
		return err
	}
	helloFor := attempt.Host
	if attempt.Opaque {
		helloFor = ""
	}
	t := &tunnel{client: newPeer(client), target: newPeer(target)}
	x.supervise(t, share, x.permit(&attempt, "https://"+x.r.RequestURI, policy.Use{Kind: policy.Tunnel}), &attempt)
	started = true
	t.start(greeting, early, helloFor)
	return nil
}

// supervise watches a tunnel until it ends, and then records it and gives its share back.
func (h *Handler) supervise(t *tunnel, share budget.Share, allowed *permit, opened *proxy.Attempt) {
	unwatch := h.watcher.add(&watched{permit: allowed, inspect: t.inspector(h.TunnelIdle), end: t.end})
	stopAwaitingShutdown := context.AfterFunc(h.cut, func() { t.end(endShutdown) })
	record, startedAt := audit.OfAttempt(opened), opened.StartedAt
	t.ended = func(why proxy.Code, sent, received int64) {
		unwatch()
		stopAwaitingShutdown()
		record.Code, record.BytesSent, record.BytesReceived = why, sent, received
		record.Kind, record.Time = audit.KindTunnelEnd, time.Now().UTC()
		record.DurationMS = time.Since(startedAt).Milliseconds()
		h.RecordTunnel(record)
		h.releaseTunnel(share)
	}
}
