package forward

import (
	"bytes"
	"crypto/tls"
	"net"
	"slices"
	"testing"
	"testing/iotest"
)

func helloFor(t testing.TB, name string) []byte {
	t.Helper()
	client, server := net.Pipe()
	defer server.Close()
	go tls.Client(client, &tls.Config{ServerName: name}).HandshakeContext(t.Context()) //nolint:errcheck // Nobody answers it.
	got, read := readHello(server)
	if got != name {
		t.Fatalf("a hello for %q was read as %q", name, got)
	}
	return read
}

// What is read is kept to the byte, and only a handshake record has a name.
func FuzzHello(f *testing.F) {
	hello := helloFor(f, "shop.postern-lab")
	for _, seed := range [][]byte{hello, hello[:len(hello)-1], []byte("GET / HTTP/1.1\r\n\r\n"), {22, 3, 1, 255, 255}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		name, read := readHello(bytes.NewReader(sent))
		if len(read) > maxHelloBytes || !bytes.HasPrefix(sent, read) ||
			name != "" && !bytes.Contains(read, []byte{22, 3}) {
			t.Fatalf("%q was read as %q, from %q", sent, name, read)
		}
	})
}

func TestAHelloIsReadHoweverItIsSplit(t *testing.T) {
	hello := helloFor(t, "shop.postern-lab")
	var records []byte
	for part := range slices.Chunk(hello[5:], 100) {
		records = append(append(records, 22, 3, 1, 0, byte(len(part))), part...)
	}
	if name, _ := readHello(iotest.OneByteReader(bytes.NewReader(records))); name != "shop.postern-lab" {
		t.Errorf("got %q", name)
	}
	if name, _ := readHello(bytes.NewReader(hello[:len(hello)-1])); name != "" {
		t.Errorf("half a hello names %q", name)
	}
}
