package e2e_test

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// connectAs asks a proxy for a tunnel, and returns its status.
func connectAs(t *testing.T, conn net.Conn, target string, user *url.Userinfo) int {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	h.Must(t, conn.SetDeadline(time.Now().Add(h.Patience)))
	request := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{},
	}
	if user != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.String())))
	}
	h.Must(t, request.Write(conn))
	response, err := http.ReadResponse(bufio.NewReader(iotest.OneByteReader(conn)), request) //nolint:bodyclose // The body is the tunnel.
	h.Must(t, err)
	return response.StatusCode
}

func openTunnel(t *testing.T, s *h.Server, target, org, token string, want int) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", s.Listener("proxy"))
	h.Must(t, err)
	if got := connectAs(t, conn, target, url.UserPassword(org, token)); got != want {
		t.Fatalf("a tunnel for %q with %q: got %d, want %d", org, token, got, want)
	}
	return conn
}

func awaitTunnelEnd(s *h.Server, org string, code proxy.Code) {
	s.T.Helper()
	h.Eventually(s.T, "a tunnel of "+org+" ends as "+string(code), func() bool {
		return slices.ContainsFunc(auditLinesOf(s, audit.KindTunnelEnd), func(line audit.Record) bool {
			return line.Org == org && line.Code == code
		})
	})
}

func TestAnOpenTunnelEndsWhenItWouldBeRefused(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	target := strings.TrimPrefix(shop.URL(""), "https://")
	line := func(name, more string) string {
		return "  " + name + ": {token_sha256: " + h.TokenHash(name+"-token") + ", " + more + "}\n"
	}
	const can = "can: tunnel"
	text := "callers:\n" + line("stays", can) + line("revoked", can) + line("sender", "can: send")
	s := servePolicy(w, text+line("host", can)+line("right", can)+line("gone", can), proxyOn, connectOn,
		"POSTERN_TOKEN=root")
	openTunnel(t, s, target, "stays", "", 407)
	openTunnel(t, s, target, "host", "stays-token", 403)
	openTunnel(t, s, target, "", "sender-token", 403)
	viaProxy(w, s, url.UserPassword("", "stays-token")).Post(plainURL(shop, "/"), "{}").
		WantProblem(403, policy.Forbidden)
	plain := viaProxy(w, s, url.UserPassword("", "sender-token"))
	plain.Post(plainURL(shop, "/"), "{}").WantProblem(403, policy.Forbidden)
	plain.Header.Set("Postern-Org", "sender")
	plain.Post(plainURL(shop, "/"), "{}").Want(204)

	tunnels := map[string]*tls.Conn{}
	for _, name := range []string{"stays", "revoked", "host", "right", "gone"} {
		tunnels[name] = tls.Client(openTunnel(t, s, target, "", name+"-token", 200),
			&tls.Config{ServerName: shop.Host, RootCAs: w.CA.Pool()})
		h.Must(t, tunnels[name].Handshake())
	}
	reload(w, s, text+line("host", can+", deny_hosts: "+shop.Host)+line("right", "can: send"))
	s.As("root").Post("/v1/revocations", `{"org":"revoked"}`).Want(201)
	for name, code := range map[string]proxy.Code{
		"host": policy.HostDenied, "right": policy.Forbidden, "gone": wire.Unauthorized, "revoked": proxy.Revoked,
	} {
		awaitTunnelEnd(s, name, code)
		if _, err := tunnels[name].Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the tunnel of %s is open: %v", name, err)
		}
	}
	_, err := io.WriteString(tunnels["stays"], "GET / HTTP/1.0\r\n\r\n")
	if answer, _ := io.ReadAll(tunnels["stays"]); err != nil || !strings.Contains(string(answer), " 204 ") {
		t.Errorf("the tunnel that is still allowed: %q, %v", answer, err)
	}
}

func TestACertificateHoldsInsideAConnectToPort80(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	s := servePolicy(w, "callers:\n  app: {certificates: CN=app, can: send, orgs: acme}\n",
		append(w.ListenerTLS(w.CA), proxyOn)...)
	conn, err := tls.Dial("tcp", s.Listener("proxy"), &tls.Config{
		RootCAs: w.CA.Pool(), Certificates: []tls.Certificate{h.ClientCertificate(t, w.CA, "CN=app")},
	})
	h.Must(t, err)
	host := "shop." + lab.Domain
	if got := connectAs(t, conn, host+":80", nil); got != http.StatusOK {
		t.Fatalf("the CONNECT got %d", got)
	}
	inside, err := http.NewRequest(http.MethodPost, "http://"+host, nil)
	h.Must(t, err)
	inside.Header = http.Header{"Postern-Org": {"other"}, "Postern-Secret": {h.Secret}}
	h.Must(t, inside.Write(conn))
	response, err := http.ReadResponse(bufio.NewReader(conn), inside)
	h.Must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "callers.app.orgs") {
		t.Errorf("got %d %s, want a refusal of that caller", response.StatusCode, body)
	}
}
