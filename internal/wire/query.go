package wire

import (
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// ParseQuery refuses what a lax reading would turn into "no filter".
func ParseQuery(raw string, known []string) (url.Values, error) {
	if raw == "" {
		return nil, nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, Invalidf(`the query has a stray "%%" or ";"; percent-encode it`)
	}
	for name, values := range query {
		values[0] = strings.TrimSpace(values[0])
		switch {
		case len(known) == 0:
			return nil, Invalidf("%.64q: this route takes no query parameter", name)
		case !slices.Contains(known, name):
			return nil, Invalidf("%.64q: is not a query parameter of this route, which takes %s", name,
				strings.Join(known, ", "))
		case len(values) > 1:
			return nil, BadField(name, "is given more than once")
		case values[0] == "":
			return nil, BadField(name, "is empty; give a value, or leave the parameter out")
		case !utf8.ValidString(values[0]) || strings.ContainsRune(values[0], 0):
			return nil, BadField(name, "is not valid text")
		}
	}
	return query, nil
}
