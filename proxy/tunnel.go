package proxy

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/postern/postern/policy"
)

// Tunnel opens a plain TCP connection to "host:port" under the rules and
// buckets of [Proxy.Send] and the policy's routes, or returns nil. A tunnel is unsigned, is
// checked this once and holds no slot: the caller must bound and close it.
func (p *Proxy) Tunnel(ctx context.Context, hostPort string, sender Sender, labels Labels) (net.Conn, Attempt) {
	r := p.newRun(Request{URL: "https://" + hostPort, Sender: sender, Labels: labels})
	r.use.Kind = policy.Tunnel
	var conn net.Conn
	switch {
	case strings.ContainsAny(hostPort, "/?"):
		r.fail(policy.URLInvalid, "a tunnel's target must be a host and a port, and nothing more")
	case p.admit():
		defer p.running.Done()
		conn = r.tunnel(ctx)
	default:
		r.interrupted()
	}
	r.finish(ctx)
	return conn, r.attempt
}

func (r *run) tunnel(ctx context.Context) net.Conn {
	ctx, cancel := r.proxy.untilClosing(ctx)
	defer cancel()
	if !r.valid(r.request.Sender.Validate()) || !r.checkURL() || !r.checkTarget(ctx) || !r.takeTokens(ctx) {
		return nil
	}
	if !r.lookAgain(ctx) || !r.announceLast(ctx) {
		r.refund(ctx)
		return nil
	}

	dialing, cancelDial := context.WithTimeout(ctx, r.timeout())
	defer cancelDial()
	start := time.Now()
	conn, addr, err := r.proxy.pool.Dial(dialing, r.attempt.Addresses, r.target.Port)
	r.attempt.Address, r.attempt.Phases.Connect = addr, since(start)
	switch {
	case err == nil:
		r.attempt.Code = Connected
	case ctx.Err() != nil:
		r.interrupted()
	default:
		r.judgeError(dialing, err)
	}
	return conn
}
