package wire

import (
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/google/uuid"
)

// Draft is an unsigned delivery as the API takes it.
type Draft struct {
	Envelope
	Payload json.RawMessage `json:"payload,omitempty" doc:"Any JSON value, sent byte for byte. Give this or body."`
	Body    *string         `json:"body,omitempty" doc:"Text to send as it is. Give this or payload."`
}

// Envelope is all of a [Draft] but the bytes to send.
type Envelope struct {
	URL          string  `json:"url"`
	Org          string  `json:"org"`
	Account      string  `json:"account,omitempty"`
	Secret       string  `json:"secret,omitempty" doc:"Give this or key."`
	Key          string  `json:"key,omitempty" doc:"A file in POSTERN_KEYS_DIR that holds the secret."`
	Scheme       string  `json:"scheme,omitempty"`
	ID           string  `json:"id,omitempty" doc:"The event id; generated if left out."`
	EndpointID   string  `json:"endpoint_id,omitempty" doc:"Required by the sent scheme, as a UUID."`
	HeaderPrefix string  `json:"header_prefix,omitempty"`
	ContentType  string  `json:"content_type,omitempty"`
	Headers      Headers `json:"headers,omitempty"`

	// DefaultID, unless empty, serves if neither ID nor the body gives one.
	DefaultID string `json:"-"`
}

// BodyID returns the id of an event whose bare body goes out in the Screenshare
// scheme, where receivers require the body's own id to be the event's.
func BodyID(given string, body []byte) (string, error) {
	// A struct would also match "ID", which receivers do not.
	var fields map[string]json.RawMessage
	var id string
	if json.Unmarshal(body, &fields) != nil || json.Unmarshal(fields["id"], &id) != nil || id == "" {
		return "", BadField("id", `the screenshare scheme needs a payload that is a JSON object with a string "id"`)
	}
	if given != "" && given != id {
		return "", BadField("id", `differs from the payload's "id", and Screenshare receivers would reject it; `+
			`leave id out`)
	}
	return id, nil
}

// Without its pool, each id costs a system call. No id is a secret.
func init() { uuid.EnableRandPool() }

// NewID returns a unique id. Later ones sort later, which keeps indexes compact.
func NewID(prefix string) string {
	id := uuid.Must(uuid.NewV7()) // Fails only if crypto/rand does, which it cannot.
	return prefix + hex.EncodeToString(id[:])
}

// EndpointID writes a UUID as Postern does, and leaves any other id as it is.
func EndpointID(given string) string {
	const hyphenated = 36
	if id, err := uuid.Parse(given); err == nil && len(given) == hyphenated {
		return id.String()
	}
	return given
}

// Trim drops the white space around each field.
func Trim(fields ...*string) {
	for _, field := range fields {
		*field = strings.TrimSpace(*field)
	}
}
