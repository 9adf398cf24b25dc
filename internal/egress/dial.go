package egress

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/postern/postern/internal/egress/upstream"
	"github.com/postern/postern/policy"
)

type dialFunc = func(context.Context, netip.AddrPort) (net.Conn, error)

// dialer returns direct, which may be nil, unless there is an upstream proxy.
func (p *Pipeline) dialer(direct dialFunc, roots *x509.CertPool) (dialFunc, error) {
	at, err := p.settings.Upstream()
	if at == nil {
		return direct, err
	}
	if direct == nil {
		direct = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
		}
	}
	through := upstream.New(at, roots)
	return func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		if isDevOrigin(ctx, p.Policy(), addr) {
			return direct(ctx, addr)
		}
		return through.Dial(ctx, addr)
	}, nil
}

// isDevOrigin works back from the address, which is all that a dialer is given.
// To the upstream proxy, "localhost" would be its own machine.
func isDevOrigin(ctx context.Context, rules *policy.Policy, addr netip.AddrPort) bool {
	return slices.ContainsFunc(rules.Rules().DevOrigins, func(origin string) bool {
		origin = strings.Replace(origin, ":*", fmt.Sprint(":", addr.Port()), 1) // That stands for any port.
		target, _ := rules.CheckURL(origin, policy.Tenant{})
		if target.Port != addr.Port() {
			return false
		}
		own, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", target.Host) // If it fails, the upstream proxy is used.
		return slices.ContainsFunc(own, func(one netip.Addr) bool { return one.Unmap() == addr.Addr() })
	})
}
