package wire

import (
	"encoding/json"
)

// Sample is the body of a preview.
type Sample struct {
	Test
	ID        string           `json:"id,omitempty"`
	Timestamp string           `json:"timestamp,omitempty" format:"date-time"`
	Filter    Optional[string] `json:"filter,omitzero" nullable:"true" doc:"To try in place of the endpoint's; null for none."`
	Transform Optional[string] `json:"transform,omitzero" nullable:"true" doc:"To try in place of the endpoint's; null for none."`
}

// Preview is what an endpoint would make of a sample event.
type Preview struct {
	Matches        bool            `json:"matches" doc:"Whether the endpoint would get the event, by its types and its filter."`
	FilterError    string          `json:"filter_error,omitempty"`
	Body           json.RawMessage `json:"body,omitempty" doc:"What would be sent, if the event matched."`
	TransformError string          `json:"transform_error,omitempty"`
}
