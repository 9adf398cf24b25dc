package pages

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/postern/postern/internal/wire"
)

const (
	// maxFormBytes has room for the longest URL, or for a chain of certificates and its key, percent-encoded.
	maxFormBytes = 64 << 10
	// maxReadBytes bounds a larger form, which is read only to be shown again.
	maxReadBytes = 512 << 10
)

// ErrNoOrigin refuses a form that does not say where it comes from.
var ErrNoOrigin = wire.Problemf(wire.CallerRefused,
	"the form has no Origin header, so nothing was done; use a current browser")

// CheckOrigin refuses a form from any other origin.
//
// SameSite is not enough, as all ports of a host are one site. Nor is
// [http.CrossOriginProtection], which passes a POST that names no origin.
func (v *Visit) CheckOrigin() error {
	r := v.Request
	origin := r.Header.Get("Origin")
	switch {
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
	case origin != "" && origin == v.site.config.Origin:
	case new(http.CrossOriginProtection).Check(r) != nil:
		return wire.Problemf(wire.CallerRefused,
			"the form comes from a page of another origin, so nothing was done; use the forms of these pages")
	case origin == "" && r.Header.Get("Sec-Fetch-Site") == "":
		return ErrNoOrigin
	}
	return nil
}

// ReadInput fills Query and Form with trimmed text whose lines end in "\n". Only a name that ends
// in "[]", as that of a group of checkboxes does, may have several values.
func (v *Visit) ReadInput() error {
	r := v.Request
	r.Body = http.MaxBytesReader(v.Writer, r.Body, maxReadBytes)
	if err := r.ParseForm(); errors.As(err, new(*http.MaxBytesError)) {
		return wire.Problemf(wire.TooLarge, "the form is larger than %d KiB; go back and shorten it", maxFormBytes>>10)
	} else if err != nil {
		return wire.Invalidf(`the address or the form is cut short, or has a stray "%%" or ";"`)
	}
	query := r.URL.Query()
	if err := errors.Join(tidy(query), tidy(r.PostForm)); err != nil {
		return err
	}
	v.Query, v.Form = query, query
	if r.Method == http.MethodPost {
		v.Form = r.PostForm
	}
	if len(r.PostForm.Encode()) > maxFormBytes {
		return wire.Problemf(wire.TooLarge, "the form is larger than %d KiB; shorten it", maxFormBytes>>10)
	}
	return nil
}

// tidy also refuses what a database would not take as text.
func tidy(values url.Values) error {
	for name, given := range values {
		if len(given) > 1 && !strings.HasSuffix(name, "[]") {
			return wire.Invalidf("%.64q: is given more than once", name)
		}
		for i, value := range given {
			if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
				return wire.Invalidf("%.64q: is not valid text", name)
			}
			given[i] = strings.ReplaceAll(strings.TrimSpace(value), "\r\n", "\n")
		}
	}
	return nil
}

// List splits a field at commas and spaces. An empty one is left out. One of nothing but commas stays
// whole, so that it is refused, and not taken for an empty list.
func (v *Visit) List(name string) (list wire.Optional[[]string]) {
	text := v.Form.Get(name)
	if text == "" {
		return list
	}
	entries := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(entries) == 0 {
		entries = []string{text}
	}
	return wire.Some(entries)
}

// Field is one labelled control of a form.
type Field struct {
	Name, Label, Hint, Value string
	// Invalid is set if the page's problem names this field.
	Invalid bool
	// InFrame is set where a browser would refuse to move the focus by itself.
	InFrame bool
	// Credential is set if the browser must not remember the value, and Masked if it must not show it either.
	Credential, Masked bool
	Options            []Option
}

// Option is one choice of a select.
type Option struct{ Value, Label string }

// Field describes a control, with the form's value. The options of a select are pairs of value and label.
func (v *Visit) Field(name, label, hint string, options ...string) Field {
	f := Field{Name: name, Label: label, Hint: hint, Value: v.Form.Get(name)}
	f.Invalid = v.Problem != nil && slices.Contains(v.Problem.Fields, name)
	f.Credential, f.Masked = slices.Contains(credentials, name), name == clientSecret
	f.InFrame = v.Request.Header.Get("Sec-Fetch-Dest") == "iframe"
	for ; len(options) >= 2; options = options[2:] {
		f.Value = strings.ToLower(f.Value)
		f.Options = append(f.Options, Option{Value: options[0], Label: options[1]})
	}
	// A choice that only the address has made is kept too.
	if f.Options != nil && f.Value != "" &&
		!slices.ContainsFunc(f.Options, func(o Option) bool { return strings.EqualFold(o.Value, f.Value) }) {
		f.Options = append(f.Options, Option{Value: f.Value, Label: f.Value})
	}
	return f
}

// localTime is how a datetime-local control writes its value.
const localTime = "2006-01-02T15:04"

// timeIn reads a datetime-local control. An empty one gives the zero time.
func (v *Visit) timeIn(name string) (time.Time, error) {
	if v.Form.Get(name) == "" {
		return time.Time{}, nil
	}
	given, err := time.Parse(localTime, v.Form.Get(name))
	if err != nil {
		return given, wire.BadField(name, "must be a date and a time in UTC, such as 2026-09-25T03:00")
	}
	return given, nil
}

// startOf reads a field such as "24h" as the time that long ago. An empty one gives the zero time.
func (v *Visit) startOf(name string) (time.Time, error) {
	if v.Form.Get(name) == "" {
		return time.Time{}, nil
	}
	age, err := time.ParseDuration(strings.ToLower(v.Form.Get(name)))
	if err != nil || age <= 0 {
		return time.Time{}, wire.BadField(name, `must be a duration such as "1h"`)
	}
	return time.Now().Add(-age).UTC(), nil
}
