package console

import (
	"context"
	"time"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const (
	// maxKnownSessions bounds what a process remembers of sessions, which only administrators can start.
	maxKnownSessions = 10_000
	// signOutWait is how long a page waits for the database to say whether its session has ended.
	signOutWait = 2 * time.Second
)

// isLive reports whether nobody has signed out of a cookie's session. The overview matters most while
// the database is down, so a session then goes on if this process last knew it as live.
func (v *visit) isLive(cookie string) bool {
	id := auth.SessionID(cookie)
	wasLive, known := v.liveSessions.Get(id)
	switch {
	case known && !wasLive:
		return false
	case v.Outbox == nil:
		return true
	}
	ctx, cancel := context.WithTimeout(v.Context(), signOutWait)
	defer cancel()
	ended, err := v.Outbox.SignedOut(ctx, id)
	if err != nil {
		return wasLive
	}
	if ended {
		v.liveSessions.Add(id, false)
	} else {
		v.liveSessions.PeekOrAdd(id, true) // A sign-out may have come in between.
	}
	return !ended
}

// signOut ends the session, and not only this browser's copy of its cookie.
func (v *visit) signOut() error {
	v.SetCookie(sessionCookie, "", -time.Second)
	v.ForgetPages()
	for _, cookie := range v.Request.CookiesNamed(sessionCookie) {
		if _, valid := v.Guard.Session(cookie.Value, v.Request.RemoteAddr, time.Now()); !valid {
			continue
		}
		v.liveSessions.Add(auth.SessionID(cookie.Value), false)
		if v.Outbox == nil {
			continue
		}
		if err := v.Outbox.SignOut(v.Context(), auth.SessionID(cookie.Value), time.Now().Add(sessionLife)); err != nil {
			v.Admitted = false
			return wire.Problemf(proxy.Unavailable, "this browser is signed out, but the database did not record it, "+
				"so a copy of its cookie would still work on other replicas, or after a restart")
		}
	}
	return v.Redirect(root)
}
