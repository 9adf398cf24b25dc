package wire

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxBatch is the most events that one call may publish.
const MaxBatch = 1000

// NewBatch is the body that publishes several events.
type NewBatch struct {
	Events NewEvents `json:"events" minItems:"1" maxItems:"1000" doc:"Stored in this order, all or none."`
}

// NewEvents are each read as strictly as an event on its own.
type NewEvents []NewEvent

// UnmarshalJSONFrom stops at the first event that is wrong, or one too many.
func (events *NewEvents) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '[' {
		return BadField("events", "must be an array of events")
	}
	for i := 0; decoder.PeekKind() != ']'; i++ {
		if i == MaxBatch {
			return BadField("events", "has more than %d events; send them in several batches", MaxBatch)
		}
		text, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		if text.Kind() != '{' {
			return Invalidf("must be a JSON object").InBatch(i)
		}
		var event NewEvent
		if err := Decode(text, &event, false); err != nil {
			return AsProblem(err).InBatch(i)
		}
		*events = append(*events, event)
	}
	_, err := decoder.ReadToken()
	return err
}

// InBatch returns the problem of an event as that of the batch which has it at this index.
func (p *Problem) InBatch(index int) *Problem {
	event := fmt.Sprintf("events[%d]", index)
	if len(p.Fields) == 0 {
		return new(*p).In(event)
	}
	return p.Renamed(func(field string) string { return event + "." + field })
}

// Batch is the answer to a batch.
type Batch struct {
	Items []Published `json:"items" doc:"One for each event, in order."`
}
