package console

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"time"
)

const (
	spentCookie   = "postern_spent"
	maxSpentForms = 1024
	// actionTime is above the longest attempt with its wait for a slot.
	actionTime = 3 * time.Minute
)

// action adds a form that changes something. A form that has been sent before
// leads to its section's list, or to the page of its id.
//
// A secret or a failure is shown in the answer to the POST itself: a redirect
// might reach another replica, which would not know it. So each form carries a
// mark that works once.
func (c *console) action(pattern string, serve handler) {
	c.stored(pattern, func(v *visit) error {
		if v.isRepeat() {
			return v.redirect(v.subject("done", "repeat"))
		}
		// A double click drops the first request, and the second is a repeat.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(v.context()), actionTime)
		defer cancel()
		v.r = v.r.WithContext(ctx)
		return serve(v)
	})
}

// isRepeat spends the form's mark. The cookie tells other replicas of the latest.
func (v *visit) isRepeat() bool {
	if v.Form.Get("once") == "" {
		return false
	}
	digest := sha256.Sum256([]byte(v.Form.Get("once")))
	mark := base64.RawURLEncoding.EncodeToString(digest[:16])
	seen, _ := v.spent.ContainsOrAdd(mark, struct{}{})
	latest, err := v.r.Cookie(spentCookie)
	v.setCookie(spentCookie, mark, sessionLife)
	return seen || err == nil && latest.Value == mark
}

// subject is the address of the page that an action is about.
func (v *visit) subject(pairs ...string) string {
	if id := v.r.PathValue("id"); id != "" {
		return withinConsole(v.Link(v.Section()+"/"+id, pairs...))
	}
	return v.Link(v.Section(), pairs...)
}

// backToSubject answers a GET of an address that only takes a form.
func (v *visit) backToSubject() error { return v.redirect(v.subject()) }

// noticeOf has fixed texts, so that a link cannot put words on a page.
func noticeOf(query url.Values) string {
	switch query.Get("done") {
	case "repeat":
		return "That form had been sent already, so it was not carried out again. A secret is shown only once: if you missed it, rotate it."
	case "verify":
		return "The receiver answered the challenge."
	case "enable":
		return "The endpoint is enabled, and its failure count is reset."
	case "disable":
		return "The endpoint is disabled, and its waiting deliveries are cancelled."
	case "recover":
		if queued, err := strconv.ParseUint(query.Get("queued"), 10, 31); err == nil {
			return fmt.Sprintf("Missed events queued: %s.", number(int(queued)))
		}
	}
	return ""
}
