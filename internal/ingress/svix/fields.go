package svix

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/wire"
)

// valueOf gives the zero value for a field that is null or left out.
func valueOf[T any](field *T) T { return *cmp.Or(field, new(T)) }

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func orEmpty(metadata wire.Metadata) wire.Metadata {
	if metadata == nil {
		return wire.Metadata{}
	}
	return metadata
}

// checkUID refuses a uid that could be taken for an id.
func checkUID(field string, uid *string, idPrefix string) error {
	if uid != nil && (strings.TrimSpace(*uid) == "" || strings.HasPrefix(strings.TrimSpace(*uid), idPrefix)) {
		return wire.BadField(field, "must not be empty, nor start with %s", idPrefix)
	}
	return nil
}

// uidOfPath is the uid for a PUT. If its body has none and its path names the thing by a uid, that uid stays.
// Otherwise a repeat of the call would not find the thing, and would make a second.
func uidOfPath(given wire.Optional[string], name string, isID bool) wire.Optional[string] {
	if given.Given || isID {
		return given
	}
	return wire.Some(name)
}

// unsupported is a field that the SDKs know, and that Postern cannot honour.
type unsupported struct{ given bool }

// UnmarshalJSON takes an empty value for none, as SDKs send those by default.
func (u *unsupported) UnmarshalJSON(text []byte) error {
	u.given = !slices.Contains([]string{"null", "[]", "{}", `""`}, strings.Join(strings.Fields(string(text)), ""))
	return nil
}

// refuse names the field, if it was given, and says what to do in its place.
func (u unsupported) refuse(field, instead string) error {
	if !u.given {
		return nil
	}
	return wire.BadField(field, "Postern does not have this; %s", instead)
}

// strictSDK matches the Go SDKs that fail on an answer with a field which they do not know.
var strictSDK = regexp.MustCompile(`^svix-libs/1\.[0-5]?\d\.\d+/go\b`)

// unlessStrict is for a field that is younger than those SDKs, and is left out when it is zero.
func unlessStrict[T any](c *call, value T) (shown T) {
	if agent := c.r.UserAgent(); strings.Contains(agent, "/go") && strictSDK.MatchString(agent) {
		return shown
	}
	return value
}
