// Package receiver is the reference for the other end of a webhook. It caps the
// body, verifies its raw bytes, answers the challenge and drops duplicates.
package receiver

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/recent"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/signer"
)

const (
	// DefaultMaxBody is the cap on a body unless the [Config] has another.
	DefaultMaxBody = 64 << 10

	// remembered is how many of the latest events are known as duplicates.
	remembered    = 100_000
	challengeType = "webhook.verification"
)

// Config describes a [Handler]. Only Secrets is required.
type Config struct {
	// Scheme is [signer.Standard] unless set.
	Scheme       signer.Scheme
	HeaderPrefix string
	// Secrets all verify, as during a rotation.
	Secrets []string
	// PartnerID is the partner_id that a Screenshare body must have.
	PartnerID string
	MaxBody   int
	// Observe is told of each request before it is answered, one at a time.
	Observe func(Receipt)
}

// Outcome is what became of a request.
type Outcome string

// The outcomes. All but Rejected are answered with 2xx.
const (
	Accepted  Outcome = "accepted"
	Duplicate Outcome = "duplicate"
	Challenge Outcome = "challenge"
	Rejected  Outcome = "rejected"
)

// Receipt is the record of one request. Its text is the sender's: escape it.
type Receipt struct {
	At      time.Time
	Outcome Outcome
	Status  int
	// Err is the reason for a rejection, and wraps the signer's error if any.
	Err error
	// ID and Type are empty until the signature holds, or if the event has none.
	ID, Type string
	Header   http.Header
	Body     []byte

	challenge string
}

func (r Receipt) reject(status int, err error) Receipt {
	r.Outcome, r.Status, r.Err = Rejected, status, err
	return r
}

// Handler receives webhooks at any path.
type Handler struct {
	config   Config
	verifier *signer.Signer
	seen     recent.Cache[[sha256.Size]byte, struct{}]

	observing sync.Mutex
}

// New returns a Handler that has seen no event.
func New(config Config) (*Handler, error) {
	config.Scheme, config.MaxBody = cmp.Or(config.Scheme, signer.Standard), cmp.Or(config.MaxBody, DefaultMaxBody)
	if (config.Scheme == signer.Screenshare) != (config.PartnerID != "") {
		return nil, errors.New("partner_id: the screenshare scheme needs it, and no other has one")
	}
	verifier, err := signer.New(config.Scheme, config.HeaderPrefix, config.Secrets...)
	if err != nil {
		return nil, err
	}
	return &Handler{config: config, verifier: verifier, seen: recent.New[[sha256.Size]byte, struct{}](remembered)}, nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	receipt := h.receive(w, request)
	if h.config.Observe != nil {
		h.observing.Lock()
		h.config.Observe(receipt)
		h.observing.Unlock()
	}
	switch receipt.Outcome {
	case Rejected:
		http.Error(w, receipt.Err.Error(), receipt.Status)
	case Challenge:
		wire.WriteJSON(w, receipt.Status, struct {
			Challenge string `json:"challenge"`
		}{receipt.challenge})
	default:
		w.WriteHeader(receipt.Status)
	}
}

func (h *Handler) receive(w http.ResponseWriter, request *http.Request) Receipt {
	r := Receipt{At: time.Now(), Header: request.Header}
	if request.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return r.reject(http.StatusMethodNotAllowed, errors.New("a webhook is a POST"))
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, int64(h.config.MaxBody)))
	if errors.As(err, new(*http.MaxBytesError)) {
		return r.reject(http.StatusRequestEntityTooLarge,
			fmt.Errorf("the body is larger than %d bytes", h.config.MaxBody))
	} else if err != nil {
		return r.reject(http.StatusBadRequest, errors.New("the body did not arrive whole"))
	}
	r.Body = body
	message, err := h.verifier.Verify(request.Header, body, r.At)
	if err != nil {
		return r.reject(http.StatusUnauthorized, err)
	}

	event := parseObject(body)
	r.ID, r.Type = message.ID, cmp.Or(event.text("type"), event.text("event"), event.text("field"))
	if h.config.Scheme == signer.Screenshare {
		// The id header is not signed in this scheme; the body's id is.
		if event.text("id") != message.ID {
			return r.reject(http.StatusUnauthorized, errors.New("the body's id is not that of the Event-Id header"))
		}
		if event.text("partner_id") != h.config.PartnerID {
			return r.reject(http.StatusUnauthorized, errors.New("the body's partner_id is not this receiver's"))
		}
	}

	// A challenge is answered however often it comes.
	if r.Type == challengeType {
		r.challenge = cmp.Or(parseObject(event["data"]).text("challenge"),
			parseObject(event["value"]).text("challenge"))
		if r.challenge == "" {
			return r.reject(http.StatusBadRequest, errors.New("the "+challengeType+" event has no challenge"))
		}
		r.Outcome, r.Status = Challenge, http.StatusOK
		return r
	}
	r.Outcome, r.Status = Accepted, http.StatusNoContent
	if _, seen := h.seen.PeekOrAdd(h.identity(message), struct{}{}); seen {
		r.Outcome = Duplicate
	}
	return r
}

// identity is what stays the same when an event is sent again.
func (h *Handler) identity(m signer.Message) [sha256.Size]byte {
	switch h.config.Scheme {
	case signer.Standard, signer.Ed25519, signer.Screenshare:
		return sha256.Sum256([]byte(m.ID))
	default:
		// Sent has no event id. Stripe and GitHub do not sign theirs, so alone
		// it would let a replay use up the id of an event still to come.
		return sha256.Sum256(slices.Concat([]byte(m.ID), []byte{0}, m.Body))
	}
}

// object is read by exact name; a struct would also take "ID" for "id".
type object map[string]json.RawMessage

func parseObject(text []byte) (o object) {
	_ = json.Unmarshal(text, &o) // Anything else has no fields.
	return o
}

func (o object) text(name string) (value string) {
	_ = json.Unmarshal(o[name], &value) // Anything else is no text.
	return value
}
