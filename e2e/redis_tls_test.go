//go:build integration

package e2e_test

import (
	"strings"
	"testing"

	h "github.com/postern/postern/internal/testenv"
)

func TestRedisMayHaveACertificateFromAPrivateAuthority(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	pair, err := w.CA.Issue("localhost")
	h.Must(t, err)
	certificate, key := h.PEM(t, *pair)
	port := h.FreePort(t)
	h.StartRedis(t, "--tls-port", port, "--tls-auth-clients", "no",
		"--tls-cert-file", w.WriteFile("tls.crt", certificate), "--tls-key-file", w.WriteFile("tls.key", key))
	settings := []string{"POSTERN_DATABASE_URL=off", "POSTERN_REDIS_URL=rediss://localhost:" + port + "?timeout=1m"}

	if s := w.Serve(settings...); s.Metric("postern_redis_degraded") != 0 {
		t.Errorf("it did not connect:\n%s", s.Stderr())
	}
	if s := w.Serve(append(settings, "POSTERN_CA_FILE=")...); s.Metric("postern_redis_degraded") != 1 ||
		!strings.Contains(s.Stderr(), "POSTERN_CA_FILE") {
		t.Errorf("without the authority:\n%s", s.Stderr())
	}
}
