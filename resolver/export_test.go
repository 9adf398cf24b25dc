package resolver

import (
	"context"
	"net"
	"net/netip"
)

// SetDial replaces the sockets, which would stop a simulated clock.
func (r *Resolver) SetDial(dial func(ctx context.Context, network string, server netip.AddrPort) (net.Conn, error)) {
	r.dial = dial
}
