package console

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/postern/postern/internal/wire"
)

const (
	sessionCookie = "postern_session"
	sessionLife   = 12 * time.Hour
)

var errWrongToken = wire.Problemf(wire.Unauthorized, "is not the value of POSTERN_TOKEN").In("token")

// checkCaller refuses a rebound name, and a form from any other origin.
//
// SameSite is not enough, as all ports of a host are one site. Nor is
// [http.CrossOriginProtection], which passes a POST that names no origin.
func (v *visit) checkCaller() *wire.Problem {
	if problem := v.Guard.CheckHost(v.r); problem != nil {
		return problem
	}
	if v.r.Method == http.MethodGet || v.r.Method == http.MethodHead {
		return nil
	}
	if new(http.CrossOriginProtection).Check(v.r) != nil {
		return wire.Problemf(wire.CallerRefused, "the form comes from a page of another origin, so nothing was done; "+
			"use the console's own forms")
	}
	if v.r.Header.Get("Origin") == "" && v.r.Header.Get("Sec-Fetch-Site") == "" && !v.Guard.HasBearer(v.r) {
		return wire.Problemf(wire.CallerRefused, "the form has no Origin header, so nothing was done; "+
			"use a current browser, or the API")
	}
	return nil
}

func (v *visit) admitted() bool {
	return !v.Guard.HasToken() || v.Guard.HasBearer(v.r) || v.hasSession()
}

func (v *visit) hasSession() bool {
	for _, cookie := range v.r.CookiesNamed(sessionCookie) {
		if v.Guard.IsSession(cookie.Value) {
			return true
		}
	}
	return false
}

// setCookie answers a POST. Postern serves plain HTTP, so only the form's
// origin tells whether something in front of it adds TLS.
func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{ //nolint:gosec // Secure wherever the browser uses TLS.
		Name: name, Value: value, Path: root, MaxAge: int(life / time.Second),
		HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: strings.HasPrefix(v.r.Header.Get("Origin"), "https://"),
	})
}

// askForToken shows the sign-in page in place of the one that was asked for.
func (v *visit) askForToken() error {
	switch {
	case v.r.Method == http.MethodPost:
		v.fail(wire.Problemf(wire.Unauthorized,
			"the session has ended, so nothing was done; sign in and send the form again"))
	case v.r.Header.Get("Authorization") != "":
		v.fail(errWrongToken)
	}
	return v.showSignIn(v.r.URL.RequestURI())
}

func (v *visit) showSignIn(next string) error {
	if v.Problem != nil {
		v.call.End(0, v.Problem)
	}
	v.w.Header().Set("WWW-Authenticate", "Bearer")
	v.status, v.Admitted, v.Notice = http.StatusUnauthorized, false, ""
	return show(v, "sign-in", "Sign in", withinConsole(next))
}

func (v *visit) signIn() error {
	next := withinConsole(v.Form.Get("next"))
	if v.Guard.HasToken() {
		if !v.Guard.IsToken(v.Form.Get("token")) {
			v.fail(errWrongToken)
			return v.showSignIn(next)
		}
		v.setCookie(sessionCookie, v.Guard.NewSession(time.Now().Add(sessionLife)), sessionLife)
		v.call.End(http.StatusSeeOther, nil)
	}
	return v.redirect(next)
}

func (v *visit) signOut() error {
	v.setCookie(sessionCookie, "", -time.Second)
	return v.redirect(root)
}

// withinConsole keeps only the path and query of next, and only below /ui.
func withinConsole(next string) string {
	given, err := url.Parse(next)
	if err != nil {
		return root
	}
	page := path.Clean(given.Path)
	if page != root && !strings.HasPrefix(page, root+"/") {
		return root
	}
	return address(page, given.Query(), nil)
}
