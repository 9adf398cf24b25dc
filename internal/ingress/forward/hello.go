package forward

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"
)

const (
	helloTimeout = 10 * time.Second
	// maxHelloBytes is several times a hello with post-quantum keys.
	maxHelloBytes = 32 << 10
)

var errBadHello = errors.New("the tunnel did not begin with a TLS hello for its host")

// requireHello reads a client's TLS hello, which may begin in early, and returns all that has come from the
// client if that names host. Otherwise an allowed name would open every site that shares its address.
func requireHello(client net.Conn, early []byte, host string) ([]byte, error) {
	_ = client.SetReadDeadline(time.Now().Add(helloTimeout)) // It fails only on a closed connection, which the read reports.
	unread := bytes.NewBuffer(early)
	hello, read := readHello(io.MultiReader(unread, client))
	if _, err := netip.ParseAddr(host); err == nil {
		host = "" // A hello never names an address, and only a development origin can be one.
	}
	if hello == nil || !strings.EqualFold(hello.ServerName, host) {
		return nil, errBadHello
	}
	return append(read, unread.Bytes()...), client.SetReadDeadline(time.Time{})
}

// readHello returns the hello that from starts with, or nil, and all the bytes that it has read.
func readHello(from io.Reader) (hello *tls.ClientHelloInfo, read []byte) {
	var kept bytes.Buffer
	// crypto/tls does the parsing, and is stopped before it would answer.
	_ = tls.Server(listenOnly{reader: io.TeeReader(io.LimitReader(from, maxHelloBytes), &kept)}, &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(parsed *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = parsed
			return nil, io.EOF
		},
	}).HandshakeContext(context.Background())
	return hello, kept.Bytes()
}

// listenOnly is as much of a connection as a handshake needs to read a hello.
type listenOnly struct {
	net.Conn
	reader io.Reader
}

func (c listenOnly) Read(into []byte) (int, error) { return c.reader.Read(into) }
func (listenOnly) Write([]byte) (int, error)       { return 0, io.ErrClosedPipe }
