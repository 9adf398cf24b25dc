package capture

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/postern/postern/proxy"
)

const (
	// maxQueryBytes is several times the longest question with the usual options.
	maxQueryBytes = 1232
	// headerBytes is the size of a message's header. The top bit of its third byte marks an answer.
	headerBytes = 12
	// queriesIdle is how long a connection may wait between two queries.
	queriesIdle = 10 * time.Second
)

// serveQueries answers the queries of one connection, in order.
func (s *Server) serveQueries(ctx context.Context, conn net.Conn, from io.Reader) {
	for {
		var size uint16
		if binary.Read(from, binary.BigEndian, &size) != nil {
			return
		}
		packet := make([]byte, min(size, maxQueryBytes))
		if _, err := io.ReadFull(from, packet); err != nil || size > maxQueryBytes {
			packet = nil
		}
		reply := s.reply(ctx, packet, conn.RemoteAddr())
		if reply == nil {
			return
		}
		_ = conn.SetDeadline(time.Now().Add(queriesIdle)) // It fails only on a closed connection, which the write reports.
		if _, err := (&dns.Conn{Conn: conn}).Write(reply); err != nil {
			return
		}
	}
}

// reply returns the packet that answers one, or nil for silence.
func (s *Server) reply(ctx context.Context, packet []byte, from net.Addr) []byte {
	query, reply := readQuery(packet)
	l := s.newLookup(ctx, from)
	if query == nil {
		l.fail(proxy.InvalidRequest, "the packet is no DNS query with one question")
	} else {
		l.answer(ctx, query.Question[0], reply)
	}
	if l.attempt.Code != "" {
		l.attempt.Duration = time.Since(l.attempt.StartedAt)
		s.Observe(ctx, l.attempt)
	}
	if reply == nil {
		return nil
	}
	size := dns.MinMsgSize
	if query != nil && query.IsEdns0() != nil {
		size = min(int(query.IsEdns0().UDPSize()), maxQueryBytes)
		reply.SetEdns0(maxQueryBytes, false)
	}
	if from.Network() == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	packed, _ := reply.Pack() // What cannot be written is not answered.
	return packed
}

// readQuery returns a query and its reply, which is still empty. For any other packet the query is nil, and so is
// the reply to one that is too short or is an answer itself, lest two servers answer each other for ever.
func readQuery(packet []byte) (query, reply *dns.Msg) {
	if len(packet) < headerBytes || packet[2]&0x80 != 0 {
		return nil, nil
	}
	query = new(dns.Msg)
	err := query.Unpack(packet)
	reply = &dns.Msg{MsgHdr: dns.MsgHdr{
		Id: binary.BigEndian.Uint16(packet), Response: true, Opcode: query.Opcode,
		RecursionDesired: query.RecursionDesired, RecursionAvailable: true,
	}}
	switch {
	case query.Opcode != dns.OpcodeQuery:
		reply.Rcode = dns.RcodeNotImplemented
	case err != nil || len(query.Question) != 1 || query.Question[0].Qclass != dns.ClassINET:
		reply.Rcode = dns.RcodeFormatError
	default:
		reply.Question = query.Question
		return query, reply
	}
	return nil, reply
}

// hostName matches what can be put in a URL, or cut at its dots, and mean the same. In any other
// name a byte may be escaped, or a label may hold a dot or a slash.
var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// readName returns a name as the policy spells it.
func readName(given string) (name string, ok bool) {
	name = strings.TrimSuffix(dns.CanonicalName(given), ".")
	return name, hostName.MatchString(name)
}
