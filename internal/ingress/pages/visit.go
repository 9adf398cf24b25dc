package pages

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const forgetCookie = "postern_forget"

// Visit is one request under way. A site embeds it in a type that adds who is visiting.
type Visit struct {
	Writer  http.ResponseWriter
	Request *http.Request
	// Owner stands for who is visiting, and is a secret where they have one. Nobody else is shown the answers to their forms.
	Owner string
	// Status is that of the page.
	Status int
	// Query is the address's. Form is the input to show again: a POST's body, or else the query.
	Query, Form url.Values
	// Kept is a part of the query that every [Visit.Link] carries on.
	Kept url.Values
	// Problem is set by [Visit.Fail].
	Problem *wire.Problem
	// Notice tells of a success, on this page or on the one that [Visit.Redirect] leads to within [Visit.Once].
	Notice string
	// Title and Data are set by [Visit.Show].
	Title string
	Data  any

	site *Site
	view any
	// held takes the answer in place of the browser, while a form is carried out.
	held          *answer
	forgets       bool
	endpointNames map[outbox.Ref]string
}

// Visit starts on a request. view is what the templates get: a pointer to what will embed the Visit.
func (s *Site) Visit(w http.ResponseWriter, r *http.Request, view any) *Visit {
	return &Visit{
		Writer: w, Request: r, Status: http.StatusOK, Kept: url.Values{}, site: s, view: view,
		endpointNames: map[outbox.Ref]string{},
	}
}

// Context is the request's.
func (v *Visit) Context() context.Context { return v.Request.Context() }

// Fail makes the page show a problem, and answer with its status. It does nothing for nil.
func (v *Visit) Fail(err error) {
	if err != nil {
		v.Problem = v.site.discloseProblem(wire.AsProblem(err))
		v.Status = v.Problem.Status
	}
}

// Confirm ends the call of an action as [ingress.Call.Confirm] does. If the action worked but its line cannot
// be written, it takes back the notice of the success.
func (v *Visit) Confirm(call *ingress.Call, actionErr error) error {
	err := call.Confirm(v.Status, actionErr)
	if err != nil && actionErr == nil {
		v.Notice = ""
	}
	return err
}

// Show answers with a whole page or, if the template fails, with none of it.
func (v *Visit) Show(name, title string, data any) error {
	v.Title, v.Data = title, data
	var page bytes.Buffer
	if err := v.site.templates().ExecuteTemplate(&page, name, v.view); err != nil {
		return err
	}
	a := answer{Status: v.Status, Page: page.Bytes()}
	if v.Problem != nil {
		a.RetryAfter = v.Problem.RetryAfterHeader()
	}
	v.send(a)
	return nil
}

// ShowProblem answers with a page of nothing but the problem of [Visit.Fail], or else with its JSON.
func (v *Visit) ShowProblem(title string) {
	if v.Show("problem", title, nil) != nil {
		v.Problem.Write(v.Writer)
	}
}

// Redirect leads to an address that [Visit.Link] has made. It returns nil, for a handler to end with.
func (v *Visit) Redirect(to string) error {
	v.Status = http.StatusSeeOther
	v.send(answer{Location: to, Notice: v.Notice})
	return nil
}

func (v *Visit) send(a answer) {
	switch {
	case v.held != nil:
		*v.held = a
	case a.Page == nil:
		http.Redirect(v.Writer, v.Request, a.Location, http.StatusSeeOther)
	default:
		if a.RetryAfter != "" {
			v.Writer.Header().Set("Retry-After", a.RetryAfter)
		}
		v.Writer.Header().Set("Content-Type", "text/html; charset=utf-8")
		// In spite of no-store, Chromium keeps a page for its Back button if its status is 200, and no other.
		if a.Status == http.StatusOK && strings.Contains(v.Request.Header.Get("Accept"), "text/html") {
			a.Status = http.StatusNonAuthoritativeInfo
		}
		v.Writer.WriteHeader(a.Status)
		_, _ = v.Writer.Write(a.Page) // Fails only if the browser has left.
	}
}

// SetCookie sets one that no script and no other site gets. A life below zero removes it.
func (v *Visit) SetCookie(name, value string, life time.Duration) {
	config := &v.site.config
	cookie := &http.Cookie{ //nolint:gosec // Secure wherever the browser uses TLS.
		Name: name, Value: value, Path: cmp.Or(config.Base, "/"), MaxAge: int(life / time.Second),
		HttpOnly: true, SameSite: config.SameSite,
		// Only an origin tells of TLS, which something in front of Postern may add.
		Secure: strings.HasPrefix(cmp.Or(config.Origin, v.Request.Header.Get("Origin")), "https://"),
	}
	if len(config.FrameAncestors) > 0 {
		cookie.SameSite, cookie.Secure, cookie.Partitioned = http.SameSiteNoneMode, true, true
	}
	http.SetCookie(v.Writer, cookie)
}

// ForgetPages makes the browser drop what it keeps for its Back button: pages of others that have this site in a frame.
//
// The page that is being left enters that cache only once the next has come. So the header is on an
// image of the next page: the one rendered now or, by a cookie, the one after a redirect.
func (v *Visit) ForgetPages() {
	v.forgets = true
	v.SetCookie(forgetCookie, "pages", time.Minute)
}

// Forgets reports whether the page needs that image.
func (v *Visit) Forgets() bool { return v.forgets || len(v.Request.CookiesNamed(forgetCookie)) > 0 }

func (s *Site) forget(w http.ResponseWriter, r *http.Request) {
	s.Visit(w, r, nil).SetCookie(forgetCookie, "", -time.Second)
	w.Header().Set("Clear-Site-Data", `"cache"`)
	w.WriteHeader(http.StatusNoContent)
}

// Link returns the address of a page below the base, with pairs of names and values as its query.
func (v *Visit) Link(page string, pairs ...string) string {
	return Address(cmp.Or(v.site.config.Base+page, "/"), v.Kept, pairs...)
}

// Here returns the address of this page, with some of its query changed.
func (v *Visit) Here(pairs ...string) string {
	query := v.Request.URL.Query()
	query.Del(answerParameter)
	maps.Copy(query, v.Kept) // A bookmark may lack it.
	return Address(v.Request.URL.Path, query, pairs...)
}

// Refreshes reports whether the page loads itself again. Such a page must have nothing to type into.
func (v *Visit) Refreshes() bool { return v.Writer.Header().Get("Refresh") != "" }

// Address joins a path and a query, in which pairs replace names. Empty values are left out.
func Address(path string, query url.Values, pairs ...string) string {
	changed := url.Values{}
	for name := range query {
		changed.Set(name, query.Get(name))
	}
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		changed.Set(pairs[0], pairs[1])
	}
	for name := range changed {
		if changed.Get(name) == "" {
			changed.Del(name)
		}
	}
	return (&url.URL{Path: path, RawQuery: changed.Encode()}).String()
}
