package forward

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/policy"
)

// An allowed target is the host and port that net/http read, over HTTPS unless
// it is a development origin. Nothing is sent.
func FuzzTarget(f *testing.F) {
	settings, err := config.Load([]string{
		"POSTERN_DNS_SERVERS=127.0.0.1:1", "POSTERN_DEV_ORIGINS=http://localhost:3000", "POSTERN_ALLOW_PORTS=8443",
	})
	if err != nil {
		f.Fatal(err)
	}
	pipe, err := egress.New(settings, egress.Hooks{})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = pipe.Shutdown(context.WithoutCancel(f.Context())) })

	f.Add("HTTP://shop.postern-lab:80/in?a=:80", "other.postern-lab")
	f.Add("/in", "shop.postern-lab:8443")
	f.Add("http://localhost:3000/", "")
	f.Fuzz(func(t *testing.T, uri, host string) {
		r, err := http.ReadRequest(
			bufio.NewReader(strings.NewReader("POST " + uri + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n")))
		if err != nil {
			return
		}
		got, verdict := pipe.Policy().
			CheckURL((&exchange{Handler: &Handler{Config: Config{Pipeline: pipe}}, r: r}).target(), policy.Tenant{})
		if !verdict.Allowed {
			return
		}
		named := url.URL{Host: r.Host}
		port, _ := strconv.Atoi(cmp.Or(named.Port(), "80"))
		if port == 80 {
			port = 443
		}
		want, _ := pipe.Policy().CheckURL(got.Scheme+"://"+named.Hostname()+":"+strconv.Itoa(port), policy.Tenant{})
		if got.Host != want.Host || got.Port != want.Port ||
			got.Scheme != "https" && got.Authority() != "localhost:3000" {
			t.Fatalf("%q at %q goes to %+v", uri, host, got)
		}
	})
}

// Credentials read as net/http reads them, and as they were written.
func FuzzCredentials(f *testing.F) {
	f.Add("basic YWNtZTpzZXNhbWU=")
	f.Add("pass:word")
	f.Fuzz(func(t *testing.T, text string) {
		user, password := credentials(text)
		wantUser, wantPassword, ok := (&http.Request{Header: http.Header{"Authorization": {text}}}).BasicAuth()
		if ok && (user != wantUser || password != wantPassword) ||
			user != "" && !strings.EqualFold(text[:6], "Basic ") {
			t.Fatalf("%q read as %q and %q", text, user, password)
		}
		if user, password := credentials("Basic " +
			base64.StdEncoding.EncodeToString([]byte("acme:"+text))); user != "acme" || password != text {
			t.Fatalf("the password %q read as %q and %q", text, user, password)
		}
	})
}
