package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"strings"

	"github.com/google/uuid"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
)

// NewEndpoint is the body that creates an endpoint.
type NewEndpoint struct {
	Org      string `json:"org"`
	Account  string `json:"account,omitempty" doc:"Who administers the endpoint."`
	Name     string `json:"name"`
	URL      string `json:"url"`
	Profile  string `json:"profile,omitempty" enum:"standard,screenshare,sent"`
	Scheme   string `json:"scheme,omitempty" enum:"standard,screenshare,sent,stripe,github,ed25519"`
	Secret   string `json:"secret,omitempty" doc:"Generated if left out."`
	ID       string `json:"id,omitempty" doc:"A UUID, which makes the call safe to repeat."`
	Imported bool   `json:"imported,omitempty" doc:"For migrations: skips DNS, the first challenge and the limit on creates."`
	EndpointOptions
}

// CreateEndpoint returns the new endpoint with its secret.
func (o *Outbox) CreateEndpoint(ctx context.Context, in NewEndpoint) (Endpoint, error) {
	wanted, err := in.endpoint()
	if err != nil {
		return Endpoint{}, err
	}
	// A repeat, or a caller who would be refused anyway, causes no lookup.
	var stored *store.Endpoint
	err = o.store.Read(ctx, func(r *store.Reader) (err error) {
		if stored, err = findRepeat(r, wanted); err != nil || stored != nil || in.Imported {
			return err
		}
		return o.managing().check(r, o.store.Now(), ownerOf(wanted))
	})
	if err == nil && stored == nil {
		if wanted.Host, err = o.checkTarget(ctx, wanted.URL, ownerOf(wanted), !in.Imported); err == nil {
			stored, err = o.addEndpoint(ctx, wanted, in.Imported)
		}
	}
	if err != nil {
		return Endpoint{}, err
	}
	view := viewEndpoint(stored)
	if !stored.Rotated {
		view.Secret = stored.Secret
	}
	return view, nil
}

func (o *Outbox) addEndpoint(
	ctx context.Context, wanted *store.Endpoint, imported bool,
) (stored *store.Endpoint, err error) {
	locks := store.LockOrg(wanted.Org, wanted.Account)
	locks.Other = wanted.ID
	err = o.store.Write(ctx, locks, func(tx *store.Tx) (err error) {
		if stored, err = findRepeat(&tx.Reader, wanted); err != nil || stored != nil {
			return err
		}
		if err := o.checkQuota(tx, ownerOf(wanted)); err != nil {
			return err
		}
		if !imported {
			if err := o.managing().spend(tx, ownerOf(wanted)); err != nil {
				return err
			}
		}
		stored = new(*wanted)
		stored.Verified = imported
		enable(tx, stored)
		tx.SaveEndpoint(stored)
		return nil
	})
	return stored, err
}

// findRepeat returns the endpoint that the same call has already created, if any.
func findRepeat(r *store.Reader, wanted *store.Endpoint) (*store.Endpoint, error) {
	if r.Revoked(ownerOf(wanted)) {
		return nil, errRevoked
	}
	stored := r.Endpoint(wanted.ID)
	if stored != nil && !bytes.Equal(stored.CreateDigest, wanted.CreateDigest) {
		return nil, wire.Problemf(wire.IDConflict, "id: an endpoint was created with this id and other fields; "+
			"use another id, or PATCH that one")
	}
	return stored, nil
}

func (in NewEndpoint) endpoint() (*store.Endpoint, error) {
	wire.Trim(&in.URL, &in.Profile, &in.Scheme, &in.Secret, &in.ID)
	if err := checkSender(&in.Org, &in.Account); err != nil {
		return nil, err
	}
	id, err := uuid.Parse(cmp.Or(in.ID, uuid.NewString()))
	if err != nil {
		return nil, wire.Invalidf("id: must be a UUID")
	}
	profileName := cmp.Or(strings.ToLower(in.Profile), standardProfile)
	profile, known := profiles[profileName]
	if !known {
		return nil, wire.Invalidf("profile: must be standard, screenshare or sent")
	}

	e := &store.Endpoint{ID: id.String(), Org: in.Org, Account: in.Account, Spec: profile.defaults}
	e.Profile, e.URL = profileName, in.URL
	if e.Scheme, err = signer.ParseScheme(cmp.Or(in.Scheme, string(e.Scheme))); err != nil {
		return nil, wire.Invalidf("%v", err)
	}
	e.Secret = cmp.Or(in.Secret, signer.NewSecret(e.Scheme))
	if err := (EndpointChange{Name: Some(in.Name), EndpointOptions: in.EndpointOptions}).apply(e); err != nil {
		return nil, err
	}

	// The digest is of the tidied fields, so that their spelling does not count.
	asked := e.Spec
	asked.Secret = in.Secret
	encoded, err := json.Marshal(struct {
		store.Subject
		store.Spec
		// Only a call that chose the id can be repeated, and so be shown the secret again.
		ChoseID bool
	}{ownerOf(e), asked, in.ID != ""})
	digest := sha256.Sum256(encoded)
	e.CreateDigest = digest[:]
	return e, err
}

// checkTarget judges a URL, and with lookUp its DNS answer too. It returns the host.
func (o *Outbox) checkTarget(ctx context.Context, url string, sender store.Subject, lookUp bool) (string, error) {
	if url == "" {
		return "", wire.Invalidf("url: is missing; give the receiver's https:// URL")
	}
	if lookUp {
		attempt := o.config.Pipeline.Check(ctx, url, policy.Tenant(sender))
		if attempt.Code != "" {
			return "", wire.Refusal(&attempt)
		}
		return attempt.Host, nil
	}
	target, err := o.checkURL(url, sender)
	return target.Host, err
}

func (o *Outbox) checkURL(url string, sender store.Subject) (policy.Target, error) {
	rules := o.config.Pipeline.Policy()
	target, verdict := rules.CheckURL(url, policy.Tenant(sender))
	if !verdict.Allowed {
		return target, wire.Refusal(&proxy.Attempt{
			Sender: proxy.Sender{Org: sender.Org, Account: sender.Account}, Code: verdict.Code, Rule: verdict.Rule,
			Detail: verdict.Detail, Scheme: target.Scheme, Host: target.Host, Port: target.Port,
			PolicyDigest: rules.Digest(),
		})
	}
	return target, nil
}
