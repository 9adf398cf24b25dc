package upstream

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"
)

var (
	errTarget = errors.New("the upstream proxy could not reach the receiver")

	// targetErrors are the errors of RFC 9209 that blame the next hop, and anyError is the rest too.
	targetErrors = regexp.MustCompile(
		`\berror=(connection_(refused|terminated|timeout)|destination_(unavailable|ip_unroutable))\b`)
	anyError = regexp.MustCompile(`\berror=`)
)

// refusal believes a proxy that says whose fault it is. Many answer a bare 500
// or 503 both for a receiver that is down and for trouble of their own. Those
// are the receiver's only on a sign that the proxy is well.
func (p *Proxy) refusal(
	ctx context.Context, step time.Duration, addr netip.AddrPort, status int, header http.Header,
) error {
	standard, squid := header.Get("Proxy-Status"), header.Get("X-Squid-Error")
	switch {
	case status == http.StatusGatewayTimeout:
		return &net.OpError{Op: "dial", Net: "tcp", Err: os.ErrDeadlineExceeded}
	case status == http.StatusBadGateway, targetErrors.MatchString(standard),
		strings.HasPrefix(squid, "ERR_CONNECT_FAIL"):
		return errTarget
	case status == http.StatusProxyAuthRequired:
		return p.fault("answered 407; check the user and password in POSTERN_UPSTREAM_PROXY")
	case anyError.MatchString(standard), squid != "":
	case status == http.StatusInternalServerError:
		if own, alive := p.probe(ctx, step); alive && own != status {
			return errTarget
		}
		fallthrough // Some proxies answer 500 to whatever they cannot serve, the probe too.
	case status >= http.StatusInternalServerError: // An overloaded proxy may well answer a probe.
		if p.refusals.singledOut(addr) {
			return errTarget
		}
	}
	return p.fault("answered CONNECT with %d; check its log and its rules", status)
}

const maxRefused = 4096

// refusals remembers the addresses that the proxy refused without saying why.
type refusals struct {
	mu      sync.Mutex
	tunnels uint64
	// tunnelsThen is the count of tunnels at an address's latest refusal.
	tunnelsThen map[netip.AddrPort]uint64
}

func (r *refusals) opened(addr netip.AddrPort) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tunnels++
	delete(r.tunnelsThen, addr)
}

// singledOut notes a refusal, and reports whether another address got a tunnel since this one's last.
func (r *refusals) singledOut(addr netip.AddrPort) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	then, refusedBefore := r.tunnelsThen[addr]
	if r.tunnelsThen == nil || len(r.tunnelsThen) == maxRefused {
		r.tunnelsThen = map[netip.AddrPort]uint64{}
	}
	r.tunnelsThen[addr] = r.tunnels
	return refusedBefore && r.tunnels > then
}
