//go:build integration

package e2e_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
)

func TestCurlWorksThroughBothProxyForms(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{HTTP2: true})
	s := w.Serve(proxyOn, connectOn, "POSTERN_TOKEN=sesame")
	curl := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "curl", append([]string{
			"-q", "-sS", "--max-time", "60", "--cacert", "ca.pem", "-w", "%{http_connect} %{http_code}", "-x",
			"http://acme:sesame@" + s.Listener("proxy"),
		}, args...)...)
		cmd.Dir, cmd.Env = w.Dir, []string{}
		output, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil {
			t.Fatalf("this test needs curl: %v", err)
		}
		return string(output)
	}

	large := `"` + strings.Repeat("x", 500_000) + `"`
	signed := []string{
		"-H", "Postern-Org: acme", "-H", "Postern-Secret: " + h.Secret, "-H", "Content-Type: application/json",
	}
	for _, framing := range []string{"Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"} {
		if got := curl(append(signed, "-H", framing, "--data-binary", "@"+w.WriteFile("body", large),
			plainURL(shop, "/in"))...); got != "000 204" {
			t.Fatalf("%s: %s", framing, got)
		}
		verifyStandard(t, h.Secret, last(shop.Requests()))
		if string(last(shop.Requests()).Body) != large {
			t.Errorf("%s: the body changed", framing)
		}
	}
	if got := curl(append(signed, "-d", "{}", "http://db.internal/")...); !strings.Contains(got,
		`"code":"reserved_name"`) || !strings.HasSuffix(got, "000 403") {
		t.Errorf("a refused post: %s", got)
	}

	if got := curl("-d", "through the tunnel", shop.URL("/in")); got != "200 204" ||
		string(last(shop.Requests()).Body) != "through the tunnel" {
		t.Errorf("a tunnel: %s", got)
	}
	if got := curl("-d", "{}", "https://db.internal/"); !strings.Contains(got, "403 000") {
		t.Errorf("a refused tunnel: %s", got)
	}
}
