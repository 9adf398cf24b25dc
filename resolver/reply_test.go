package resolver

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"
)

var query = &dns.Msg{
	MsgHdr: dns.MsgHdr{Id: 7}, Question: []dns.Question{{Name: "n0.lab.", Qtype: dns.TypeA, Qclass: dns.ClassINET}},
}

type failer interface{ Fatal(args ...any) }

func pack(t failer, records ...string) []byte {
	reply := new(dns.Msg).SetReply(query)
	for _, text := range records {
		record, err := dns.NewRR(text)
		if err != nil {
			t.Fatal(err)
		}
		reply.Answer = append(reply.Answer, record)
	}
	packet, err := reply.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packet
}

func read(packet []byte) (Answer, error) {
	reply, err := parseReply(query, packet)
	if err != nil {
		return Answer{}, err
	}
	return readAnswer(query.Question[0], reply)
}

func TestOnlyTheEndOfTheChainCounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		length := rapid.IntRange(0, maxCNAMEs).Draw(t, "aliases")
		records := []string{
			fmt.Sprintf("N%d.LAB. A 203.0.113.1", length),
			fmt.Sprintf("n%d.lab. AAAA 2001:db8::1", length), fmt.Sprintf("n%d.lab. CH A 203.0.113.2", length),
			"stranger.lab. A 203.0.113.3", "other.lab. CNAME stranger.lab.",
		}
		var want []string
		for i := range length {
			records, want = append(records, fmt.Sprintf("n%d.lab. CNAME N%d.lab.", i, i+1)),
				append(want, fmt.Sprintf("n%d.lab", i+1))
		}
		answer, err := read(pack(t, rapid.Permutation(records).Draw(t, "order")...))
		if err != nil || !slices.Equal(answer.CNAMEs, want) ||
			!slices.Equal(answer.Addrs, []netip.Addr{netip.MustParseAddr("203.0.113.1")}) {
			t.Fatalf("got %v, %v", answer, err)
		}
	})
}

func TestRepliesThatMustFail(t *testing.T) {
	for name, records := range map[string][]string{
		"a loop":            {"n0.lab. CNAME n1.lab.", "n1.lab. CNAME n0.lab."},
		"two aliases":       {"n0.lab. CNAME n1.lab.", "n0.lab. CNAME n2.lab.", "n1.lab. A 203.0.113.1"},
		"alias and address": {"n0.lab. CNAME n1.lab.", "n0.lab. A 10.0.0.1", "n1.lab. A 203.0.113.1"},
		"an empty address":  {"n0.lab. A 203.0.113.1", "n0.lab. A"},
		"too many":          slices.Repeat([]string{"n0.lab. A 203.0.113.1"}, maxAddrs+1),
	} {
		if answer, err := read(pack(t, records...)); err == nil {
			t.Errorf("%s gave %v", name, answer)
		}
	}
	whole := pack(t, "n0.lab. A 203.0.113.1", "n0.lab. A 10.0.0.1")
	for cut := range whole {
		if answer, err := read(whole[:cut]); err == nil {
			t.Errorf("%d of %d bytes gave %v", cut, len(whole), answer)
		}
	}
}

// FuzzReply requires that every address came in the packet, and that no alias can break a log line.
func FuzzReply(f *testing.F) {
	f.Add(pack(f))
	f.Add(pack(f, "n0.lab. A 203.0.113.1", "n0.lab. A"))
	f.Add(pack(f, `n0.lab. CNAME n\010.lab.`, `n\010.lab. A 203.0.113.1`, "n1.lab. CNAME n0.lab."))
	f.Fuzz(func(t *testing.T, packet []byte) {
		answer, err := read(packet)
		if err != nil && len(answer.Addrs) > 0 || len(answer.CNAMEs) > maxCNAMEs ||
			strings.ContainsFunc(strings.Join(answer.CNAMEs, ""), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("got %q, %v", answer, err)
		}
		for _, addr := range answer.Addrs {
			if len(addr.AsSlice()) != net.IPv4len || !strings.Contains(string(packet), string(addr.AsSlice())) {
				t.Fatalf("%s is not in the packet", addr)
			}
		}
	})
}
