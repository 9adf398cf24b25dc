package svix

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"iter"
	"net/http"
	"time"

	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/wire"
)

const (
	eventTypePath = "/event-type/{event_type_name}"
	// onlyVersion is the key of the one schema that a type has.
	onlyVersion = "1"
)

// Schemas are JSON Schemas by version.
type Schemas map[string]json.RawMessage

// EventType is an entry of the catalogue.
type EventType struct {
	Name        string    `json:"name"`
	Description string    `json:"description"`
	Archived    bool      `json:"archived"`
	Deprecated  bool      `json:"deprecated"`
	Schemas     Schemas   `json:"schemas"`
	CreatedAt   time.Time `json:"createdAt"`
	UpdatedAt   time.Time `json:"updatedAt"`
}

// EventTypeIn is the body that creates, replaces or changes a type.
type EventTypeIn struct {
	Name         string                 `json:"name,omitempty"`
	Description  *string                `json:"description"`
	Archived     *bool                  `json:"archived"`
	Deprecated   *bool                  `json:"deprecated"`
	Schemas      wire.Optional[Schemas] `json:"schemas"`
	FeatureFlag  unsupported            `json:"featureFlag,omitzero"`
	FeatureFlags unsupported            `json:"featureFlags,omitzero"`
	GroupName    unsupported            `json:"groupName,omitzero"`
}

func viewType(e wire.CatalogueEntry, err error) (EventType, error) {
	view := EventType{e.Type, e.Description, e.Archived, e.Deprecated, nil, e.CreatedAt, e.UpdatedAt}
	if len(e.Schema) > 0 {
		view.Schemas = Schemas{onlyVersion: e.Schema}
	}
	return view, err
}

func examplesOf(schema json.RawMessage) []json.RawMessage {
	var known struct {
		Examples []json.RawMessage `json:"examples"`
	}
	_ = json.Unmarshal(schema, &known) // A schema need not have any.
	return known.Examples
}

// Native returns the call of Postern's own that leaves an entry as it is, but for the fields that are given.
func (in *EventTypeIn) Native(was wire.CatalogueEntry) (wire.TypeDescription, error) {
	const instead = "every customer sees every type that is not archived"
	native := wire.TypeDescription{
		Description: *cmp.Or(in.Description, &was.Description), Example: was.Example, Schema: was.Schema,
		Archived: *cmp.Or(in.Archived, &was.Archived), Deprecated: *cmp.Or(in.Deprecated, &was.Deprecated), MayBeBlank: true,
	}
	if in.Schemas.Given {
		native.Schema = nil
	}
	for version, schema := range valueOf(in.Schemas.Value) {
		if version != onlyVersion {
			return native, wire.BadField("schemas", "a type has one schema, whose version is %q", onlyVersion)
		}
		native.Schema = schema
		if examples := examplesOf(schema); len(examples) > 0 {
			native.Example = examples[0]
		}
	}
	return native, cmp.Or(in.FeatureFlag.refuse("featureFlag", instead), in.FeatureFlags.refuse("featureFlags", instead),
		in.GroupName.refuse("groupName", "the portal groups types by the parts of their names"))
}

func (c *call) saveType(name string, in *EventTypeIn, was wire.CatalogueEntry) (EventType, error) {
	native, err := in.Native(was)
	if err != nil {
		return EventType{}, err
	}
	native.Type = in.Name
	entry, err := c.Outbox.DescribeType(c.context(), cmp.Or(was.Type, name), native)
	c.SetObject(entry.Type, "", "")
	return viewType(entry, err)
}

// replaceType makes a type that is missing. With onlyArchived it replaces no other.
func (c *call) replaceType(name string, in *EventTypeIn, onlyArchived bool) (EventType, error) {
	was, err := c.Outbox.CatalogueEntry(c.context(), name)
	switch {
	case isNotFound(err):
		c.status = http.StatusCreated
	case err != nil:
		return EventType{}, err
	case onlyArchived && !was.Archived:
		return EventType{}, wire.Problemf(wire.IDConflict, "the catalogue already has this type").In("name")
	}
	if in.Description == nil {
		return EventType{}, wire.BadField("description", "is missing")
	}
	return c.saveType(name, in, wire.CatalogueEntry{Example: was.Example})
}

func (c *call) changeType(in *EventTypeIn) (EventType, error) {
	was, err := c.Outbox.CatalogueEntry(c.context(), c.r.PathValue("event_type_name"))
	if err != nil {
		return EventType{}, err
	}
	return c.saveType("", in, was)
}

func (c *call) listTypes(*none) (List[EventType], error) {
	catalogue, err := c.Outbox.Catalogue(c.context())
	if err != nil {
		return List[EventType]{}, err
	}
	var entries []row[wire.CatalogueEntry]
	for _, entry := range catalogue.Items {
		if !entry.Archived || c.flag("include_archived") {
			entries = append(entries, row[wire.CatalogueEntry]{position: hex.EncodeToString([]byte(entry.Type)), item: &entry})
		}
	}
	return list(c, oldestFirst, func(from string, ascending bool) iter.Seq2[row[EventType], error] {
		return func(yield func(row[EventType], error) bool) {
			for _, entry := range beyond(entries, from, ascending) {
				if !yield(c.typeRow(entry)) {
					return
				}
			}
		}
	})
}

// typeRow reads the type's schema if the call wants it, as the catalogue's list has none.
func (c *call) typeRow(listed row[wire.CatalogueEntry]) (_ row[EventType], err error) {
	entry := *listed.item
	if c.flag("with_content") {
		entry, err = c.Outbox.CatalogueEntry(c.context(), entry.Type)
	}
	if isNotFound(err) { // It has gone since it was listed.
		return row[EventType]{position: listed.position}, nil
	}
	view, err := viewType(entry, err)
	return row[EventType]{listed.position, &view, len(entry.Schema)}, err
}

func (s *server) addEventTypeRoutes() {
	route(s, operation{pattern: "GET /event-type", query: []string{"limit", "iterator", "order", "include_archived", "with_content"}},
		(*call).listTypes)
	route(s, operation{pattern: "POST /event-type", status: http.StatusCreated, noteworthy: true},
		func(c *call, in *EventTypeIn) (EventType, error) {
			if _, err := profile.ParseType("name", in.Name); err != nil {
				return EventType{}, err
			}
			return c.replaceType(in.Name, in, true)
		})
	route(s, operation{pattern: "GET " + eventTypePath}, func(c *call, _ *none) (EventType, error) {
		return viewType(s.Outbox.CatalogueEntry(c.context(), c.r.PathValue("event_type_name")))
	})
	route(s, operation{pattern: "PUT " + eventTypePath, noteworthy: true}, func(c *call, in *EventTypeIn) (EventType, error) {
		return c.replaceType(c.r.PathValue("event_type_name"), in, false)
	})
	route(s, operation{pattern: "PATCH " + eventTypePath, noteworthy: true}, (*call).changeType)
	route(s, operation{pattern: "DELETE " + eventTypePath, status: http.StatusNoContent, query: []string{"expunge"}, noteworthy: true},
		func(c *call, _ *none) (EventType, error) {
			if !c.flag("expunge") {
				return c.changeType(&EventTypeIn{Archived: new(true)})
			}
			name, err := s.Outbox.ForgetType(c.context(), c.r.PathValue("event_type_name"))
			c.SetObject(name, "", "")
			return EventType{}, err
		})
}
