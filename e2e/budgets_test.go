package e2e_test

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
)

func TestUnfinishedHeadersAreBoundedOnEveryListener(t *testing.T) {
	t.Parallel()
	const callers = 20
	unfinished := "POST / HTTP/1.1\r\nHost: h\r\n" + strings.Repeat("a:\n", 10<<10)
	for _, way := range []string{"api", "metrics", "proxy", "inside a CONNECT"} {
		t.Run(way, func(t *testing.T) {
			s := h.NewWorld(t).Serve(proxyOn, "POSTERN_METRICS_LISTEN=127.0.0.1:0")
			dial := func() net.Conn {
				if way == "inside a CONNECT" {
					c := talkToProxy(t, s)
					c.ask("200", "CONNECT shop."+lab.Domain+":80 HTTP/1.1", "Host: shop."+lab.Domain)
					return c
				}
				conn, err := net.Dial("tcp", s.Listener(way))
				h.Must(t, err)
				t.Cleanup(func() { _ = conn.Close() })
				h.Must(t, conn.SetDeadline(time.Now().Add(h.Patience)))
				return conn
			}
			answers := make(chan string, callers)
			for range callers {
				conn := dial()
				go func() {
					_, _ = io.WriteString(conn, unfinished) // A refusal cuts it short.
					status, _ := bufio.NewReader(conn).ReadString('\n')
					answers <- status
				}()
			}
			for range callers {
				if strings.Contains(<-answers, " 503 ") {
					s.Get("/healthz").Want(200)
					return
				}
			}
			t.Error("all were kept")
		})
	}
}
