package e2e_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

// tunnelsTo is an upstream proxy that leads to one receiver, and only if it is
// asked for by its address and with the password.
func tunnelsTo(receiver h.Receiver, count *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.RequestURI != receiver.Addr.String() ||
			r.Header.Get("Proxy-Authorization") != "Basic bWU6SElEREVOQA==" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		target, err := net.Dial("tcp", receiver.Addr.String())
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer target.Close()
		count.Add(1)
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(client, target)
			_ = client.Close()
		}()
		_, _ = io.Copy(target, client)
	}
}

func TestTheUpstreamProxyIsGivenTheCheckedAddress(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "https"} {
		w := h.NewWorld(t)
		shop := w.Receiver("shop", lab.ReceiverConfig{HTTP2: true})
		var tunnels atomic.Int64
		upstream := httptest.NewUnstartedServer(tunnelsTo(shop, &tunnels))
		if scheme == "https" {
			upstream.TLS = w.CA.ServerTLS()
			upstream.StartTLS()
		} else {
			upstream.Start()
		}
		t.Cleanup(upstream.Close)
		dev := httptest.NewServer(lab.Status(http.StatusNoContent))
		t.Cleanup(dev.Close)
		_, port, _ := net.SplitHostPort(upstream.Listener.Addr().String())
		s := w.Serve(proxyOn, connectOn, "POSTERN_UPSTREAM_PROXY="+scheme+"://me:HIDDEN%40@localhost:"+port,
			"POSTERN_DEV_ORIGINS="+dev.URL)

		s.Send(shop.URL("/")).Want(200)
		client := viaProxy(w, s, url.User("acme"))
		client.Post(shop.URL("/"), "{}").Want(204)
		client.Post(dev.URL, "{}").Want(204)
		if tunnels.Load() != 2 || shop.Counts().Connections != 2 || strings.Contains(s.Stderr()+s.Stdout(), "HIDDEN") {
			t.Errorf("%s: %d tunnels for %d connections", scheme, tunnels.Load(), shop.Counts().Connections)
		}
	}
}

func TestADevelopmentOriginOnAnyPortIsNotLeftToTheUpstreamProxy(t *testing.T) {
	t.Parallel()
	upstream, dev := httptest.NewServer(lab.Status(http.StatusForbidden)), httptest.NewServer(lab.Status(http.StatusNoContent))
	defer upstream.Close()
	defer dev.Close()
	h.NewWorld(t).Serve("POSTERN_UPSTREAM_PROXY="+upstream.URL, "POSTERN_DEV_ORIGINS=http://127.0.0.1:*").Send(dev.URL).Want(200)
}

func TestTheUpstreamsOwnFaultsAreNotTheReceivers(t *testing.T) {
	t.Parallel()
	squid := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Squid-Error", "ERR_CONNECT_FAIL 111")
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	serving := func(handler http.HandlerFunc) func(*testing.T) string {
		return func(t *testing.T) string {
			server := httptest.NewServer(handler)
			t.Cleanup(server.Close)
			return server.URL
		}
	}
	for name, c := range map[string]struct {
		start func(*testing.T) string
		want  proxy.Code
	}{
		"down": {func(t *testing.T) string { return "http://127.0.0.1:" + h.FreePort(t) }, proxy.Unavailable},
		"hung": {func(t *testing.T) string {
			server := httptest.NewUnstartedServer(nil)
			t.Cleanup(server.Close)
			return "http://" + server.Listener.Addr().String()
		}, proxy.Unavailable},
		"hangs up": {serving(func(http.ResponseWriter, *http.Request) {
			panic(http.ErrAbortHandler)
		}), proxy.Unavailable},
		"wants a password":    {serving(lab.Status(407)), proxy.Unavailable},
		"overloaded":          {serving(lab.Status(503)), proxy.Unavailable},
		"Tinyproxy's refusal": {serving(lab.Status(500)), proxy.ConnectionFailed},
		"receiver refuses":    {serving(lab.Status(502)), proxy.ConnectionFailed},
		"Squid says the same": {serving(squid), proxy.ConnectionFailed},
		"receiver timed out":  {serving(lab.Status(504)), proxy.Timeout},
		"receiver is silent":  {serving(lab.Hang), proxy.Timeout},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := h.NewWorld(t)
			shop := w.Receiver("shop", lab.ReceiverConfig{})
			reply := w.Serve("POSTERN_TIMEOUT=12s",
				"POSTERN_UPSTREAM_PROXY="+strings.Replace(c.start(t), "//", "//me:HIDDEN@", 1)).Send(shop.URL("/"))
			if reply.Status < 500 || !strings.Contains(reply.Body, `"code":"`+string(c.want)) ||
				strings.Contains(reply.Body, "HIDDEN") || shop.Counts().Connections != 0 {
				t.Errorf("got %s", reply.Body)
			}
		})
	}
}

func TestAReceiverCanRequireAClientCertificate(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{TLS: func(config *tls.Config) {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, w.CA.Pool()
	}})
	without := w.Serve()
	without.Send(shop.URL("/")).Want(502)
	without.Stop()

	pair, err := w.CA.Issue("sender")
	h.Must(t, err)
	certificate, key := h.PEM(t, *pair)
	save := func(name, text string) string {
		return w.WriteFile(name, "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"))
	}
	w.Serve("POSTERN_CLIENT_CERT_FILE="+save("tls.crt", certificate), "POSTERN_CLIENT_KEY_FILE="+save("tls.key", key)).
		Send(shop.URL("/")).Want(200)
}
