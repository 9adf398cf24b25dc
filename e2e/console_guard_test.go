package e2e_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func TestConsoleWithoutTokenAnswersOnlyItsOwnHost(t *testing.T) {
	t.Parallel()
	v := consoleVisit(t, h.NewWorld(t).Serve().URL)
	for path, status := range map[string]int{
		"/ui": 200, "/ui/": 200, "/ui/deliveries": 200, "/ui/endpoints/new": 200, "/ui/nowhere": 404,
	} {
		v.header.Del("Host")
		header := v.get(path).want(status, "Overview").header
		policy := header.Get("Content-Security-Policy")
		for _, directive := range []string{"default-src 'none'", "frame-ancestors 'none'", "form-action 'self'"} {
			if !strings.Contains(policy, directive) || strings.Contains(policy, "unsafe") ||
				header.Get("Cache-Control") != "no-store" {
				t.Errorf("%s: got %v, want %s and no-store", path, header, directive)
			}
		}
		v.header.Set("Host", "rebound.postern-lab")
		v.get(path).want(http.StatusForbidden, "caller_refused").lacks("Overview")
	}
}

func TestConsoleSignIn(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	s := w.Serve("POSTERN_TOKEN=" + consoleToken)
	v := consoleVisit(t, s.URL)
	for _, path := range []string{"/ui", "/ui/deliveries/x", "/ui/endpoints", "/ui/refusals", "/ui/nowhere"} {
		v.get(path).want(http.StatusUnauthorized, "Sign in").lacks("Overview")
	}
	v.post("/ui/endpoints/new").want(http.StatusUnauthorized, "nothing was done")
	v.post("/ui/refusals", "url", "https://10.0.0.1").want(http.StatusUnauthorized).lacks("ip_literal")
	v.get("/ui/pages.css").want(http.StatusOK)

	wrong := v.post("/ui/sign-in", "token", "a-wrong-guess").
		want(http.StatusUnauthorized, "must be the value of POSTERN_TOKEN")
	wrong.lacks("a-wrong-guess")
	consoleAudited(s, audit.Record{Route: "POST /ui/sign-in", Code: wire.Unauthorized})
	v.get("/ui").want(http.StatusUnauthorized)

	next := v.get("/ui/deliveries?status=failed").find(`name="next" value="([^"]*)"`)
	signedIn := v.post("/ui/sign-in", "token", " "+consoleToken+"\r\n", "next", next)
	v.follow(signedIn).want(http.StatusOK, `value="failed" selected`, "Sign out")
	cookie, err := http.ParseSetCookie(signedIn.header.Get("Set-Cookie"))
	h.Must(t, err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.MaxAge <= 0 ||
		strings.Contains(cookie.Value, consoleToken) {
		t.Errorf("got the cookie %v", cookie)
	}

	s.Header.Set("Cookie", cookie.Name+"="+cookie.Value)
	s.Get("/v1/endpoints").WantProblem(http.StatusUnauthorized, wire.Unauthorized)
	s.Header.Set("Authorization", "Bearer "+cookie.Value)
	s.Get("/v1/endpoints").WantProblem(http.StatusUnauthorized, wire.Unauthorized)

	for token, status := range map[string]int{consoleToken: http.StatusOK, "another-token": http.StatusUnauthorized} {
		replica := *v
		replica.url = w.Serve("POSTERN_TOKEN="+token, "POSTERN_DATABASE_URL=off").URL
		if page := replica.get("/ui").want(status); status != http.StatusOK {
			page.want(status, `src="/ui/forget"`) // So that Back shows nothing of the session.
		}
	}

	v.follow(v.post("/ui/sign-out")).want(http.StatusUnauthorized)
	v.header = http.Header{"Authorization": {"bearer " + consoleToken}}
	v.post("/ui/refusals", "url", "https://10.0.0.1").want(http.StatusOK, "ip_literal")
	v.header.Set("Authorization", "Bearer "+cookie.Value)
	v.get("/ui").want(http.StatusUnauthorized)
	if log := s.Stdout() + s.Stderr(); strings.Contains(log, consoleToken) || strings.Contains(log, "a-wrong-guess") {
		t.Errorf("a token is in the log:\n%s", log)
	}
}

func TestConsoleSignInLeadsNowhereElse(t *testing.T) {
	t.Parallel()
	v := consoleVisit(t, h.NewWorld(t).Serve("POSTERN_TOKEN="+consoleToken).URL)
	for _, next := range []string{
		"", "https://other.postern-lab/ui", "//other.postern-lab/ui", `/\other.postern-lab`,
		`/ui/../\other.postern-lab`,
		"/ui/..//other.postern-lab", "/ui/%2e%2e/v1/endpoints", "/uix", "javascript:void(0)", "/ui\r\nX: y",
	} {
		if got := v.post("/ui/sign-in", "token", consoleToken, "next", next).want(http.StatusSeeOther).
			header.Get("Location"); got != "/ui" {
			t.Errorf("%q leads to %q", next, got)
		}
	}
	v.header = http.Header{"Origin": {"https://postern.postern-lab"}, "Sec-Fetch-Site": {"same-origin"}}
	if cookie := v.post("/ui/sign-in", "token", consoleToken).
		header.Get("Set-Cookie"); !strings.Contains(cookie, "; Secure") {
		t.Errorf("behind TLS, got the cookie %q", cookie)
	}
}

func TestConsoleRefusesFormsFromElsewhere(t *testing.T) {
	t.Parallel()
	for _, token := range []string{"", consoleToken} {
		w := h.NewWorld(t)
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := w.Serve("POSTERN_TOKEN=" + token)
		s.Header.Set("Authorization", "Bearer "+token)
		endpoint := "/ui/endpoints/" + s.CreateEndpoint(shop.URL("/")).ID
		v := consoleVisit(t, s.URL)
		v.post("/ui/sign-in", "token", token).want(http.StatusSeeOther)

		for _, v.header = range []http.Header{
			{}, {"Origin": {"null"}}, {"Origin": {"http://127.0.0.1:1"}}, {"Authorization": {"Bearer "}},
			{"Sec-Fetch-Site": {"same-site"}}, {"Sec-Fetch-Site": {"cross-site"}, "Origin": {s.URL}},
		} {
			for _, path := range []string{
				"/ui/sign-in", "/ui/sign-out", "/ui/refusals", "/ui/endpoints/new", "/ui/deliveries/x/redeliver",
				endpoint + "/verify", endpoint + "/test", endpoint + "/enable", endpoint + "/disable",
				endpoint + "/rotate-secret", endpoint + "/recover",
			} {
				v.post(path, "token", token).want(http.StatusForbidden, "caller_refused")
			}
		}
		consoleAudited(s, audit.Record{Route: "POST /ui/endpoints/{id}/disable", Code: wire.CallerRefused})

		// A link from elsewhere opens a page, and does nothing.
		for _, action := range []string{"/disable", "/test", "/verify", "/rotate-secret"} {
			v.get(endpoint + action).want(http.StatusOK).lacks("whsec_")
		}
		v.get(endpoint).want(http.StatusOK, "badge active")
		if got := shop.Counts().Requests; got != 0 {
			t.Errorf("the receiver got %d requests", got)
		}
		v.header = http.Header{"Sec-Fetch-Site": {"same-origin"}}
		v.follow(v.post(endpoint+"/disable")).want(http.StatusOK, "badge disabled")
	}
}

func TestConsoleNamesBadInput(t *testing.T) {
	t.Parallel()
	v := consoleVisit(t, h.NewWorld(t).Serve().URL)
	v.post("/ui/endpoints/new", "name", strings.Repeat("x", 64<<10)).want(http.StatusRequestEntityTooLarge, "64 KiB")
	v.post("/ui/refusals", "url", " ").want(http.StatusBadRequest, "url: is missing")
	for query, text := range map[string]string{
		"event_id=%00": "not valid text", "org=%ff": "not valid text",
		"org=a&org=b": "more than once", "org=%": "stray", "status=lost": "status: must be",
		"within=soon": "within: must be", "cursor=x": "cursor: must be",
	} {
		v.get("/ui/deliveries?"+query).want(http.StatusBadRequest, text)
	}
}

func TestConsoleSignOutEndsEveryCopyOfTheCookie(t *testing.T) {
	t.Parallel()
	try := func(t *testing.T, one, other *h.Server) {
		t.Helper()
		v, colleague, copied := consoleVisit(t, one.URL), consoleVisit(t, other.URL), consoleVisit(t, other.URL)
		cookie, _, _ := strings.Cut(v.post("/ui/sign-in", "token", consoleToken).header.Get("Set-Cookie"), ";")
		colleague.post("/ui/sign-in", "token", consoleToken).want(http.StatusSeeOther)
		copied.header.Set("Cookie", cookie)
		copied.get("/ui").want(http.StatusOK)
		v.post("/ui/sign-out").want(http.StatusSeeOther)
		copied.get("/ui").want(http.StatusUnauthorized)
		colleague.get("/ui").want(http.StatusOK)
	}
	onEachDeployment(t, func(t *testing.T, _ *h.World, start func(env ...string) *replicas) {
		r := start("POSTERN_TOKEN=" + consoleToken)
		try(t, r.at(0), r.at(1))
	})
	s := h.NewWorld(t).Serve("POSTERN_TOKEN="+consoleToken, "POSTERN_DATABASE_URL=off")
	try(t, s, s)
}
