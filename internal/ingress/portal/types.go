package portal

import (
	"slices"
	"strings"

	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/wire"
)

const (
	typesField = "event_types[]"
	// maxUngrouped is the most types that make one list.
	maxUngrouped = 20
)

// chosenTypes are those that are ticked or typed. With none, the endpoint gets all.
func (v *visit) chosenTypes() wire.Optional[[]string] {
	chosen := v.Form[typesField]
	if typed := v.List("event_types"); typed.Given {
		chosen = slices.Concat(chosen, *typed.Value)
	}
	if len(chosen) == 0 {
		return cleared[[]string]()
	}
	return wire.Some(chosen)
}

// HasFamilies reports whether a type stands for all that lie under it too.
func (page *endpointPage) HasFamilies() bool {
	chosen, _ := profile.Named(page.Profile)
	return !chosen.Defaults.ExactTypes
}

// brings reports whether ticking one type makes the endpoint get events of another.
func (page *endpointPage) brings(ticked, other string) bool {
	return profile.TakesType(
		&wire.Endpoint{Profile: page.Profile, EventTypes: []string{ticked}, EventFilters: page.EventFilters}, other)
}

// bars reports whether the application's event_filters let nothing of a type through.
func (page *endpointPage) bars(name string) bool {
	for family, suffixes := range page.EventFilters {
		if slices.ContainsFunc(suffixes, func(suffix string) bool { return page.brings(name, family+"."+suffix) }) {
			return false
		}
	}
	return !page.brings(name, name)
}

func (page *endpointPage) checkNewTypes(types wire.Optional[[]string]) error {
	if types.Value == nil {
		return nil
	}
	for _, name := range *types.Value {
		if !slices.Contains(page.EventTypes, name) && page.bars(name) {
			return wire.BadField("event_types", "%.128q would never be sent, as the app keeps it from this endpoint", name)
		}
	}
	return nil
}

type typeChoice struct {
	wire.CatalogueEntry
	Chosen, Barred bool
	// Includes are the types that ticking it brings too, and Through is a ticked family that brings it.
	Includes []string
	Through  string
}

func choicesOf(catalogue []wire.CatalogueEntry) []typeChoice {
	choices := make([]typeChoice, len(catalogue))
	for i, entry := range catalogue {
		choices[i].CatalogueEntry = entry
	}
	return choices
}

// typeGroup is the types that start with one word. A short list is one group, with no Name.
type typeGroup struct {
	Name    string
	Choices []typeChoice
	Chosen  int
}

func firstWord(name string) string {
	if end := strings.IndexAny(name, "./:"); end > 0 {
		return name[:end]
	}
	return name
}

func grouped(choices []typeChoice) (groups []*typeGroup) {
	byName := map[string]*typeGroup{}
	for _, choice := range choices {
		var name string
		if len(choices) > maxUngrouped {
			name = strings.ToLower(firstWord(choice.Type))
		}
		if byName[name] == nil {
			byName[name] = &typeGroup{Name: name}
			groups = append(groups, byName[name])
		}
		byName[name].Choices = append(byName[name].Choices, choice)
		if choice.Chosen {
			byName[name].Chosen++
		}
	}
	return groups
}

// TypeGroups has the catalogue's types, and any others that the form has chosen, which saving must not drop.
// A long list also offers each family as a whole.
func (v *visit) TypeGroups(page *endpointPage) []*typeGroup {
	key := strings.ToLower
	if !page.HasFamilies() { // Exact types differ by their letter case too.
		key = func(name string) string { return name }
	}
	choices, places := choicesOf(page.Catalogue), map[string]int{}
	for i := range choices {
		places[key(choices[i].Type)] = i
	}
	placeOf := func(name string) int {
		if _, listed := places[key(name)]; !listed {
			places[key(name)] = len(choices)
			choices = append(choices, typeChoice{CatalogueEntry: wire.CatalogueEntry{Type: name}})
		}
		return places[key(name)]
	}
	for _, name := range v.Form[typesField] {
		place := placeOf(name)
		choices[place].Chosen = true
	}
	for _, entry := range page.Catalogue {
		family, _, dotted := strings.Cut(entry.Type, ".")
		if dotted && page.HasFamilies() && len(page.Catalogue) > maxUngrouped {
			placeOf(family)
		}
	}
	slices.SortFunc(choices, func(a, b typeChoice) int { return strings.Compare(key(a.Type), key(b.Type)) })
	for i := range choices {
		family := &choices[i]
		family.Barred = page.bars(family.Type)
		for j := i + 1; j < len(choices) && strings.HasPrefix(key(choices[j].Type), key(family.Type)); j++ {
			if !page.brings(family.Type, choices[j].Type) {
				continue
			}
			family.Includes = append(family.Includes, choices[j].Type)
			if family.Chosen {
				choices[j].Through = family.Type
			}
		}
	}
	return grouped(choices)
}
