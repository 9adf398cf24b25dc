package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// maxFormBytes has room for the longest URL, percent-encoded.
const maxFormBytes = 64 << 10

// visit is one request under way. Templates use what is exported.
type visit struct {
	*console
	w      http.ResponseWriter
	r      *http.Request
	query  url.Values
	call   ingress.Call
	status int
	// refusal says why the visit is not admitted.
	refusal error

	// Admitted is set for whoever may see the pages, and SignedIn if that is by a cookie.
	Admitted, SignedIn bool
	// Org is the organization that the pages are narrowed to, if any.
	Org string
	// Form is the input to show again: a POST's body, or else the query.
	Form    url.Values
	Problem *wire.Problem
	Notice  string
}

func (c *console) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	v := &visit{console: c, w: w, r: r, status: http.StatusOK, call: ingress.BeginCall(r.Pattern, r, c.Record)}
	v.call.Noteworthy = true // Only actions, sign-ins and refusals end their call.
	return v
}

func (v *visit) readInput() error {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if err := v.r.ParseForm(); errors.As(err, new(*http.MaxBytesError)) {
		return wire.Problemf(wire.TooLarge, "the form is larger than %d KiB; go back and shorten it", maxFormBytes>>10)
	} else if err != nil {
		return wire.Invalidf(`the address or the form is cut short, or has a stray "%%" or ";"`)
	}
	query := v.r.URL.Query()
	if err := errors.Join(tidy(query), tidy(v.r.PostForm)); err != nil {
		return err
	}
	v.query, v.Form, v.Org = query, query, query.Get("org")
	if v.r.Method == http.MethodPost {
		v.Form = v.r.PostForm
	} else {
		v.Notice = noticeOf(query)
	}
	return nil
}

// tidy trims each value, and refuses what a database would not take as text.
func tidy(values url.Values) error {
	for name, given := range values {
		given[0] = strings.TrimSpace(given[0])
		switch {
		case len(given) > 1:
			return wire.Invalidf("%.64q: is given more than once", name)
		case !utf8.ValidString(given[0]) || strings.ContainsRune(given[0], 0):
			return wire.Invalidf("%.64q: is not valid text", name)
		}
	}
	return nil
}

func (v *visit) context() context.Context { return v.r.Context() }

func (v *visit) ref() outbox.Ref { return outbox.Ref{ID: v.r.PathValue("id"), Org: v.Org} }

func (v *visit) listing() outbox.Query {
	return outbox.Query{Org: v.Org, Account: v.query.Get("account"), Cursor: v.query.Get("cursor")}
}

// Link returns the address of a page below /ui, with pairs of names and values
// as its query. It keeps the organization.
func (v *visit) Link(page string, pairs ...string) string {
	return address(root+page, url.Values{"org": {v.Org}}, pairs)
}

// Here returns the address of this page, with some of its query changed.
func (v *visit) Here(pairs ...string) string {
	query := v.r.URL.Query()
	query.Del("done")
	return address(v.r.URL.Path, query, pairs)
}

func address(path string, query url.Values, pairs []string) string {
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		query.Set(pairs[0], pairs[1])
	}
	for name := range query {
		if query.Get(name) == "" {
			query.Del(name)
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// Section is the path of the tab that this page is under.
func (v *visit) Section() string {
	for _, section := range []string{"/deliveries", "/endpoints", "/refusals"} {
		if strings.HasPrefix(v.r.URL.Path, root+section) {
			return section
		}
	}
	return ""
}

func (v *visit) redirect(to string) error {
	v.status = http.StatusSeeOther
	http.Redirect(v.w, v.r, to, v.status) //nolint:gosec // Each caller stays below /ui, by Link or withinConsole.
	return nil
}

// fail makes the page show a problem, and answer with its status. It does nothing for nil.
func (v *visit) fail(err error) {
	if err != nil {
		v.Problem = wire.AsProblem(err)
		v.status = v.Problem.Status
	}
}
