package resolver_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/resolver"
)

func late(by time.Duration) lab.Intercept {
	return func(reply *dns.Msg, _ bool) *dns.Msg {
		time.Sleep(by)
		return reply
	}
}

func wantError(t *testing.T, r *resolver.Resolver, name string, want error) {
	t.Helper()
	if answer, err := r.Resolve(t.Context(), name); !errors.Is(err, want) {
		t.Errorf("%s gave %v, %v; want %v", name, answer, err, want)
	}
}

func TestAChangeOfResolvConfIsFollowed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	save := func(text string) { h.Must(t, os.WriteFile(path, []byte(text), 0o600)) }
	simtime.Test(t, func(t *testing.T) {
		save("nameserver 192.0.2.1\n")
		r, err := resolver.FromFile(path)
		h.Must(t, err)
		old, current := newServer(nil), newServer(nil)
		current.Set(host, v4.Next())
		connect(r, old, current)
		wantAddrs(t, r, v4, v6)

		save("nameserver oops\r\nnameserver 192.0.2.2 # new\r\n")
		time.Sleep(2 * time.Second)
		wantAddrs(t, r, v4.Next())

		for _, rewrite := range []func(){func() { save("") }, func() { h.Must(t, os.Remove(path)) }} {
			rewrite()
			time.Sleep(2 * time.Second)
			wantAddrs(t, r, v4.Next())
		}
	})
}

func TestTheFirstServerKeepsItsPlaceWhenItIsSlowOnce(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		const public = "public.postern-lab"
		first, second := newServer(late(900*time.Millisecond)), lab.NewDNS()
		first.Set(public, v4)
		second.Set(public, v4)
		r := asking(t, first, second)
		wantAddrs(t, r, v4, v6) // Although the second has said that there is no such name.
		wantError(t, r, public, nil)

		first.Intercept(nil)
		before := first.Lookups(public)
		for range 6 {
			time.Sleep(time.Second)
			wantError(t, r, public, nil)
		}
		if asked := first.Lookups(public) - before; asked != 2 {
			t.Errorf("the first server had %d of the lookups, want those after 5 and 6 s", asked)
		}
	})
}

func TestAStandInsNoSuchNameIsPutToTheFirstServer(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		first, second := newServer(silence), lab.NewDNS()
		r := asking(t, first, second)
		wantError(t, r, host, resolver.ErrNotFound)
		first.Intercept(nil)
		wantAddrs(t, r, v4, v6)

		// The first server's own word is final.
		second.Set("b.postern-lab", v4)
		wantError(t, r, "b.postern-lab", resolver.ErrNotFound)
	})
}

func TestALaterServersEmptyAnswerIsDoubtedToo(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		second := newServer(edit(func(m *dns.Msg) { m.Answer = nil }))
		r := asking(t, newServer(late(900*time.Millisecond)), second)
		for range 2 { // The second time, that server may be the stand-in.
			wantAddrs(t, r, v4)
		}
		time.Sleep(2 * time.Second) // The first is still answering the repeats.
	})
}

func TestACacheThatHasLostItsUpstreamIsOurOutage(t *testing.T) {
	for _, fault := range []lab.Intercept{lab.ServerFailure, silence} {
		simtime.Test(t, func(t *testing.T) {
			var cached sync.Map
			cached.Store(".", true)
			cached.Store("com.", true)
			server := newServer(func(reply *dns.Msg, overTCP bool) *dns.Msg {
				if reply.Question[0].Name == "broken.postern-lab." {
					return fault(reply, overTCP)
				}
				cached.Store(reply.Question[0].Name, true)
				return reply
			})
			r := asking(t, server)
			wantAddrs(t, r, v4, v6)
			wantError(t, r, "broken.postern-lab", resolver.ErrFailed)

			server.Intercept(func(reply *dns.Msg, overTCP bool) *dns.Msg {
				if _, found := cached.Load(reply.Question[0].Name); !found {
					return fault(reply, overTCP)
				}
				return reply
			})
			wantAddrs(t, r, v4, v6)
			wantError(t, r, "other.postern-lab", resolver.ErrUnavailable)
		})
	}
}

func TestFailingLookupsMakeTenControlQueriesASecond(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		server := newServer(only(lab.ServerFailure, dns.TypeA, dns.TypeAAAA))
		r := asking(t, server)
		began := time.Now()
		for range 21 {
			wantError(t, r, host, resolver.ErrFailed)
		}
		controls := 0
		for _, question := range server.Questions() {
			if strings.HasSuffix(question.Name, ".com.") {
				controls++
			}
		}
		if controls != 21 || time.Since(began) != 2*time.Second {
			t.Errorf("%d control queries in %s", controls, time.Since(began))
		}
	})
}

func TestAServerFromBeforeEDNSServes(t *testing.T) {
	answering := func(rcode int) lab.Intercept {
		return edit(func(m *dns.Msg) { m.Rcode, m.Answer, m.Extra = rcode, nil, nil })
	}
	for name, fault := range map[string]lab.Intercept{
		"FORMERR": answering(dns.RcodeFormatError), "NOTIMP": answering(dns.RcodeNotImplemented),
		"SERVFAIL": answering(dns.RcodeServerFailure), "silence": silence,
		"a bare header": edit(func(m *dns.Msg) {
			m.Rcode, m.Question, m.Answer, m.Extra = dns.RcodeFormatError, nil, nil, nil
		}),
	} {
		t.Run(name, func(t *testing.T) {
			simtime.Test(t, func(t *testing.T) {
				wantAddrs(t, asking(t, newServer(func(reply *dns.Msg, overTCP bool) *dns.Msg {
					if reply.IsEdns0() != nil {
						return fault(reply, overTCP)
					}
					return reply
				})), v4, v6)
			})
		})
	}
}

func TestAServerThatDoesNotRecurseIsNotBelieved(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		lame := newServer(edit(func(m *dns.Msg) { m.Rcode, m.Answer, m.RecursionAvailable = 0, nil, false }))
		wantAddrs(t, asking(t, lame, newServer(nil)), v4, v6)
		wantError(t, asking(t, lame), host, resolver.ErrUnavailable)
	})
}

// Most machines cannot reach IPv6, so its addresses alone would cost an attempt.
func TestASlowAAnswerIsWaitedFor(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		wantAddrs(t, asking(t, newServer(only(late(1500*time.Millisecond), dns.TypeA))), v4, v6)
		time.Sleep(2 * time.Second) // The server is still answering the repeats.
	})
}

func TestAServerThatIsCutOffFromTCPIsOurOutage(t *testing.T) {
	for _, fault := range []func(context.Context) error{
		func(context.Context) error { return syscall.ECONNREFUSED },
		func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		simtime.Test(t, func(t *testing.T) {
			server := newServer(only(edit(func(m *dns.Msg) { m.Truncated = true }), dns.TypeA, dns.TypeAAAA))
			r := asking(t, server)
			r.SetDial(func(ctx context.Context, network string, _ netip.AddrPort) (net.Conn, error) {
				if network == "tcp" {
					return nil, fault(ctx)
				}
				return server.Dial(ctx, network)
			})
			wantError(t, r, host, resolver.ErrUnavailable)
		})
	}
}
