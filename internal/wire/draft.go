package wire

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/google/uuid"

	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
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
	Scheme       string  `json:"scheme,omitempty" enum:"standard,screenshare,sent,stripe,github,ed25519"`
	ID           string  `json:"id,omitempty" doc:"The event id; generated if left out."`
	EndpointID   string  `json:"endpoint_id,omitempty" doc:"Required by the sent scheme, as a UUID."`
	HeaderPrefix string  `json:"header_prefix,omitempty"`
	ContentType  string  `json:"content_type,omitempty"`
	Headers      Headers `json:"headers,omitempty"`
}

// Composer holds what drafts are checked against.
type Composer struct {
	Keys    Keys
	MaxBody int
}

// Compose checks a draft and returns its request.
func (c Composer) Compose(d *Draft) (proxy.Request, error) {
	switch {
	case d.Payload != nil && d.Body != nil:
		return proxy.Request{}, Invalidf("payload, body: give one of them, not both")
	case d.Payload != nil:
		return c.Address(&d.Envelope, "payload", d.Payload)
	case d.Body != nil:
		d.ContentType = cmp.Or(strings.TrimSpace(d.ContentType), textType(*d.Body))
		return c.Address(&d.Envelope, "body", []byte(*d.Body))
	}
	return proxy.Request{}, Invalidf("payload: is missing; give payload (any JSON value) or body (a string)")
}

// textType labels a body that came without a content_type.
func textType(body string) string {
	if json.Valid([]byte(body)) {
		return "application/json"
	}
	return "text/plain; charset=utf-8"
}

// Address returns the request that sends body in an envelope. It tidies the
// envelope and fills in its id, so that it gives the same request next time.
// field is what a problem calls the body.
func (c Composer) Address(e *Envelope, field string, body []byte) (proxy.Request, error) {
	Trim(&e.URL, &e.Org, &e.Account, &e.Secret, &e.Key, &e.ID, &e.EndpointID, &e.HeaderPrefix, &e.ContentType)
	e.EndpointID = EndpointID(e.EndpointID)
	if e.URL == "" {
		return proxy.Request{}, Invalidf("url: is missing; give the receiver's https:// URL")
	}
	if err := c.CheckSize(field, body); err != nil {
		return proxy.Request{}, err
	}
	sign, scheme, err := c.signer(e)
	if err != nil {
		return proxy.Request{}, err
	}
	e.Scheme = string(scheme)
	if scheme == signer.Screenshare {
		if e.ID, err = BodyID(e.ID, body); err != nil {
			return proxy.Request{}, err
		}
	}
	if e.ID == "" {
		e.ID = NewID("evt_")
	}
	header, err := e.Headers.HTTP()
	if err != nil {
		return proxy.Request{}, err
	}

	request := proxy.Request{
		Sender: proxy.Sender{Org: e.Org, Account: e.Account, EndpointID: e.EndpointID},
		URL:    e.URL, ID: e.ID, Signer: sign, Body: body, ContentType: e.ContentType, Header: header,
	}
	if err := request.Validate(); err != nil {
		return proxy.Request{}, Invalidf("%v", err)
	}
	return request, nil
}

// CheckSize holds the bytes to send to POSTERN_MAX_BODY.
func (c Composer) CheckSize(field string, body []byte) error {
	if len(body) > c.MaxBody {
		return Problemf(TooLarge, "%s: has %d bytes, and POSTERN_MAX_BODY allows %d; send less, or raise it", field,
			len(body), c.MaxBody)
	}
	return nil
}

func (c Composer) signer(e *Envelope) (*signer.Signer, signer.Scheme, error) {
	scheme, err := signer.ParseScheme(e.Scheme)
	if err != nil {
		return nil, "", Invalidf("%v", err)
	}
	secret, source := e.Secret, ""
	switch {
	case e.Secret != "" && e.Key != "":
		return nil, "", Invalidf("secret, key: give one of them, not both")
	case e.Key != "":
		source = " (read from key)"
		if secret, err = c.Keys.Read(e.Key); err != nil {
			return nil, "", err
		}
	case e.Secret == "":
		return nil, "", Invalidf("secret: is missing; give secret, or key to name a file in POSTERN_KEYS_DIR")
	}
	sign, err := signer.New(scheme, e.HeaderPrefix, secret)
	if err != nil {
		return nil, "", Invalidf("%v%s", err, source)
	}
	return sign, scheme, nil
}

// BodyID returns the id of an event whose bare body goes out in the Screenshare
// scheme, where receivers require the body's own id to be the event's.
func BodyID(given string, body []byte) (string, error) {
	// A struct would also match "ID", which receivers do not.
	var fields map[string]json.RawMessage
	var id string
	if json.Unmarshal(body, &fields) != nil || json.Unmarshal(fields["id"], &id) != nil || id == "" {
		return "", Invalidf(`id: the screenshare scheme needs a payload that is a JSON object with a string "id"`)
	}
	if given != "" && given != id {
		return "", Invalidf(`id: differs from the payload's "id", and Screenshare receivers would reject it; ` +
			`leave id out`)
	}
	return id, nil
}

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
