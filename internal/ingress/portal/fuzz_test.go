package portal_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/ingress/portal"
	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/server"
	h "github.com/postern/postern/internal/testenv"
)

const shop = "https://shop." + lab.Domain + "/"

// seeds has a form that passes, for each one that takes input.
var seeds = []struct{ action, form string }{
	{"new", "name=a&url=" + shop + "&event_types[]=order.paid&event_types=a,b"},
	{"edit", "name=b&url=" + shop + "x&event_types[]=order"},
	{"headers", "headers=X-Key:+1%0D%0AX-Other:2"},
	{"rate", "rate=5&per=m"},
	{"shape", "filter=data.n>1&transform=[data.n]&do=preview&data={\"n\":2}&type="},
	{"shape", "filter=true&transform=data"},
	{"oauth2", "oauth2.token_url=" + shop + "&oauth2.client_id=i&oauth2.client_secret=s&oauth2.scopes=a+b"},
	{"tls", "do=remove&tls.client_cert=&tls.client_key=&tls.ca="},
	{"rotate-secret", "overlap=1h"},
	{"recover", "period=1h&since="},
	{"test", "type="},
}

// FuzzForms holds that no form breaks a page, plants markup in one, or gives the customer more than was theirs.
func FuzzForms(f *testing.F) {
	odd := []string{
		"", "<u>", `"><u>`, "\x00", "\xff", "%", "&", "a&name=b", "\r\n", ":", "-1", "1e99", "9999-99-99T99:99", "*",
		"https://10.0.0.1/", "https://" + strings.Repeat("a.", 200), strings.Repeat("(", 5000), "\u202e", "null",
		"-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i, seed := range seeds {
		f.Add(uint8(i), seed.form)
		for range 20 {
			fields := strings.Split(seed.form, "&")
			at := random.IntN(len(fields))
			name, _, _ := strings.Cut(fields[at], "=")
			fields[at] = name + "=" + url.QueryEscape(odd[random.IntN(len(odd))])
			f.Add(uint8(i), strings.Join(fields, "&"))
		}
	}
	s := start(f)
	f.Fuzz(func(t *testing.T, which uint8, form string) {
		var link struct{ URL string }
		var endpoint struct{ ID string }
		s.call(t, "/v1/portal-links", `{"org":"acme"}`, &link)
		s.call(t, "/v1/endpoints", h.NewEndpoint(shop), &endpoint)
		s.do(t, http.MethodGet, link.URL, "")

		seed := seeds[int(which)%len(seeds)]
		address := s.PortalURL() + "/endpoints/" + endpoint.ID + "/" + seed.action
		if seed.action == "new" {
			address = s.PortalURL() + "/endpoints/new"
		}
		status, page := s.do(t, http.MethodPost, address, form)
		// A receiver or a name that fails is a 502.
		if status >= 500 && status != http.StatusBadGateway || form == seed.form && status >= 300 ||
			strings.Contains(page, "<u>") || !strings.HasSuffix(strings.TrimSpace(page), "</html>") {
			t.Fatalf("%s: status %d\n%s", seed.action, status, page)
		}
		var list struct {
			Items []struct{ Org, Scheme string }
		}
		_, listed := s.do(t, http.MethodGet, "http://"+s.Addr().String()+"/v1/endpoints", "")
		h.Must(t, json.Unmarshal([]byte(listed), &list))
		for _, e := range list.Items {
			if e.Org != "acme" || e.Scheme != "standard" {
				t.Errorf("there is now %+v", e)
			}
		}
		s.call(t, "/v1/erasures", `{"org":"acme"}`, &struct{}{})
	})
}

type site struct {
	*server.Server
	client *http.Client
}

// start runs Postern in this process, with a lab as all of its network.
func start(f *testing.F) site {
	portal.LiftRates(f)
	world, err := lab.Start()
	h.Must(f, err)
	f.Cleanup(func() { _ = world.Close() })
	_, err = world.Host("shop", lab.ReceiverConfig{Forgetful: true})
	h.Must(f, err)
	dir := f.TempDir()
	h.Must(f, os.WriteFile(filepath.Join(dir, "ca.pem"), world.CA.PEM(), 0o600))
	settings, err := config.Load(append([]string{
		"POSTERN_LISTEN=127.0.0.1:0", "POSTERN_PORTAL_LISTEN=127.0.0.1:0", "POSTERN_DATA_DIR=" + dir,
		"POSTERN_DNS_SERVERS=" + world.DNS.Addr.String(), "POSTERN_CA_FILE=" + filepath.Join(dir, "ca.pem"),
		"POSTERN_ALLOW_CIDRS=" + lab.Range, "POSTERN_VERIFY_ORG_RATE=off", "POSTERN_MANAGE_ORG_RATE=off",
	}, h.NoBuckets...))
	h.Must(f, err)
	running, err := server.Start(f.Context(), server.Options{
		Settings: settings, Stdout: io.Discard, Logger: slog.New(slog.DiscardHandler), Dial: world.Dial,
	})
	h.Must(f, err)
	f.Cleanup(func() { _ = running.Shutdown(context.WithoutCancel(f.Context())) })
	jar, err := cookiejar.New(nil)
	h.Must(f, err)
	return site{running, &http.Client{Jar: jar, Timeout: h.Patience, Transport: &http.Transport{}}}
}

func (s site) do(t *testing.T, method, address, body string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	h.Must(t, err)
	request.Header.Set("Sec-Fetch-Site", "same-origin")
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := s.client.Do(request)
	h.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	h.Must(t, err)
	return response.StatusCode, string(answer)
}

func (s site) call(t *testing.T, path, body string, answer any) {
	t.Helper()
	status, text := s.do(t, http.MethodPost, "http://"+s.Addr().String()+path, body)
	if status >= 300 {
		t.Fatalf("%s: %d %s", path, status, text)
	}
	h.Must(t, json.Unmarshal([]byte(text), answer))
}
