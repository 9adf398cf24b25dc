package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const (
	sessionCookie = "postern_session"
	signInRoute   = "POST /ui/sign-in"
	sessionLife   = 12 * time.Hour
)

// checkCaller refuses a rebound name, and a form from any other origin. One with a bearer token needs no
// origin, as no page can add that header to a form.
func (v *visit) checkCaller() error {
	if err := v.Guard.CheckHost(v.Request); err != nil {
		return err
	}
	err := v.CheckOrigin()
	if errors.Is(err, pages.ErrNoOrigin) && v.Guard.IsCredential(v.Request, v.bearer()) {
		return nil
	}
	return err
}

func (v *visit) bearer() string { return auth.Bearer(v.Request.Header.Get("Authorization")) }

// admit looks for an administrator in a session, and then in the request's own credentials.
func (v *visit) admit() error {
	for _, cookie := range v.Request.CookiesNamed(sessionCookie) {
		id, valid := v.Guard.Session(cookie.Value, v.Request.RemoteAddr, time.Now())
		if valid && v.isLive(cookie.Value) && v.admitAs(id) == nil {
			v.SignedIn, v.Owner = true, cookie.Value
			return nil
		}
	}
	id, err := v.Guard.Identify(v.Request, v.bearer())
	if err != nil {
		return err
	}
	return v.admitAs(id)
}

// admitAs is the only way for a visit to get a caller, without which the outbox does nothing.
func (v *visit) admitAs(id auth.Identity) error {
	caller, err := v.Guard.Caller(v.Context(), id)
	v.Owner, v.CallerName = caller.Name(), caller.Name()
	v.call.SetCaller(caller)
	if err := cmp.Or(err, caller.May(auth.Admin)); err != nil {
		return err
	}
	v.Admitted, v.Request = true, v.Request.WithContext(auth.With(v.Context(), caller))
	return nil
}

// askForToken shows the sign-in page in place of the one that was asked for.
func (v *visit) askForToken() error {
	if len(v.Request.CookiesNamed(sessionCookie)) > 0 { // However that session ended, Back must not show its pages.
		v.ForgetPages()
	}
	var shown error
	switch code := wire.AsProblem(v.refusal).Code; {
	case code == policy.Forbidden, code == proxy.Revoked:
		shown = v.refusal
	case v.Request.Method == http.MethodPost:
		shown = wire.Problemf(wire.Unauthorized, "the session has ended, so nothing was done; sign in and send the form again")
	case v.bearer() != "":
		shown = v.refusal
	}
	return v.showSignIn(v.Request.URL.RequestURI(), shown)
}

// showSignIn has a nil refusal for a visitor who has yet to try, and so leaves no audit line.
func (v *visit) showSignIn(next string, refusal error) error {
	if refusal != nil {
		v.Fail(refusal)
		v.call.End(0, v.Problem)
	} else {
		v.Status = http.StatusUnauthorized
	}
	v.Writer.Header().Set("WWW-Authenticate", "Bearer")
	v.Admitted, v.Notice = false, ""
	return v.Show("sign-in", "Sign in", withinConsole(next))
}

func (v *visit) signIn() error {
	next := withinConsole(v.Form.Get("next"))
	if v.Guard.Directory().Open() {
		return v.Redirect(next)
	}
	if err := v.startSession(); err != nil {
		return v.showSignIn(next, err)
	}
	return v.Redirect(next)
}

// startSession signs in with the form's token. It takes that out of the form, whose other fields
// may be those of one that met the end of a session and is now sent again.
func (v *visit) startSession() error {
	id, err := v.Guard.Identify(v.Request, v.Form.Get("token"))
	v.Form.Del("token")
	if err == nil {
		err = v.admitAs(id)
	}
	if err != nil {
		return new(*wire.AsProblem(err)).In("token")
	}
	cookie := v.Guard.NewSession(id, time.Now().Add(sessionLife))
	v.SignedIn, v.Owner = true, cookie
	v.liveSessions.Add(auth.SessionID(cookie), true)
	v.SetCookie(sessionCookie, cookie, sessionLife)
	signing := v.call
	signing.Line.Route = signInRoute
	signing.End(http.StatusSeeOther, nil)
	return nil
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
	return pages.Address(page, given.Query())
}
