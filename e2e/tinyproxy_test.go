//go:build integration

package e2e_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// Tinyproxy answers CONNECT with 500 for a receiver that is down.
func TestBehindTinyproxyADeadReceiverSpendsItsAttempts(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	h.Binary(t) // Its build could outlast the hold on the ports.
	port, deadPort := h.FreePort(t), h.FreePort(t)
	upstream := h.Launch(t, exec.CommandContext(t.Context(), "tinyproxy", "-d", "-c",
		w.WriteFile("tinyproxy.conf", "Listen 127.0.0.1\nPort "+port+"\n")))
	h.Eventually(t, "it listens", func() bool { return strings.Contains(upstream.Stdout(), "Accepting connections") })
	s := w.Serve("POSTERN_UPSTREAM_PROXY=http://127.0.0.1:"+port,
		fmt.Sprintf("POSTERN_ALLOW_PORTS=%d,%s", shop.Addr.Port(), deadPort))

	s.Send(shop.URL("/")).Want(200)
	dead := "https://" + shop.Host + ":" + deadPort
	s.Send(dead).WantProblem(502, proxy.ConnectionFailed)
	s.CreateEndpoint(dead, `"retry_schedule":[]`)
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Failed, 1)
}
