package portal

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/wire"
)

const typesField = "event_types[]"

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

type typeChoice struct {
	Type, Description string
	Chosen            bool
}

// TypeChoices are the catalogue's types, and any others that the form has chosen, which saving must not drop.
func (v *visit) TypeChoices(catalogue []wire.CatalogueEntry) (choices []typeChoice) {
	chosen, listed := map[string]bool{}, map[string]bool{}
	for _, name := range v.Form[typesField] {
		chosen[strings.ToLower(name)] = true
	}
	add := func(name, description string) {
		if folded := strings.ToLower(name); !listed[folded] {
			choices, listed[folded] = append(choices, typeChoice{name, description, chosen[folded]}), true
		}
	}
	for _, entry := range catalogue {
		add(entry.Type, entry.Description)
	}
	for _, name := range v.Form[typesField] {
		add(name, "")
	}
	return choices
}

// SampleField is the select that [visit.sample] reads.
func (v *visit) SampleField(catalogue []wire.CatalogueEntry, hint string) pages.Field {
	options := []string{"", "webhook.test, with no data"}
	for _, entry := range catalogue {
		options = append(options, strings.ToLower(entry.Type), entry.Type)
	}
	return v.Field("type", labels["type"], hint, options...)
}

func (v *visit) eventTypes() error {
	if name := v.Query.Get("type"); name != "" {
		entry, err := v.Outbox.CatalogueEntry(v.Context(), name)
		if err != nil {
			return err
		}
		var example bytes.Buffer
		_ = json.Indent(&example, entry.Example, "", "  ") // It is JSON, or empty and stays so.
		entry.Example = example.Bytes()
		return show(v, "event-type", entry.Type, entry)
	}
	catalogue, err := v.Outbox.Catalogue(v.Context())
	if err != nil {
		return err
	}
	return show(v, "event-types", "Event types", catalogue.Items)
}
