package pages

import (
	"encoding/json"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// Sample is an event of the form's "type", with its "data", or else with the catalogue's example if there is one.
func (v *Visit) Sample() (wire.Test, error) {
	test := wire.Test{Type: v.Form.Get("type")}
	if data := v.Form.Get("data"); data != "" {
		test.Data = []byte(data)
		if !json.Valid(test.Data) {
			return test, wire.BadField("data", `must be JSON, such as {"amount": 250}`)
		}
	}
	if test.Type == "" || test.Data != nil {
		return test, nil
	}
	entry, err := v.site.config.Outbox.CatalogueEntry(v.Context(), test.Type)
	if len(entry.Example) > 0 {
		test.Data = entry.Example
	}
	if err != nil && wire.AsProblem(err).Code != wire.NotFound {
		return test, err
	}
	return test, nil
}

// Test sends the form's [Visit.Sample], and sets the notice.
func (v *Visit) Test(ref outbox.Ref) (*Attempt, error) {
	test, err := v.Sample()
	if err != nil {
		return nil, err
	}
	sent, err := v.site.config.Outbox.TestEndpoint(v.Context(), ref, test, "")
	switch {
	case err == nil:
		v.Notice = "The test event was delivered."
		return ThisAttempt(sent.Attempt), nil
	case test.Data == nil && wire.AsProblem(err).Code == wire.TransformFailed:
		return nil, wire.BadField("data", "is needed, as the endpoint's transform reads it; give some like that of a real event")
	}
	return nil, err
}
