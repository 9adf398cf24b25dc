package resolver_test

import (
	"context"
	"errors"
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/resolver"
)

const host = "a.postern-lab"

var (
	v4 = netip.MustParseAddr("203.0.113.1")
	v6 = netip.MustParseAddr("2001:db8::1")
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func startServer(t *testing.T, intercept lab.Intercept) *lab.DNS {
	t.Helper()
	server, err := lab.StartDNS()
	h.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	server.Set(host, v4, v6)
	server.Intercept(intercept)
	return server
}

func asking(t *testing.T, servers ...*lab.DNS) *resolver.Resolver {
	t.Helper()
	var addrs []netip.AddrPort
	for _, server := range servers {
		addrs = append(addrs, server.Addr)
	}
	r, err := resolver.New(addrs...)
	h.Must(t, err)
	return r
}

// settled makes up to three lookups, each with a server of its own, while they are
// wrong and took long. A pause of the machine can rightly cost one a family, or its time.
func settled(t *testing.T, start func() *lab.DNS, right func(resolver.Answer, error) bool) {
	t.Helper()
	for try := 1; ; try++ {
		r, began := asking(t, start()), time.Now()
		answer, err := r.Resolve(t.Context(), host)
		if right(answer, err) {
			return
		}
		if try == 3 || time.Since(began) < 300*time.Millisecond {
			t.Fatalf("got %v, %v", answer, err)
		}
	}
}

func silence(*dns.Msg, bool) *dns.Msg { return nil }

// only applies a fault to some types of question.
func only(fault lab.Intercept, qtypes ...uint16) lab.Intercept {
	return func(reply *dns.Msg, overTCP bool) *dns.Msg {
		if slices.Contains(qtypes, reply.Question[0].Qtype) {
			return fault(reply, overTCP)
		}
		return reply
	}
}

func once(fault lab.Intercept) lab.Intercept {
	var used atomic.Bool
	return func(reply *dns.Msg, overTCP bool) *dns.Msg {
		if used.Swap(true) {
			return reply
		}
		return fault(reply, overTCP)
	}
}

func edit(change func(*dns.Msg)) lab.Intercept {
	return func(reply *dns.Msg, _ bool) *dns.Msg {
		change(reply)
		return reply
	}
}

func TestFaultsOfAServer(t *testing.T) {
	const a, aaaa = dns.TypeA, dns.TypeAAAA
	noData := edit(func(m *dns.Msg) { m.Answer = nil })
	forged := func(change func(*dns.Msg)) lab.Intercept {
		return edit(func(m *dns.Msg) { m.Answer = nil; change(m) })
	}
	for name, c := range map[string]struct {
		fault lab.Intercept
		want  []netip.Addr
		err   error
	}{
		"none":                    {nil, []netip.Addr{v4, v6}, nil},
		"AAAA fails":              {only(lab.ServerFailure, aaaa), []netip.Addr{v4}, nil},
		"A is never answered":     {only(silence, a), []netip.Addr{v6}, nil},
		"no data":                 {noData, nil, resolver.ErrNotFound},
		"no such name":            {edit(func(m *dns.Msg) { m.Rcode = dns.RcodeNameError }), nil, resolver.ErrNotFound},
		"the name's servers fail": {only(lab.ServerFailure, a, aaaa), nil, resolver.ErrFailed},
		"the name's servers hang": {only(silence, a, aaaa), nil, resolver.ErrFailed},
		"everything fails":        {lab.ServerFailure, nil, resolver.ErrUnavailable},
		"everything hangs":        {silence, nil, resolver.ErrUnavailable},
		"one family empty, one failed": {func(m *dns.Msg, tcp bool) *dns.Msg {
			return only(lab.ServerFailure, a)(noData(m, tcp), tcp)
		}, nil, resolver.ErrFailed},
		"truncated over UDP": {func(m *dns.Msg, overTCP bool) *dns.Msg {
			if !overTCP {
				m.Answer, m.Truncated = nil, true
			}
			return m
		}, []netip.Addr{v4, v6}, nil},
		// These befall the first A query. The name has no AAAA, so the answer must be waited for.
		"a lost query": {silence, []netip.Addr{v4}, nil},
		"a reply to another": {forged(func(m *dns.Msg) {
			m.Question[0].Name = "b.postern-lab."
		}), []netip.Addr{v4}, nil},
		"a reply of wrong id": {forged(func(m *dns.Msg) { m.Id++ }), []netip.Addr{v4}, nil},
		"a query for a reply": {forged(func(m *dns.Msg) { m.Response = false }), []netip.Addr{v4}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settled(t, func() *lab.DNS {
				if name[:2] != "a " {
					return startServer(t, c.fault)
				}
				server := startServer(t, only(once(c.fault), a))
				server.Set(host, v4)
				return server
			}, func(answer resolver.Answer, err error) bool {
				return slices.Equal(answer.Addrs, c.want) && errors.Is(err, c.err)
			})
		})
	}
}

func TestTheEndOfAnOutageIsNotBlamedOnTheName(t *testing.T) {
	for _, fault := range []lab.Intercept{silence, lab.ServerFailure} {
		settled(t, func() *lab.DNS {
			var recovered atomic.Bool
			return startServer(t, func(reply *dns.Msg, overTCP bool) *dns.Msg {
				if recovered.CompareAndSwap(false, reply.Question[0].Qtype == dns.TypeNS); recovered.Load() {
					return reply
				}
				return fault(reply, overTCP)
			})
		}, func(answer resolver.Answer, err error) bool { return err == nil && len(answer.Addrs) > 0 })
	}
}

func TestTheNextServerTakesOverAndIsRemembered(t *testing.T) {
	for _, fault := range []lab.Intercept{silence, lab.ServerFailure} {
		broken, good := startServer(t, fault), startServer(t, nil)
		r := asking(t, broken, good)
		for range 10 {
			if answer, err := r.Resolve(t.Context(), host); err != nil || len(answer.Addrs) == 0 {
				t.Fatalf("got %v, %v", answer, err)
			}
		}
		// Either family may find the good server before the other has asked at all.
		// Forgetting it would make 20 questions.
		if asked := len(broken.Questions()); asked == 0 || asked > 10 {
			t.Errorf("the broken server was asked %d times", asked)
		}
	}
}

func TestALongAnswerComesWholeAndAMappedAddressStaysMapped(t *testing.T) {
	want := []netip.Addr{v4}
	for len(want) < 200 {
		want = append(want, want[len(want)-1].Next())
	}
	want = append(want, netip.MustParseAddr("::ffff:8.8.8.8"))
	settled(t, func() *lab.DNS {
		server := startServer(t, nil)
		server.Set(host, want...)
		return server
	}, func(answer resolver.Answer, err error) bool { return err == nil && slices.Equal(answer.Addrs, want) })
}

func TestNoLookupGetsAnAnswerFromBeforeItBegan(t *testing.T) {
	server := startServer(t, only(silence, dns.TypeAAAA))
	r := asking(t, server)
	var first sync.WaitGroup
	defer first.Wait()
	var ended atomic.Bool
	first.Go(func() { _, _ = r.Resolve(t.Context(), host); ended.Store(true) })
	// The first lookup now has its A answer and, unless the machine paused, still waits for AAAA.
	h.Eventually(t, "AAAA is asked again", func() bool { return len(server.Questions()) >= 3 || ended.Load() })
	server.Set(host, v4.Next())
	if answer, err := r.Resolve(t.Context(), host); err != nil || !slices.Equal(answer.Addrs, []netip.Addr{v4.Next()}) {
		t.Errorf("got %v, %v", answer, err)
	}
}

func TestConcurrentLookupsShareAQueryAndOutliveOneThatLeaves(t *testing.T) {
	release := make(chan struct{})
	server := startServer(t, func(reply *dns.Msg, _ bool) *dns.Msg { <-release; return reply })
	r := asking(t, server)
	leaving, leave := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for i := range 50 {
		ctx, want := t.Context(), error(nil)
		if i == 0 {
			ctx, want = leaving, context.Canceled
		}
		group.Go(func() {
			if _, err := r.Resolve(ctx, host); !errors.Is(err, want) {
				t.Errorf("lookup %d: %v", i, err)
			}
		})
	}
	h.Eventually(t, "the query is repeated", func() bool { return server.Lookups(host) >= 2 })
	leave()
	close(release)
	group.Wait()
	if asked := server.Lookups(host); asked > 25 {
		t.Errorf("50 lookups made %d queries", asked)
	}
}

func TestOnlyTheAbsoluteNameIsAskedFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	h.Must(t, os.WriteFile(path, []byte("search svc.postern-lab\r\nnameserver 127.0.0.1\r\noptions ndots:5\r\n"),
		0o600))
	servers, err := resolver.SystemServers(path)
	if err != nil || !slices.Equal(servers, []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:53")}) {
		t.Fatalf("got %v, %v", servers, err)
	}
	server := startServer(t, nil)
	server.Set("*.svc.postern-lab", v4)
	if _, err := asking(t, server).Resolve(t.Context(), "b.postern-lab"); !errors.Is(err, resolver.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	for _, question := range server.Questions() {
		if question.Name != "b.postern-lab." {
			t.Errorf("asked for %s", question.Name)
		}
	}

	for _, content := range []string{"search lab\n", "nameserver dns.postern-lab\n"} {
		h.Must(t, os.WriteFile(path, []byte(content), 0o600))
		if servers, err := resolver.SystemServers(path); err == nil {
			t.Errorf("%q gave %v", content, servers)
		}
	}
}
