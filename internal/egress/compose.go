package egress

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
)

// Composer holds what drafts are checked against.
type Composer struct {
	Keys    Keys
	MaxBody int
}

// Compose checks a draft and returns its request.
func (c Composer) Compose(ctx context.Context, d *wire.Draft) (proxy.Request, error) {
	switch {
	case d.Payload != nil && d.Body != nil:
		return proxy.Request{}, wire.BothGiven("payload", "body")
	case d.Payload != nil:
		return c.Address(ctx, &d.Envelope, "payload", d.Payload)
	case d.Body != nil:
		d.ContentType = strings.TrimSpace(d.ContentType)
		if d.ContentType == "" {
			d.ContentType = textType(*d.Body)
		}
		return c.Address(ctx, &d.Envelope, "body", []byte(*d.Body))
	}
	return proxy.Request{}, wire.BadField("payload", "is missing; give payload (any JSON value) or body (a string)")
}

// textType labels a body that came without a content_type.
func textType(body string) string {
	if json.Valid([]byte(body)) {
		return "application/json"
	}
	return "text/plain; charset=utf-8"
}

// Address returns the request that sends body in an envelope, for the context's caller. It tidies
// the envelope and fills in its id, so that it gives the same request next time. field is what a
// problem calls the body.
func (c Composer) Address(ctx context.Context, e *wire.Envelope, field string, body []byte) (proxy.Request, error) {
	wire.Trim(&e.URL, &e.Org, &e.Account, &e.Secret, &e.Key, &e.ID, &e.EndpointID, &e.HeaderPrefix, &e.ContentType)
	e.EndpointID = wire.EndpointID(e.EndpointID)
	caller := auth.From(ctx)
	if err := cmp.Or(caller.MayActFor(policy.Tenant{Org: e.Org, Account: e.Account}),
		caller.MaySignWith(e.Key)); err != nil {
		return proxy.Request{}, err
	}
	if e.URL == "" {
		return proxy.Request{}, wire.MissingURL()
	}
	if err := c.CheckSize(field, body); err != nil {
		return proxy.Request{}, err
	}
	scheme, err := signer.ParseScheme(e.Scheme)
	switch {
	case err != nil:
		return proxy.Request{}, wire.Invalid(err)
	case e.Secret != "" && e.Key != "":
		return proxy.Request{}, wire.BothGiven("secret", "key")
	case e.Secret == "" && e.Key == "":
		return proxy.Request{}, wire.BadField("secret",
			"is missing; give secret, or key to name a file in POSTERN_KEYS_DIR")
	}
	request, err := c.Keys.Request(Receiver{
		Sender: proxy.Sender{Org: e.Org, Account: e.Account, EndpointID: e.EndpointID, Caller: caller.Name()},
		URL:    e.URL, ContentType: e.ContentType, Headers: e.Headers,
		Scheme: scheme, HeaderPrefix: e.HeaderPrefix, Secrets: []string{e.Secret}, Key: e.Key,
	})
	if err == nil && scheme == signer.Screenshare {
		e.ID, err = wire.BodyID(e.ID, body)
	}
	if err != nil {
		return proxy.Request{}, err
	}
	e.Scheme, e.ID = string(scheme), cmp.Or(e.ID, e.DefaultID)
	if e.ID == "" {
		e.ID = wire.NewID("evt_")
	}
	request.ID, request.Body = e.ID, body
	if err := request.Validate(); err != nil {
		return proxy.Request{}, wire.Invalid(err)
	}
	return request, nil
}

// CheckSize holds the bytes to send to POSTERN_MAX_BODY.
func (c Composer) CheckSize(field string, body []byte) error {
	if len(body) > c.MaxBody {
		return wire.Problemf(wire.TooLarge, "has %d bytes, and POSTERN_MAX_BODY allows %d; send less, or raise it",
			len(body), c.MaxBody).In(field).Because(wire.BodyTooLarge)
	}
	return nil
}
