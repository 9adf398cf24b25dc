package wire

import (
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Optional is a field that may be left out, set, or cleared with null.
type Optional[T any] struct {
	Given bool
	// Value is nil if the field was left out or null.
	Value *T
}

// Some returns the Optional that sets value.
func Some[T any](value T) Optional[T] { return Optional[T]{Given: true, Value: &value} }

// UnmarshalJSONFrom is called only for a field that is present.
func (o *Optional[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	o.Given = true
	return jsonv2.UnmarshalDecode(decoder, &o.Value)
}

// MarshalJSON writes the value, or null. Tag the field omitzero.
func (o Optional[T]) MarshalJSON() ([]byte, error) { return json.Marshal(o.Value) }
