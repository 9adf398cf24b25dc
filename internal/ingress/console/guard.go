package console

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

const (
	sessionCookie = "postern_session"
	sessionLife   = 12 * time.Hour
)

// checkCaller refuses a rebound name, and a form from any other origin.
//
// SameSite is not enough, as all ports of a host are one site. Nor is
// [http.CrossOriginProtection], which passes a POST that names no origin.
func (v *visit) checkCaller() *wire.Problem {
	if err := v.Guard.CheckHost(v.r); err != nil {
		return wire.AsProblem(err)
	}
	if v.r.Method == http.MethodGet || v.r.Method == http.MethodHead {
		return nil
	}
	if new(http.CrossOriginProtection).Check(v.r) != nil {
		return wire.Problemf(wire.CallerRefused, "the form comes from a page of another origin, so nothing was done; "+
			"use the console's own forms")
	}
	if v.r.Header.Get("Origin") == "" && v.r.Header.Get("Sec-Fetch-Site") == "" &&
		!v.Guard.IsCredential(v.r, v.bearer()) {
		return wire.Problemf(wire.CallerRefused, "the form has no Origin header, so nothing was done; "+
			"use a current browser, or the API")
	}
	return nil
}

func (v *visit) bearer() string { return auth.Bearer(v.r.Header.Get("Authorization")) }

// admit looks for an administrator in a session, and then in the request's own credentials.
func (v *visit) admit() error {
	for _, cookie := range v.r.CookiesNamed(sessionCookie) {
		if id, valid := v.Guard.Session(cookie.Value, time.Now()); valid && v.admitAs(id) == nil {
			v.SignedIn = true
			return nil
		}
	}
	id, err := v.Guard.Identify(v.r, v.bearer())
	if err != nil {
		return err
	}
	return v.admitAs(id)
}

// admitAs is the only way for a visit to get a caller, without which the outbox does nothing.
func (v *visit) admitAs(id auth.Identity) error {
	caller, err := v.Guard.Caller(id)
	if err != nil {
		return err
	}
	v.call.Line.CallerName = caller.Name()
	if err := caller.May(auth.Admin); err != nil {
		return err
	}
	v.Admitted, v.r = true, v.r.WithContext(auth.With(v.context(), caller))
	return nil
}

// setCookie answers a POST. Only the form's origin tells whether the browser uses TLS, which
// something in front of Postern may add.
func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{ //nolint:gosec // Secure wherever the browser uses TLS.
		Name: name, Value: value, Path: root, MaxAge: int(life / time.Second),
		HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: strings.HasPrefix(v.r.Header.Get("Origin"), "https://"),
	})
}

// askForToken shows the sign-in page in place of the one that was asked for.
func (v *visit) askForToken() error {
	switch refusal := wire.AsProblem(v.refusal); {
	case refusal.Code == policy.Forbidden:
		v.fail(refusal)
	case v.r.Method == http.MethodPost:
		v.fail(wire.Problemf(wire.Unauthorized,
			"the session has ended, so nothing was done; sign in and send the form again"))
	case v.bearer() != "":
		v.fail(refusal)
	}
	return v.showSignIn(v.r.URL.RequestURI())
}

func (v *visit) showSignIn(next string) error {
	if v.Problem != nil {
		v.call.End(0, v.Problem)
	} else {
		v.status = http.StatusUnauthorized
	}
	v.w.Header().Set("WWW-Authenticate", "Bearer")
	v.Admitted, v.Notice = false, ""
	return show(v, "sign-in", "Sign in", withinConsole(next))
}

func (v *visit) signIn() error {
	next := withinConsole(v.Form.Get("next"))
	if v.Guard.Directory().Open() {
		return v.redirect(next)
	}
	id, err := v.Guard.Identify(v.r, v.Form.Get("token"))
	if err == nil {
		err = v.admitAs(id)
	}
	if err != nil {
		v.fail(new(*wire.AsProblem(err)).In("token"))
		return v.showSignIn(next)
	}
	v.setCookie(sessionCookie, v.Guard.NewSession(id, time.Now().Add(sessionLife)), sessionLife)
	v.call.End(http.StatusSeeOther, nil)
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
