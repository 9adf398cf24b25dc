package wire

import (
	"encoding/json"
	"time"
)

// TypeDescription is the body that puts a type of event into the catalogue.
type TypeDescription struct {
	Type        string          `json:"type,omitempty" doc:"If given, the same as in the path."`
	Description string          `json:"description" doc:"For customers: when this event is sent."`
	Example     json.RawMessage `json:"example,omitempty" doc:"The data of a test, and of a preview."`
	Schema      json.RawMessage `json:"schema,omitempty" doc:"A JSON Schema of the data, which the portal shows. Events are not checked against it."`
	Deprecated  bool            `json:"deprecated,omitempty" doc:"The portal marks it so."`
	Archived    bool            `json:"archived,omitempty" doc:"The portal no longer offers it."`
	// MayBeBlank is for a way in whose descriptions may be empty.
	MayBeBlank bool `json:"-"`
}

// CatalogueEntry is a type that customers choose from.
type CatalogueEntry struct {
	Type        string          `json:"type"`
	Description string          `json:"description"`
	Example     json.RawMessage `json:"example,omitempty" doc:"Left out of the list."`
	Schema      json.RawMessage `json:"schema,omitempty" doc:"Left out of the list."`
	Deprecated  bool            `json:"deprecated,omitempty"`
	Archived    bool            `json:"archived,omitempty"`
	CreatedAt   time.Time       `json:"-"`
	UpdatedAt   time.Time       `json:"-"`
}
