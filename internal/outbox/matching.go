package outbox

import (
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

const (
	maxTypeBytes = 128
	maxTypes     = 256
)

var typeSyntax = regexp.MustCompile(`^[A-Za-z0-9_:/-]+(\.[A-Za-z0-9_:/-]+)*$`)

func parseType(field, name string) (string, error) {
	name = strings.TrimSpace(name)
	switch {
	case name == "":
		return "", wire.Invalidf(`%s: a type is missing; give one such as "order.paid"`, field)
	case strings.Contains(name, "*"):
		return "", wire.Invalidf(`%s: has no wildcards; a family such as "order" covers all of its types`, field)
	case len(name) > maxTypeBytes || !typeSyntax.MatchString(name):
		return "", wire.Invalidf(
			`%s: a type is up to %d letters, digits, "_", "-", ":" and "/", in parts joined by dots`,
			field, maxTypeBytes)
	}
	return name, nil
}

func parseTypes(field string, names []string) ([]string, error) {
	if len(names) == 0 || len(names) > maxTypes {
		return nil, wire.Invalidf("%s: a list has 1 to %d entries; leave it out to match all", field, maxTypes)
	}
	parsed := make([]string, len(names))
	for i, name := range names {
		var err error
		if parsed[i], err = parseType(field, name); err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

// Filters narrows each family that it names to some of its suffixes.
type Filters map[string][]string

func (f Filters) parse() (Filters, error) {
	const field = "event_filters"
	parsed, total := Filters{}, 0
	for family, suffixes := range f {
		family, err := parseType(field, family)
		if err != nil {
			return nil, err
		}
		for other := range parsed {
			if strings.EqualFold(other, family) {
				return nil, wire.Invalidf("%s: %q is given twice, in different spellings", field, family)
			}
		}
		if parsed[family], err = parseTypes(field, suffixes); err != nil {
			return nil, err
		}
		for i, name := range parsed[family] {
			if suffix, found := within(name, family); found && suffix != "" { // The whole type was given.
				parsed[family][i] = suffix
			}
		}
		if total += len(suffixes); total > maxTypes {
			return nil, wire.Invalidf("%s: has more than %d suffixes in all", field, maxTypes)
		}
	}
	return parsed, nil
}

// within reports whether a type is family or lies under it, in any letter case,
// and returns the rest of it.
func within(eventType, family string) (suffix string, found bool) {
	if len(eventType) < len(family) || !strings.EqualFold(eventType[:len(family)], family) {
		return "", false
	}
	rest := eventType[len(family):]
	suffix, dotted := strings.CutPrefix(rest, ".")
	return suffix, dotted || rest == ""
}

func withinAny(eventType string, families []string) bool {
	return slices.ContainsFunc(families, func(family string) bool {
		_, found := within(eventType, family)
		return found
	})
}

func subscribes(spec *store.Spec, eventType string) bool {
	for family, suffixes := range spec.EventFilters {
		if suffix, found := within(eventType, family); found && !withinAny(suffix, suffixes) {
			return false
		}
	}
	return spec.EventTypes == nil || withinAny(eventType, spec.EventTypes)
}
