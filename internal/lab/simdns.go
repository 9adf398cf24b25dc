package lab

import (
	"context"
	"fmt"
	"net"

	"github.com/miekg/dns"
)

// Dial connects to the server without a socket, for tests on simulated time. The
// network is "udp" or "tcp".
func (d *DNS) Dial(_ context.Context, network string) (net.Conn, error) {
	client, server := net.Pipe()
	go d.servePipe(server, network == "tcp")
	return client, nil
}

// servePipe ends when the client leaves. A pipe keeps writes apart, as UDP does.
func (d *DNS) servePipe(pipe net.Conn, overTCP bool) {
	defer pipe.Close()
	conn := &dns.Conn{Conn: datagrams{pipe}, UDPSize: dns.DefaultMsgSize}
	if overTCP {
		conn.Conn = pipe
	}
	client := fmt.Sprint("pipe ", d.pipes.Add(1))
	for {
		query, err := conn.ReadMsg()
		if err != nil {
			return
		}
		go func() {
			if reply := d.reply(query, client, overTCP); reply != nil {
				_ = conn.WriteMsg(reply) // Fails only if the client has left.
			}
		}()
	}
}

// datagrams is a [net.PacketConn], whose messages miekg/dns does not frame.
type datagrams struct{ net.Conn }

func (c datagrams) ReadFrom(into []byte) (int, net.Addr, error) {
	n, err := c.Read(into)
	return n, c.RemoteAddr(), err
}

func (c datagrams) WriteTo(packet []byte, _ net.Addr) (int, error) { return c.Write(packet) }
