package resolver

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const (
	// rereadAfter is how old the servers of a file may be.
	rereadAfter = 2 * time.Second
	// standInFor is how long a server that answered in place of the first is asked first.
	standInFor = 5 * time.Second
)

// SystemServers reads the name servers of a file such as /etc/resolv.conf. Its
// search list and options play no part. Like glibc, it skips a server that is
// not an IP address.
func SystemServers(path string) ([]netip.AddrPort, error) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading DNS servers: %w", err)
	}
	var servers []netip.AddrPort
	for _, text := range config.Servers {
		if addr, err := netip.ParseAddr(text); err == nil {
			servers = append(servers, netip.AddrPortFrom(addr, 53))
		}
	}
	switch {
	case len(servers) > 0:
		return servers, nil
	case len(config.Servers) > 0:
		return nil, fmt.Errorf("%s: nameserver %q is not an IP address", path, config.Servers[0])
	}
	return nil, fmt.Errorf("%s names no server", path)
}

// FromFile returns a Resolver that asks the [SystemServers] of a file, and follows
// its changes within 2 s. While the file is missing or names none, the last ones stay.
func FromFile(path string) (*Resolver, error) {
	servers, err := SystemServers(path)
	if err != nil {
		return nil, err
	}
	r, err := New(servers...)
	if err != nil {
		return nil, err
	}
	r.roster.path, r.roster.readAt = path, time.Now()
	return r, nil
}

// roster knows whom to ask.
type roster struct {
	path string // unless the servers are fixed

	mu      sync.Mutex
	servers []netip.AddrPort
	readAt  time.Time
	standIn netip.AddrPort
	chosen  time.Time
}

// current returns the servers in the operator's order, and the index of the one to ask first.
func (r *roster) current() (servers []netip.AddrPort, first int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.path != "" && time.Since(r.readAt) >= rereadAfter {
		if servers, err := SystemServers(r.path); err == nil {
			r.servers = servers
		}
		r.readAt = time.Now()
	}
	if time.Since(r.chosen) < standInFor {
		first = max(0, slices.Index(r.servers, r.standIn))
	}
	return r.servers, first
}

func (r *roster) prefer(server netip.AddrPort) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.standIn, r.chosen = server, time.Now()
}
