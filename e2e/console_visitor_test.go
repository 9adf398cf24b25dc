package e2e_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/audit"
	h "github.com/postern/postern/internal/testenv"
)

const (
	consoleToken = "console-test-token-0123456789"
	// consoleMarkup would leave an attribute and an element, were it not text.
	consoleMarkup = `"><u>planted</u>`
)

// consoleVisitor keeps cookies and names its origin as a browser does, but follows no redirect.
type consoleVisitor struct {
	t      *testing.T
	url    string
	header http.Header
	jar    http.CookieJar
}

func consoleVisit(t *testing.T, base string) *consoleVisitor {
	jar, err := cookiejar.New(nil)
	h.Must(t, err)
	return &consoleVisitor{t: t, url: base, header: http.Header{"Origin": {base}}, jar: jar}
}

type consolePage struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (v *consoleVisitor) do(method, path, form string) consolePage {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.url+path, strings.NewReader(form))
	h.Must(v.t, err)
	request.Header, request.Host, request.Close = v.header.Clone(), v.header.Get("Host"), true
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	client := http.Client{Jar: v.jar, Timeout: h.Patience, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
	response, err := client.Do(request)
	h.Must(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	h.Must(v.t, err)
	return consolePage{t: v.t, status: response.StatusCode, header: response.Header, body: string(body)}
}

func (v *consoleVisitor) get(path string) consolePage {
	v.t.Helper()
	return v.do(http.MethodGet, path, "")
}

// post takes pairs of names and values.
func (v *consoleVisitor) post(path string, pairs ...string) consolePage {
	v.t.Helper()
	form := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		form.Set(pair[0], pair[1])
	}
	return v.do(http.MethodPost, path, form.Encode())
}

// follow requires a redirect, and gets its target.
func (v *consoleVisitor) follow(p consolePage) consolePage {
	v.t.Helper()
	return v.get(p.want(http.StatusSeeOther).header.Get("Location"))
}

// want requires the status and each of texts, and that no planted markup is live.
func (p consolePage) want(status int, texts ...string) consolePage {
	p.t.Helper()
	if p.status != status || strings.Contains(p.body, "<u>") {
		p.t.Fatalf("got status %d, want %d and no <u>:\n%s", p.status, status, p.body)
	}
	for _, text := range texts {
		if !p.has(text) {
			p.t.Fatalf("the page lacks %q:\n%s", text, p.body)
		}
	}
	return p
}

func (p consolePage) has(text string) bool {
	return strings.Contains(html.UnescapeString(p.body), text)
}

func (p consolePage) lacks(text string) {
	p.t.Helper()
	if p.has(text) {
		p.t.Fatalf("the page has %q:\n%s", text, p.body)
	}
}

// find returns the first group of a pattern that must match.
func (p consolePage) find(pattern string) string {
	p.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(p.body)
	if match == nil {
		p.t.Fatalf("the page does not match %s:\n%s", pattern, p.body)
	}
	return html.UnescapeString(match[1])
}

// consoleAudited waits for the audit line of a call with the route, code, org and object of want.
func consoleAudited(s *h.Server, want audit.Record) {
	s.T.Helper()
	h.Eventually(s.T, "the audit log has "+want.Route+" "+string(want.Code), func() bool {
		return slices.ContainsFunc(s.Audit(), func(r audit.Record) bool {
			return r.Kind == audit.KindCall && r.Route == want.Route && r.Code == want.Code && r.Org == want.Org &&
				r.Object == want.Object
		})
	})
}
