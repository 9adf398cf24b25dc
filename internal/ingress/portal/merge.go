package portal

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/postern/postern/internal/wire"
)

const (
	// wasField has a digest of each value that a form started with, so that saving it undoes nobody else's change.
	wasField = "was"
	// shownURLField has a digest of the endpoint's URL as a form for credentials showed it.
	shownURLField = "shown_url"
)

var errMoved = wire.Problemf(wire.WrongState, "somebody else has changed the endpoint's URL since you opened the form, "+
	"so nothing was saved; check the new URL above, and save again only if it should get your credentials")

// URLDigest is the value of shownURLField.
func (page *endpointPage) URLDigest() string { return digest(page.URL) }

// reconcile fits a form to what others have done to the endpoint since it was shown, or returns the problem.
func (v *visit) reconcile(f form, page *endpointPage) error {
	if v.Form.Has(shownURLField) && v.Form.Get(shownURLField) != page.URLDigest() {
		return errMoved
	}
	if f.values == nil || !v.Form.Has(wasField) {
		return nil
	}
	return v.merge(f.values(page))
}

// digest is the same for values that differ only in what a browser or the form's reader does to them.
func digest(values ...string) string {
	var tidy []string
	for _, value := range values {
		value = strings.ReplaceAll(strings.TrimSpace(value), "\r\n", "\n")
		if value != "" {
			tidy = append(tidy, value)
		}
	}
	slices.Sort(tidy)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", tidy))
	return fmt.Sprintf("%x", sum[:8])
}

func digests(values url.Values) string {
	all := url.Values{}
	for name := range values {
		all.Set(name, digest(values[name]...))
	}
	return all.Encode()
}

// merge gives each field that the visitor left alone its present value. It returns the problem of those
// that they and somebody else have both changed, which a second sending of the form then overrides.
func (v *visit) merge(present url.Values) error {
	was, _ := url.ParseQuery(v.Form.Get(wasField)) // What is missing from it counts as changed.
	var conflicts []string
	for _, name := range slices.Sorted(maps.Keys(present)) {
		// A client secret is meant for the token server that the visitor saw.
		isMeant := name == "oauth2.token_url" && v.Form.Get("oauth2.client_secret") != ""
		switch mine, theirs := digest(v.Form[name]...), digest(present[name]...); {
		case mine == was.Get(name) && !isMeant:
			v.Form[name] = present[name]
		case theirs != was.Get(name) && theirs != mine:
			conflicts = append(conflicts, name)
		}
	}
	v.Form.Set(wasField, digests(present))
	if len(conflicts) > 0 {
		return conflictIn(conflicts...)
	}
	return nil
}

func conflictIn(fields ...string) error {
	return wire.Problemf(wire.WrongState, "somebody else has changed this since you opened the form, so nothing "+
		"was saved; save again to replace their change").In(fields...)
}
