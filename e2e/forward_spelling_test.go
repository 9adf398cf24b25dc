package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func TestHeadersKeepTheirSpellingByEveryWayIn(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	heads := make(chan string, 8)
	go func() { // net/http's server would hide the spelling.
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			var head strings.Builder
			if r, err := http.ReadRequest(bufio.NewReader(io.TeeReader(conn, &head))); err == nil {
				_, _ = io.Copy(io.Discard, r.Body)
				heads <- head.String()
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
			}
			_ = conn.Close()
		}
	}()
	origin := "http://" + listener.Addr().String()
	s := w.Serve(proxyOn, fetchOn, "POSTERN_DEV_ORIGINS="+origin, "POSTERN_PROXY_HEADERS=x-shopid,APIKEY")
	wantSpelt := func(names ...string) {
		t.Helper()
		head, _, _ := strings.Cut(<-heads, "\r\n\r\n")
		for _, name := range append(names, "Host", "Content-Length", "User-Agent") {
			line := "\r\n" + name + ": "
			if !strings.Contains(head, line) || strings.Count(strings.ToLower(head), strings.ToLower(line)) != 1 {
				t.Errorf("%s is not once, and so spelt, in %.200s", name, strings.ReplaceAll(head, "xxx", ""))
			}
		}
	}

	const headers = `"headers":{"X-ShopID":"7","apikey":"k"}`
	s.Send(origin, headers).Want(http.StatusOK)
	wantSpelt("X-ShopID", "apikey", "webhook-signature")
	s.CreateEndpoint(origin, headers)
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
	wantSpelt("X-ShopID", "apikey", "webhook-signature")

	c := talkToProxy(t, s)
	for _, asks := range []string{"Postern-Secret: " + h.Secret, "X-Unsigned: yes"} {
		for _, names := range [][]string{{"X-ShopID", "apikey"}, {"X-Shopid", "ApiKey"}} {
			const body = "x-SHOPid: in the body\n"
			c.write(fmt.Sprintf("POST %s/ HTTP/1.1\r\nhost: %s\r\nPostern-Org: acme\r\n%s\r\nX-Long: %s\r\n%s: 7\r\n%s: k\r\n"+
				"user-agent: a\r\ncontent-length: %d\r\n\r\n%s",
				origin, listener.Addr(), asks, strings.Repeat("x", 900), names[0], names[1], len(body), body))
			c.answer(http.StatusOK)
			wantSpelt(names...)
		}
	}
}
