package resolver

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

const (
	maxCNAMEs = 16
	// maxAddrs is for one family. A longer answer fails: to cut it would hide
	// addresses from the policy.
	maxAddrs = 256

	headerBytes = 12
)

var (
	errUnrelated = errors.New("the reply answers another question")
	errTruncated = errors.New("the reply is cut short or malformed")
)

// parseReply checks what miekg/dns does not: that packet is a whole reply to
// this very query.
func parseReply(query *dns.Msg, packet []byte) (*dns.Msg, error) {
	if len(packet) < headerBytes || binary.BigEndian.Uint16(packet) != query.Id {
		return nil, errUnrelated
	}
	reply := new(dns.Msg)
	unpackErr := reply.Unpack(packet)
	if !reply.Response || reply.Opcode != dns.OpcodeQuery {
		return nil, errUnrelated
	}
	// Unpack lowers the counts, without an error, when records are missing.
	if unpackErr != nil || reply.Truncated || len(reply.Answer) != int(binary.BigEndian.Uint16(packet[6:])) {
		return nil, errTruncated
	}
	if len(reply.Question) == 0 && !isConclusive(reply) {
		return reply, nil // Some servers refuse with a bare header.
	}
	if len(reply.Question) != 1 {
		return nil, errUnrelated
	}
	echoed := reply.Question[0]
	echoed.Name = dns.CanonicalName(echoed.Name)
	if echoed != query.Question[0] {
		return nil, errUnrelated
	}
	return reply, nil
}

func isConclusive(reply *dns.Msg) bool {
	return reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError
}

// readAnswer follows the CNAME chain and takes the addresses at its end.
// Records of any other name are ignored. No address and no error is NXDOMAIN
// or NODATA.
func readAnswer(question dns.Question, reply *dns.Msg) (Answer, error) {
	if !isConclusive(reply) {
		return Answer{}, fmt.Errorf("answered %s (%d)", dns.RcodeToString[reply.Rcode], reply.Rcode)
	}
	if isReferral(reply) {
		return Answer{}, errors.New("does not resolve recursively")
	}

	var answer Answer
	name := question.Name
	for {
		aliases := recordsOf(reply, name, dns.TypeCNAME)
		if len(aliases) == 0 {
			break
		}
		cname, ok := aliases[0].(*dns.CNAME)
		if !ok || cname.Target == "" || len(aliases) > 1 || len(recordsOf(reply, name, question.Qtype)) > 0 {
			return Answer{}, errors.New("gave an ambiguous CNAME")
		}
		if len(answer.CNAMEs) == maxCNAMEs {
			return Answer{}, fmt.Errorf("gave a CNAME chain that loops or is longer than %d", maxCNAMEs)
		}
		name = dns.CanonicalName(cname.Target)
		answer.CNAMEs = append(answer.CNAMEs, strings.TrimSuffix(name, "."))
	}
	if reply.Rcode == dns.RcodeNameError {
		return answer, nil
	}

	records := recordsOf(reply, name, question.Qtype)
	if len(records) > maxAddrs {
		return Answer{}, fmt.Errorf("gave more than %d addresses", maxAddrs)
	}
	for _, record := range records {
		addr, ok := netip.AddrFromSlice(addressOf(record))
		if !ok {
			return Answer{}, errors.New("gave an address record without an address")
		}
		if !slices.Contains(answer.Addrs, addr) {
			answer.Addrs = append(answer.Addrs, addr)
		}
	}
	return answer, nil
}

// isReferral tells "ask elsewhere" from NODATA as RFC 2308, section 2.2 does. Like
// glibc, it also distrusts an empty reply from a server that neither recurses nor holds the zone.
func isReferral(reply *dns.Msg) bool {
	has := func(rrtype uint16) bool {
		return slices.ContainsFunc(reply.Ns, func(record dns.RR) bool { return record.Header().Rrtype == rrtype })
	}
	lame := !reply.RecursionAvailable && !reply.Authoritative
	return reply.Rcode == dns.RcodeSuccess && len(reply.Answer) == 0 && (has(dns.TypeNS) || lame) && !has(dns.TypeSOA)
}

func recordsOf(reply *dns.Msg, name string, rrtype uint16) []dns.RR {
	var records []dns.RR
	for _, record := range reply.Answer {
		header := record.Header()
		if header.Rrtype == rrtype && header.Class == dns.ClassINET && dns.CanonicalName(header.Name) == name {
			records = append(records, record)
		}
	}
	return records
}

func addressOf(record dns.RR) net.IP {
	switch record := record.(type) {
	case *dns.A:
		return record.A.To4()
	case *dns.AAAA:
		return record.AAAA
	}
	return nil
}
