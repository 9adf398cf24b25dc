package e2e_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func TestBrowsersAndForeignHostsAreRefused(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	for _, header := range [][2]string{
		{"Host", "rebound.example"}, {"Host", "localhost.rebound.example"}, {"Host", "intranet"}, {"Host", "10.0.0.1"},
		{"Origin", "https://page.example"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"},
		{"Sec-Fetch-Site", "same-site"},
	} {
		s.Header = http.Header{header[0]: {header[1]}}
		s.Send(shop.URL("/")).WantProblem(403, wire.CallerRefused)
		s.Get("/metrics").WantProblem(403, wire.CallerRefused)
		s.Get("/healthz").Want(200)
	}
	for _, header := range [][2]string{{"Host", "LOCALHOST:8470"}, {"Host", "[::1]:8470"}, {"Origin", s.URL}} {
		s.Header = http.Header{header[0]: {header[1]}}
		s.Send(shop.URL("/")).Want(200)
	}
}

func TestTheTokenGuardsAllButHealth(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve("POSTERN_TOKEN_FILE=" + w.WriteFile("token", "open-sesame\r\n"))
	for _, wrong := range []string{"", "Bearer", "Bearer open-sesam", "Basic open-sesame", "open-sesame"} {
		s.Header.Set("Authorization", wrong)
		s.Send(shop.URL("/")).WantProblem(401, wire.Unauthorized)
		s.Get("/metrics").Want(401)
		s.Get("/openapi.json").Want(401)
		s.Get("/healthz").Want(200)
		s.Get("/readyz").Want(200)
	}
	s.Header = http.Header{"Authorization": {"bearer  open-sesame"}, "Host": {"postern.platform.svc"}}
	s.Send(shop.URL("/")).Want(200)
	if got := last(shop.Requests()); got.Header.Get("Authorization") != "" {
		t.Error("the token reached the receiver")
	}
}

func TestAnOpenListenerNeedsAToken(t *testing.T) {
	t.Parallel()
	for _, listen := range []string{"0.0.0.0:0", ":0", "[::]:0"} {
		result := h.NewWorld(t).Run([]string{"POSTERN_LISTEN=" + listen}, "", "serve")
		if result.Status != 2 || !strings.Contains(result.Stderr, "POSTERN_TOKEN: is required") {
			t.Errorf("%s: %+v", listen, result)
		}
	}
}

func TestUnixSocketSurvivesAKill(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	dir, err := os.MkdirTemp("", "s") //nolint:usetesting // A socket's path must be short.
	h.Must(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "postern.sock")
	listen := []string{"POSTERN_LISTEN=unix:" + socket}
	w.Serve(listen...).Kill()
	if result := w.Run(listen, "", "healthcheck"); result.Status != 1 {
		t.Errorf("with no server: %+v", result)
	}

	s := w.Serve(listen...)
	s.URL = "http://unix"
	s.Client.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	s.Send(shop.URL("/")).Want(200)
	if result := w.Run(listen, "", "serve"); result.Status != 2 {
		t.Errorf("a second server took the socket: %+v", result)
	}
	if result := w.Run(listen, "", "healthcheck"); result.Status != 0 {
		t.Errorf("with a server: %+v", result)
	}
}
