package resolver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/miekg/dns"
)

const (
	// ednsSize avoids IP fragmentation on common paths.
	ednsSize = 1232
	// repeatAfter is below familyLag, so one lost packet costs no family.
	repeatAfter = 200 * time.Millisecond
)

var errNoReply = errors.New("no reply in time")

// ask puts a question to one server after another until one answers. A silent
// server keeps its chance while the next is asked.
func (r *Resolver) ask(ctx context.Context, question dns.Question) (Answer, error) {
	if len(r.servers) == 1 {
		return r.askServer(ctx, r.servers[0], question)
	}
	type result struct {
		server int
		answer Answer
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan result, len(r.servers))
	first, asked := int(r.preferred.Load()), 0
	next := time.NewTimer(0)
	defer next.Stop()

	var failure error
	for failed := 0; failed < len(r.servers); {
		select {
		case <-next.C:
			server := (first + asked) % len(r.servers)
			go func() {
				answer, err := r.askServer(ctx, r.servers[server], question)
				results <- result{server, answer, err}
			}()
			if asked++; asked < len(r.servers) {
				next.Reset(repeatAfter)
			}
		case got := <-results:
			if got.err == nil {
				r.preferred.Store(int64(got.server))
				return got.answer, nil
			}
			failure = got.err
			if failed++; asked < len(r.servers) {
				next.Reset(0)
			}
		}
	}
	return Answer{}, failure
}

func (r *Resolver) askServer(ctx context.Context, server netip.AddrPort, question dns.Question) (Answer, error) {
	query := &dns.Msg{MsgHdr: dns.MsgHdr{Id: dns.Id(), RecursionDesired: true}, Question: []dns.Question{question}}
	query.SetEdns0(ednsSize, false)

	reply, err := r.exchangeUDP(ctx, server, query)
	if errors.Is(err, errTruncated) {
		reply, err = r.exchangeTCP(ctx, server, query)
	}
	var answer Answer
	switch {
	case err == nil:
		answer, err = readAnswer(question, reply)
	case ctx.Err() != nil:
		err = errNoReply
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		err = fmt.Errorf("%w: out of file descriptors", ErrUnavailable)
	}
	if err != nil {
		return Answer{}, fmt.Errorf("server %s: %w", server, err)
	}
	return answer, nil
}

// exchangeUDP opens a socket for each query: a fresh random port is half of
// the defence against forged replies (RFC 5452).
func (r *Resolver) exchangeUDP(ctx context.Context, server netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
	packed, err := query.Pack()
	if err != nil {
		return nil, err
	}
	conn, err := r.dial(ctx, "udp", server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	// The spare byte shows a reply that is larger than the size we announced.
	buffer := make([]byte, ednsSize+1)
	for patience := repeatAfter; ; patience = 2 * repeatAfter {
		if _, err := conn.Write(packed); err != nil {
			return nil, err
		}
		if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return nil, err
		}
		if reply, err := readUDP(conn, buffer, query); !errors.Is(err, os.ErrDeadlineExceeded) {
			return reply, err
		}
	}
}

// readUDP skips packets that answer something else, so that a stray or forged
// one cannot end the wait for the true reply.
func readUDP(conn net.Conn, buffer []byte, query *dns.Msg) (*dns.Msg, error) {
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return nil, err
		}
		reply, err := parseReply(query, buffer[:n])
		switch {
		case errors.Is(err, errUnrelated):
		case err != nil, n > ednsSize:
			return nil, errTruncated
		default:
			return reply, nil
		}
	}
}

func (r *Resolver) exchangeTCP(ctx context.Context, server netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
	conn, err := r.dial(ctx, "tcp", server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	framed := dns.Conn{Conn: conn}
	if err := framed.WriteMsg(query); err != nil {
		return nil, err
	}
	packet, err := framed.ReadMsgHeader(nil)
	if err != nil {
		return nil, err
	}
	return parseReply(query, packet)
}

func dialSocket(ctx context.Context, network string, server netip.AddrPort) (net.Conn, error) {
	if network == "udp" {
		return net.DialUDP(network, nil, net.UDPAddrFromAddrPort(server))
	}
	return new(net.Dialer).DialTCP(ctx, network, netip.AddrPort{}, server)
}
