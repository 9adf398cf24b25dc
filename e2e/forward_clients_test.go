package e2e_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
)

// talk is one connection to the forward proxy.
type talk struct {
	*net.TCPConn
	t      *testing.T
	reader *bufio.Reader
}

func talkToProxy(t *testing.T, s *h.Server) talk {
	t.Helper()
	addr, err := net.ResolveTCPAddr("tcp", s.Listener("proxy"))
	h.Must(t, err)
	conn, err := net.DialTCP("tcp", nil, addr)
	h.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	h.Must(t, conn.SetDeadline(time.Now().Add(h.Patience)))
	return talk{conn, t, bufio.NewReader(conn)}
}

// ask sends a request with no body, and requires want in the answer's status or body.
func (c talk) ask(want string, head ...string) {
	c.t.Helper()
	_, err := io.WriteString(c, strings.Join(head, "\r\n")+"\r\n\r\n")
	h.Must(c.t, err)
	response, err := http.ReadResponse(c.reader, nil) //nolint:bodyclose // The body of a 200 to CONNECT is the tunnel.
	h.Must(c.t, err)
	var body []byte
	if response.ContentLength >= 0 || response.StatusCode != http.StatusOK {
		body, _ = io.ReadAll(response.Body)
	}
	if got := fmt.Sprint(response.Status, " ", string(body)); !strings.Contains(got, want) {
		c.t.Fatalf("%q: got %s, want %s", head, got, want)
	}
}

// Node's fetch asks for a tunnel even for an http:// URL.
func TestAPostInsideAConnectToPort80IsAPlainRequest(t *testing.T) {
	t.Parallel()
	const password, org, secret = "Proxy-Authorization: Basic OnNlc2FtZQ==", "Postern-Org: acme", "Postern-Secret: " +
		h.Secret
	for _, tunnels := range []string{"POSTERN_PROXY_CONNECT=false", connectOn} {
		w := h.NewWorld(t)
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		w.DNS.Set("inside."+lab.Domain, h.Loopback(2))
		// The upstream proxy shows each port that is dialled, and leads 443 to the receiver.
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI != "127.0.0.1:443" {
				t.Errorf("%s was dialled", r.RequestURI)
			}
			r.RequestURI = shop.Addr.String()
			tunnelsTo(shop, new(atomic.Int64))(w, r)
		}))
		t.Cleanup(upstream.Close)
		dev := httptest.NewServer(lab.Status(http.StatusAccepted))
		t.Cleanup(dev.Close)
		s := w.Serve(proxyOn, tunnels, "POSTERN_TOKEN=sesame", "POSTERN_ALLOW_PORTS=80", "POSTERN_DEV_ORIGINS="+dev.URL,
			"POSTERN_UPSTREAM_PROXY="+strings.Replace(upstream.URL, "//", "//me:HIDDEN%40@", 1))
		open := func(at string, headers ...string) talk {
			c := talkToProxy(t, s)
			c.ask("200", append([]string{
				"CONNECT " + at + " HTTP/1.1", "Host: " + at, "Connection: close", password,
			}, headers...)...)
			return c
		}
		const post = "POST /in?a=b HTTP/1.1"
		host := "Host: " + shop.Host

		c := open(shop.Host+":80", "Postern-Account: ann")
		for range 2 {
			c.ask("204", post, host, org, secret)
		}
		got := last(shop.Requests())
		verifyStandard(t, h.Secret, got)
		if got.RequestURI != "/in?a=b" || got.Host != shop.Host {
			t.Errorf("the receiver got %+v", got)
		}
		c.ask("Postern-Secret: is missing", post, host, org)
		c.ask("Postern-Account: is given more than once", post, host, org, secret, "Postern-Account: bob")
		c.ask("differs from the CONNECT", post, "Host: other."+lab.Domain, org, secret)
		c.ask("405", "GET / HTTP/1.1", host)
		open("inside."+lab.Domain+":80").ask("address_denied", post, "Host: inside."+lab.Domain, org, secret)
		open(dev.Listener.Addr().String()).ask("202", post, "Host: "+dev.Listener.Addr().String(), org, secret)
		talkToProxy(t, s).ask("407", "CONNECT "+shop.Host+":80 HTTP/1.1", host)
		talkToProxy(t, s).ask("wait for the answer", "CONNECT "+shop.Host+":80 HTTP/1.1", host,
			password, "", post, host)

		s.Stop() // With connections still open.
		if lines := auditLinesOf(s, "proxy"); shop.Counts().
			Requests != 2 || len(lines) != 4 || lines[0].Account != "ann" {
			t.Errorf("%d requests, and these lines: %+v", shop.Counts().Requests, lines)
		}
	}
}

func TestTheManualsTunnelSuitsAClientThatDropsAUserWithNoPassword(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve(proxyOn, connectOn)
	example := regexp.MustCompile(`curl -x (\S+) https://`).FindStringSubmatch(readFile(t, "../docs/forward-proxy.md"))
	at, err := url.Parse(example[1])
	h.Must(t, err)
	if password, _ := at.User.Password(); password == "" {
		at.User = nil
	}
	viaProxy(w, s, at.User).Post(shop.URL("/"), "{}").Want(204)
}

func TestATunnelOutlivesItsTargetsSendingHalf(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	target := newRawTarget(t, w)
	client := talkToProxy(t, w.Serve(proxyOn, connectOn, "POSTERN_ALLOW_PORTS="+target.port))
	client.ask("200", "CONNECT "+rawHost+":"+target.port+" HTTP/1.0", "Postern-Org: acme")
	server := target.next()
	greet(t, client, server, rawHost)

	sayAndClose := func(text string, from *net.TCPConn, to io.Reader) {
		_, err := io.WriteString(from, text)
		h.Must(t, errors.Join(err, from.CloseWrite()))
		if got, err := io.ReadAll(to); err != nil || string(got) != text {
			t.Fatalf("%q arrived as %q, %v", text, got, err)
		}
	}
	sayAndClose("that is all", server, client.reader)
	sayAndClose("one more thing", client.TCPConn, server)
}
