package e2e_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

const (
	proxyOn   = "POSTERN_PROXY_LISTEN=127.0.0.1:0"
	connectOn = "POSTERN_PROXY_CONNECT=True"
)

func plainURL(receiver h.Receiver, path string) string {
	return strings.Replace(receiver.URL(path), "https", "http", 1)
}

// viaProxy returns a Go client that uses the forward proxy and signs as "acme".
// Its paths are whole URLs.
func viaProxy(w *h.World, s *h.Server, user *url.Userinfo) *h.Server {
	client := &http.Client{Timeout: h.Patience, Transport: &http.Transport{
		Proxy:           http.ProxyURL(&url.URL{Scheme: "http", User: user, Host: s.Listener("proxy")}),
		TLSClientConfig: &tls.Config{RootCAs: w.CA.Pool()}, ForceAttemptHTTP2: true,
	}}
	w.T.Cleanup(client.CloseIdleConnections)
	return &h.Server{
		Process: s.Process, Client: client, Header: http.Header{"Postern-Org": {"acme"}, "Postern-Secret": {h.Secret}},
	}
}

func TestAPlainPostLeavesSigned(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Set-Cookie"], w.Header()["X-Listed"], w.Header()["Content-Type"] = []string{"a=b"},
			[]string{"back"}, []string{"text/x-thanks"}
		w.WriteHeader(http.StatusAccepted)
		_, _ = io.WriteString(w, "thanks")
	}})
	const secret = "whsec_ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj8="
	w.WriteFile("keys/shop", secret)
	s := w.Serve(proxyOn, "POSTERN_PROXY_HEADERS=x-listed, content-type", "POSTERN_KEYS_DIR=keys",
		"POSTERN_TOKEN=sesame")
	client := viaProxy(w, s, url.UserPassword("", "sesame"))
	client.Header = http.Header{
		"postern-org": {"acme"}, "Postern-Account": {"ann"}, "Postern-Key": {"shop"}, "Postern-Id": {"evt_1"},
		"Content-Type": {"application/x-hook"}, "X-Listed": {"a", "b"}, "Authorization": {"mine"}, "Cookie": {"mine"},
		"Webhook-Signature": {"forged"},
	}
	const path = "/team%2Fshop/../HIDDEN?q=%2f&&"
	reply := client.Post(plainURL(shop, path), awkwardPayload).Want(202)
	if reply.Body != "thanks" || reply.Header.Get("Content-Type") != "text/x-thanks" ||
		reply.Header.Get("X-Listed") != "back" ||
		reply.Header.Get("Set-Cookie") != "" || reply.Header.Get("Proxy-Status") != "postern; received-status=202" {
		t.Errorf("relayed: %v %s", reply.Header, reply.Body)
	}
	got := last(shop.Requests())
	verifyStandard(t, secret, got)
	if string(got.Body) != awkwardPayload || got.RequestURI != path ||
		got.Header.Get("Content-Type") != "application/x-hook" ||
		got.Header.Get("X-Listed") != "a, b" || got.Header.Get("Webhook-Id") != "evt_1" {
		t.Errorf("the receiver got %s %v %s", got.RequestURI, got.Header, got.Body)
	}
	for name := range got.Header {
		if !slices.Contains(strings.Fields("Accept Content-Length Content-Type User-Agent X-Listed Webhook-Id "+
			"Webhook-Timestamp Webhook-Signature"), name) {
			t.Errorf("%s reached the receiver", name)
		}
	}

	for _, user := range []*url.Userinfo{nil, url.UserPassword("acme", "wrong"), url.User("sesame")} {
		if reply := viaProxy(w, s, user).Post(plainURL(shop, "/"), "{}").
			Want(407); reply.Header.Get("Proxy-Authenticate") == "" {
			t.Errorf("got %v", reply.Header)
		}
	}
	s.Stop()
	logs := s.Stdout() + s.Stderr()
	if lines := auditLinesOf(s, "proxy", "call"); len(lines) != 4 || lines[0].Account != "ann" || shop.Counts().
		Requests != 1 ||
		strings.Contains(logs, "HIDDEN") || strings.Contains(logs, "sesame") {
		t.Errorf("the logs:\n%s", logs)
	}
}

func TestTheTokenDoesNotPassAsAListedHeader(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	client := viaProxy(w, w.Serve(proxyOn, "POSTERN_PROXY_HEADERS=authorization", "POSTERN_TOKEN=sesame"),
		url.UserPassword("", "sesame"))
	client.Header.Set("Authorization", "Bearer sesame")
	client.Post(plainURL(shop, "/"), "{}").WantProblem(400, proxy.InvalidRequest)
	client.Header.Set("Authorization", "Bearer theirs")
	client.Post(plainURL(shop, "/"), "{}").Want(204)
}

func TestTheProxyRelaysFailuresButNeverARedirect(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		var status, size int
		_, _ = fmt.Sscanf(r.URL.Path, "/%d/%d", &status, &size)
		w.Header()["Location"], w.Header()["Retry-After"] = []string{"/200"}, []string{"7"}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.Repeat("x", size))
	}})
	client := viaProxy(w, w.Serve(proxyOn), nil)
	if reply := client.Post(plainURL(shop, "/429/3"), "{}").Want(429); reply.Body != "xxx" ||
		reply.Header.Get("Retry-After") != "7" ||
		reply.Header.Get("Postern-Code") != "bad_status" {
		t.Errorf("got %v %s", reply.Header, reply.Body)
	}
	client.Post(plainURL(shop, "/407"), "{}").WantProblem(502, proxy.BadStatus)
	reply := client.Post(plainURL(shop, "/307"), "{}")
	reply.WantProblem(502, proxy.RedirectRefused)
	if reply.Header.Get("Location") != "" || shop.Counts().
		Requests != 3 {
		t.Errorf("got %v", reply.Header)
	}
}

// askProxy writes a request by hand. The reader goes on after the answer's head.
func askProxy(s *h.Server, head ...string) (*http.Response, *bufio.Reader) {
	s.T.Helper()
	conn, err := net.Dial("tcp", s.Listener("proxy"))
	h.Must(s.T, err)
	s.T.Cleanup(func() { _ = conn.Close() })
	h.Must(s.T, conn.SetDeadline(time.Now().Add(h.Patience)))
	_, err = io.WriteString(conn, strings.Join(head, "\r\n")+"\r\n\r\n")
	h.Must(s.T, err)
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	h.Must(s.T, err)
	return response, reader
}

//nolint:bodyclose // askProxy closes the connection.
func TestTheProxyExplainsEachRefusal(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	w.DNS.Set("inside."+lab.Domain, h.Loopback(2))
	s := w.Serve(proxyOn, "POSTERN_MAX_BODY=1KiB")
	at := strings.TrimPrefix(shop.URL(""), "https://")
	const org, secret = "Postern-Org: acme", "Postern-Secret: " + h.Secret
	for _, c := range []struct {
		line    string
		headers []string
		want    string
	}{
		{"POST /in", []string{org, secret}, "204 postern; received-status=204"},
		{"POST https://" + at, []string{org, secret}, "204 postern; received-status=204"},
		{
			"POST http://inside.postern-lab:80/", []string{org, secret},
			`403 postern; error=destination_ip_prohibited; details="address_denied"`,
		},
		{
			"POST http://127.0.0.2/", []string{org, secret},
			`403 postern; error=http_request_denied; details="ip_literal"`,
		},
		{"POST http://a:b@" + at, []string{org, secret}, "credentials_in_url"},
		{
			"POST http://gone.postern-lab/", []string{org, secret},
			`502 postern; error=dns_error; details="dns_not_found"`,
		},
		{"POST /", []string{org, secret, "Origin: http://" + at}, "caller_refused"},
		{"POST /", []string{org, secret, "Sec-Fetch-Site: same-origin"}, "caller_refused"},
		{"POST /", []string{secret}, "Postern-Org: is missing"},
		{"POST /", []string{org}, "Postern-Secret: is missing"},
		{"POST /", []string{org, org, secret}, "Postern-Org: is given more than once"},
		{"POST /", []string{org, secret, "Postern-Acount: ann"}, "Postern-Acount: is not a header"},
		{"POST /", []string{org, secret, "Postern-Scheme: sent"}, "Postern-Endpoint-Id: "},
		{"POST /", []string{org, secret, "Content-Encoding: gzip"}, "Content-Encoding: would be dropped"},
		{
			"POST /", []string{org, secret, "Content-Length: 2000", "Expect: 100-continue"},
			`413 postern; error=http_request_error; details="too_large"`,
		},
		{"GET /", []string{org, secret}, "405 "},
		{"CONNECT " + at, []string{org}, "POSTERN_PROXY_CONNECT=true"},
	} {
		response, _ := askProxy(s, slices.Concat([]string{c.line + " HTTP/1.1", "Host: " + at}, c.headers)...)
		body, _ := io.ReadAll(response.Body)
		if got := fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get("Proxy-Status"),
			body); !strings.Contains(got, c.want) {
			t.Errorf("%s %v: got %s", c.line, c.headers, got)
		}
	}
	if got := shop.Counts().Requests; got != 2 {
		t.Errorf("%d requests left", got)
	}
}

func TestBadProxySettingsStopTheStart(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{
		"POSTERN_PROXY_LISTEN=:0":                    "POSTERN_TOKEN: is required because POSTERN_PROXY_LISTEN",
		connectOn:                                    "POSTERN_PROXY_LISTEN: is needed",
		"POSTERN_PROXY_HEADERS=postern-secret":       "POSTERN_PROXY_HEADERS: ",
		"POSTERN_PROXY_HEADERS=Proxy-Authorization":  "POSTERN_PROXY_HEADERS: ",
		"POSTERN_UPSTREAM_PROXY=socks5://a:HIDDEN@b": "POSTERN_UPSTREAM_PROXY: ",
		"POSTERN_UPSTREAM_PROXY=http://a:HIDDEN%@b":  "POSTERN_UPSTREAM_PROXY: ",
		"POSTERN_CLIENT_CERT_FILE=ca.pem":            "POSTERN_CLIENT_KEY_FILE: is needed",
		policyFileSetting:                            "policy.yaml: no such file",
	} {
		if result := h.NewWorld(t).Run([]string{setting}, "", "serve"); result.Status != 2 ||
			!strings.Contains(result.Stderr, want) ||
			strings.Contains(result.Stderr, "HIDDEN") {
			t.Errorf("%s: %+v", setting, result)
		}
	}
}

func TestATunnelObeysTheSameRules(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{HTTP2: true})
	w.DNS.Set("inside."+lab.Domain, h.Loopback(2))
	w.WriteFile("policy.yaml", "orgs: {barred: {deny_hosts: '*'}}")
	s := w.Serve(proxyOn, connectOn, policyFileSetting)
	s.Await(`policy relaxed: CONNECT is on`)

	client := viaProxy(w, s, url.User("acme"))
	client.Header = http.Header{}
	client.Post(shop.URL("/in"), "unsigned").Want(204)
	if got := last(shop.Requests()); got.Proto != "HTTP/2.0" || string(got.Body) != "unsigned" {
		t.Errorf("the receiver got %+v", got)
	}
	h.Eventually(t, "the tunnel's end is logged", func() bool {
		client.Client.CloseIdleConnections() // An HTTP/2 connection is idle only some time after its answer.
		return len(auditLinesOf(s, audit.KindTunnelEnd)) == 1
	})
	if lines := auditLinesOf(s, "tunnel", audit.KindTunnelEnd); lines[0].Code != proxy.Connected ||
		lines[0].Org != "acme" ||
		lines[0].Address != shop.Public || lines[1].Code != "closed" || lines[1].BytesSent == 0 ||
		lines[1].BytesReceived == 0 {
		t.Errorf("lines: %+v", lines)
	}

	at := strings.TrimPrefix(shop.URL(""), "https://")
	for _, c := range [][3]string{
		{at, "Proxy-Authorization: Basic YmFycmVkOg==", "host_denied"},
		{at, "Accept: */*", "unauthorized"},
		{shop.Host + ":1", "Postern-Org: acme", "port_not_allowed"},
		{shop.Addr.String(), "Postern-Org: acme", "ip_literal"},
		{"localhost:443", "Postern-Org: acme", "reserved_name"},
		{"inside.postern-lab:443", "Postern-Org: acme", "address_denied"},
	} {
		response, _ := askProxy(s, "CONNECT "+c[0]+" HTTP/1.0", c[1]) //nolint:bodyclose // askProxy closes the connection.
		if got := response.Header.Get("Proxy-Status"); response.StatusCode < 400 || !strings.Contains(got, c[2]) {
			t.Errorf("%v: got %s %s", c, response.Status, got)
		}
	}
	if got := shop.Counts().Connections; got != 1 {
		t.Errorf("%d connections", got)
	}
}

//nolint:bodyclose // askProxy closes the connection.
func TestTunnelsAreCappedAndEnded(t *testing.T) {
	t.Parallel()
	for why, setting := range map[proxy.Code]string{
		"idle": "POSTERN_PROXY_TUNNEL_IDLE=2s", "shutdown": "POSTERN_TIMEOUT=5s",
	} {
		w := h.NewWorld(t)
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := w.Serve(proxyOn, connectOn, "POSTERN_PROXY_MAX_TUNNELS=1", setting)
		connect := []string{
			"CONNECT " + strings.TrimPrefix(shop.URL(""), "https://") + " HTTP/1.0", "Postern-Org: acme",
		}
		first, reader := askProxy(s, connect...)
		if why == "shutdown" {
			if second, _ := askProxy(s, connect...); second.Header.Get("Postern-Code") != "busy" ||
				s.Metric("postern_tunnels_open") != 1 {
				t.Errorf("past the cap: %s", second.Status)
			}
			viaProxy(w, s, nil).Post(plainURL(shop, "/"), "{}").Want(204)
			s.Stop()
		}
		if _, err := reader.ReadByte(); first.StatusCode != 200 || err != io.EOF {
			t.Errorf("%s: got %s, then %v", why, first.Status, err)
		}
		h.Eventually(t, "the end is logged as "+string(why), func() bool {
			lines := auditLinesOf(s, audit.KindTunnelEnd)
			return len(lines) == 1 && lines[0].Code == why
		})
	}
}
