package proxy

import (
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/internal/field"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/signer"
)

const (
	maxNameBytes   = 256
	maxHeaders     = 32
	maxHeaderBytes = 8 << 10
)

// Signer is what a Proxy needs of a [signer.Signer].
type Signer interface {
	Check(m signer.Message) error
	Sign(header http.Header, m signer.Message) error
	Sets(header string) bool
}

// Sender is on whose behalf an attempt is made. Only Org is required.
type Sender struct {
	Org        string
	Account    string
	EndpointID string
	// Caller is the application that asks. Its lists apply, as in [policy.Policy.For].
	Caller string
}

func (s Sender) tenant() policy.Tenant { return policy.Tenant{Org: s.Org, Account: s.Account} }

// Validate reports the first field that cannot be used, by its JSON name.
func (s Sender) Validate() error {
	if s.Org == "" {
		return field.Errorf("org", "is missing; name the organization on whose behalf this is sent")
	}
	for _, given := range [...]struct{ name, value string }{
		{"org", s.Org}, {"account", s.Account}, {"endpoint_id", s.EndpointID},
	} {
		if len(given.value) > maxNameBytes || !utf8.ValidString(given.value) ||
			strings.ContainsFunc(given.value, unicode.IsControl) {
			return field.Errorf(given.name, "must be text of at most %d bytes, without control characters", maxNameBytes)
		}
	}
	return nil
}

// Labels pass from a [Request] to its [Attempt] untouched, for the observer.
// They never reach a receiver.
type Labels struct {
	// Kind says what asked for the attempt, such as "send" or "challenge".
	Kind       string
	DeliveryID string
	// TraceParent is the W3C trace context of whoever asked.
	TraceParent string
	// Credential names the one that they showed, and Source is the address that they called from.
	Credential, Source string
}

// Request is an unsigned delivery.
type Request struct {
	Sender
	Labels
	URL    string
	ID     string
	Signer Signer
	// KeyName says which key the Signer has, for the record. It is never sent.
	KeyName string
	// Body is signed and sent byte for byte. Do not change it afterwards.
	Body []byte
	// ContentType is application/json unless set.
	ContentType string
	// Header may hold the receiver's own Authorization, but no Host, Cookie,
	// framing, hop-by-hop or signature header. Over HTTP/1.1 a name leaves as its key is spelt.
	Header http.Header
	// Spellings are names of Header in another letter case, in which they are to leave.
	Spellings []string
	// TLS is checked only as it is used; see [TLS.Validate].
	TLS TLS
	// Timeout, unless 0, replaces that of the [Config].
	Timeout time.Duration
	// Background is for a request that nobody waits for, and that its sender will try again by itself. Such
	// bodies have a budget of their own, and the observer is not told of one that was deferred before any dial.
	Background bool
	// Overflow, if set, is given what the answer's body has beyond [MaxResponseBytes], until it
	// returns an error. The slot is held meanwhile, so it must not wait.
	Overflow io.Writer
}

// Validate reports the first field, by its JSON name, that would make the
// request an [InvalidRequest]. The URL is the policy's to judge.
func (r *Request) Validate() error {
	if err := r.Sender.Validate(); err != nil {
		return err
	}
	if r.Signer == nil {
		return field.Errorf("secret", "is missing; nothing leaves unsigned")
	}
	if err := r.Signer.Check(r.message(time.Time{})); err != nil {
		return err
	}
	if r.ContentType != "" {
		mediaType, _, err := mime.ParseMediaType(r.ContentType)
		if err != nil || !strings.Contains(mediaType, "/") || len(r.ContentType) > maxNameBytes ||
			!httpguts.ValidHeaderFieldValue(r.ContentType) {
			return field.Errorf("content_type", `must be a media type such as "application/json"`)
		}
	}
	return r.validateHeader()
}

func (r *Request) message(now time.Time) signer.Message {
	return signer.Message{ID: r.ID, EndpointID: r.EndpointID, Time: now, Body: r.Body}
}

// barredHeaders frame or route a request, or belong to one hop or to a browser.
var barredHeaders = slices.Concat(hopHeaders, []string{"Content-Length", "Cookie", "Cookie2", "Host"})

func (r *Request) validateHeader() error {
	count, size := 0, 0
	for name, values := range r.Header {
		canonical := http.CanonicalHeaderKey(name)
		switch {
		case len(name) > maxNameBytes || !httpguts.ValidHeaderFieldName(name):
			return field.Errorf("headers", `a name is empty, too long, or has a space, ":", line break or other `+
				"character that no header name may have")
		case canonical == "Content-Type":
			return field.Errorf("headers", "Content-Type is set with content_type")
		case slices.Contains(barredHeaders, canonical):
			return field.Errorf("headers", "%s may not be set", canonical)
		case r.Signer.Sets(canonical):
			return field.Errorf("headers", "%s is set by the signature scheme", canonical)
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return field.Errorf("headers", "the value of %s has a line break or other control character", canonical)
			}
			count, size = count+1, size+len(name)+len(value)
		}
	}
	if count > maxHeaders || size > maxHeaderBytes {
		return field.Errorf("headers", "at most %d, of %d bytes in all", maxHeaders, maxHeaderBytes)
	}
	return nil
}
