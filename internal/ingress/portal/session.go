package portal

import (
	"cmp"
	"net/http"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

var errReadOnly = wire.Problemf(wire.CallerRefused, "This session can look at everything, but change nothing.")

func (p *portal) addSessionRoutes() {
	p.open(http.MethodGet, "/enter", (*visit).enter)
	p.open(http.MethodPost, "/sign-out", withSession((*visit).signOut))
}

// admit is the only way for a visit to get a caller, without which the outbox does nothing. A session
// lasts only while whoever made its link could make it again, with the same credential.
func (v *visit) admit(s outbox.PortalSession) {
	v.Session = s
	maker := v.Pipeline.Rulebook().Callers.LinkMaker(s.Caller, s.Credential, v.Request.RemoteAddr)
	customer, err := maker.ForCustomer(s.Tenant, s.ReadOnly)
	v.Admitted = s.Live && err == nil && !v.CallerRevoked(v.Context(), s.Caller)
	if v.Admitted {
		v.Kept.Set(tagParameter, tagOf(&s))
		v.call.SetCaller(customer)
		v.Request = v.Request.WithContext(auth.With(v.Context(), customer))
		v.call.SetOwner(s.Org, s.Account)
	}
}

// withSession serves a visit that is admitted, within its limits, and from the portal's own page.
func withSession(serve handler) handler {
	return func(v *visit) error {
		token, returnURL := v.cookieFor(v.Request.URL.Query().Get(tagParameter))
		s, err := v.Outbox.PortalSession(v.Context(), token)
		s.ReturnURL = cmp.Or(s.ReturnURL, returnURL)
		v.admit(s)
		if !v.Admitted {
			if token == "" {
				return v.turnAway(err, "no-session", "This tab is not signed in")
			}
			if s.ID != "" || err != nil {
				v.keepInput()
			}
			v.ForgetPages() // However it ended, Back must not show its pages.
			return v.turnAway(err, "ended", "Your session has ended")
		}
		v.Owner = token
		if err := v.bounds.admit(v.Request, &v.Session); err != nil {
			v.keepInput()
			return err
		}
		if err := v.CheckOrigin(); err != nil {
			v.call.End(0, err)
			return err
		}
		if err := v.ReadInput(); err != nil {
			return err
		}
		return serve(v)
	}
}

// keepInput reads a form that will not be carried out, so that its page can offer it again.
func (v *visit) keepInput() {
	if v.CheckOrigin() == nil {
		_ = v.ReadInput() // The page has a problem to tell already.
	}
}

// turnAway says why there is no session, unless err kept the portal from finding out.
func (v *visit) turnAway(err error, name, title string) error {
	v.bounds.delayStranger()
	if err != nil {
		return err
	}
	v.Status = http.StatusUnauthorized
	return v.Show(name, title, nil)
}

func (v *visit) enter() error {
	// A page at this address would otherwise name it when it fetches its styles.
	v.Writer.Header().Set("Referrer-Policy", "no-referrer")
	if v.Request.Method == http.MethodHead { // A program that checks links must not spend one.
		v.bounds.delayStranger()
		return nil
	}
	// Nor must a browser that fetches ahead. It drops an error, and asks again if the link is followed.
	if header := v.Request.Header; header.Get("Sec-Purpose")+header.Get("Purpose")+header.Get("X-Moz") != "" {
		v.bounds.delayStranger()
		v.Writer.WriteHeader(http.StatusServiceUnavailable)
		return nil
	}
	s, token, err := v.Outbox.OpenPortalLink(v.Context(), v.Request.URL.Query().Get("token"))
	if err == nil {
		v.admit(s)
	}
	if v.Admitted {
		v.setSessionCookie(&s, token)
		v.call.SetObject(s.ID, s.Org, s.Account)
		v.call.End(http.StatusSeeOther, nil)
		return v.Redirect(v.Link("/"))
	}
	// When a page with the portal in a frame is reloaded, it opens the used link again. That browser has the session.
	token, _ = v.cookieFor(tagOf(&s))
	if own, _ := v.Outbox.PortalSession(v.Context(), token); own.Live && s.ID != "" {
		v.bounds.delayStranger()
		return v.Redirect(v.Link("/", tagParameter, tagOf(&own)))
	}
	return v.turnAway(err, "ended", "This link has been used, or has expired")
}

func (v *visit) signOut() error {
	err := v.Outbox.EndPortalSession(v.Context(), v.Session)
	v.call.SetObject(v.Session.ID, v.Session.Org, v.Session.Account)
	if err := v.call.Confirm(http.StatusSeeOther, err); err != nil {
		return err
	}
	v.ForgetPages()
	return v.Redirect(v.Link("/"))
}
