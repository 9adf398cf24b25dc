package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"strings"

	"github.com/google/uuid"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/resolver"
	"github.com/postern/postern/signer"
)

var errUnknownProfile = wire.BadField("profile", "must be standard, screenshare, sent or svix")

// CreateEndpoint returns the new endpoint with its secret.
func (o *Outbox) CreateEndpoint(ctx context.Context, in wire.NewEndpoint) (wire.Endpoint, error) {
	if err := may(ctx, auth.Manage); err != nil {
		return wire.Endpoint{}, err
	}
	wanted, err := parseEndpoint(ctx, in)
	if err == nil && in.Imported {
		err = may(ctx, auth.Admin)
	}
	if err == nil {
		err = o.checkAhead(ctx, wanted.Org, in.EndpointOptions)
	}
	if err != nil {
		return wire.Endpoint{}, err
	}
	// A repeat, or a caller who would be refused anyway, causes no lookup.
	var stored *store.Endpoint
	err = o.store.Read(ctx, func(r *store.Reader) (err error) {
		stored, err = findRepeat(ctx, r, wanted)
		if err != nil || stored != nil || in.Imported {
			return err
		}
		return o.managing().check(r, o.store.Now(), wanted.Owner())
	})
	if err == nil && stored == nil {
		wanted.Host, err = o.checkTarget(ctx, wanted.URL, wanted.Owner(), !in.Imported)
		if err == nil {
			err = o.checkTokenURL(ctx, newTokenURL(in.EndpointOptions, nil), wanted.Owner(), !in.Imported)
		}
		if err == nil {
			stored, err = o.addEndpoint(ctx, wanted)
		}
	}
	if err != nil {
		return wire.Endpoint{}, err
	}
	view := viewEndpoint(stored)
	if !stored.Rotated {
		view.Secret = stored.Secret
	}
	return view, nil
}

func (o *Outbox) addEndpoint(ctx context.Context, wanted *store.Endpoint) (stored *store.Endpoint, err error) {
	// What still waits for a deleted endpoint of this id must not become the new one's.
	if err := o.dispatcher.FinishChanges(ctx, wanted.Org, wanted.ID); err != nil {
		return nil, err
	}
	locks := store.LockOrg(wanted.Org, wanted.Account)
	locks.Other = wanted.ID
	err = o.store.Write(ctx, locks, func(tx *store.Tx) (err error) {
		stored, err = findRepeat(ctx, &tx.Reader, wanted)
		if err != nil || stored != nil {
			return err
		}
		if len(tx.BulkChangesOf(wanted.Org, wanted.ID)) > 0 {
			return errStillCancelling
		}
		if err := cmp.Or(checkUID(tx, wanted), o.checkKept(ctx, tx, wanted.Org)); err != nil {
			return err
		}
		disabled := wanted.Status == store.EndpointDisabled
		if err := o.checkQuota(tx, wanted); err != nil && !disabled {
			return err
		}
		if !wanted.Imported {
			if err := o.managing().spend(tx, wanted.Owner()); err != nil {
				return err
			}
		}
		stored = new(*wanted)
		stored.Verified = wanted.Imported
		if !disabled {
			dispatch.Enable(tx, stored)
		}
		tx.SaveEndpoint(stored)
		return nil
	})
	return stored, err
}

// findRepeat returns the endpoint that the same call has already created, if any.
func findRepeat(ctx context.Context, r *store.Reader, wanted *store.Endpoint) (*store.Endpoint, error) {
	if r.Revoked(wanted.Owner()) {
		return nil, errRevoked
	}
	stored := r.Endpoint(wanted.ID)
	if stored != nil && !auth.From(ctx).Sees(stored.Org) {
		return nil, notFound("endpoint")
	}
	if stored != nil && !bytes.Equal(stored.CreateDigest, wanted.CreateDigest) {
		return nil, wire.Problemf(wire.IDConflict, "an endpoint was created with this id and other fields; "+
			"use another id, or PATCH that one").In("id")
	}
	return stored, nil
}

// CheckEndpoint finds what is wrong with a new endpoint's fields, but for its URL. It needs no Outbox.
func CheckEndpoint(in wire.NewEndpoint) error {
	_, err := parseEndpoint(auth.With(context.Background(), auth.Unrestricted()), in)
	return err
}

func parseEndpoint(ctx context.Context, in wire.NewEndpoint) (*store.Endpoint, error) {
	wire.Trim(&in.URL, &in.Profile, &in.Scheme, &in.Secret, &in.ID, &in.Alias)
	if err := checkSender(ctx, &in.Org, &in.Account); err != nil {
		return nil, err
	}
	if in.Alias != "" {
		if !in.Imported || in.ID != "" || checkName("alias", in.Alias) != nil {
			return nil, wire.BadField("alias", "is an id from elsewhere, which needs imported and takes the place of id")
		}
		in.ID = IDOfAlias(in.Org, in.Alias)
	}
	id, err := uuid.Parse(cmp.Or(in.ID, uuid.NewString()))
	if err != nil {
		return nil, wire.BadField("id", "must be a UUID")
	}
	profileName := cmp.Or(strings.ToLower(in.Profile), profile.Standard)
	chosen, known := profile.Named(profileName)
	if !known {
		return nil, errUnknownProfile
	}

	e := &store.Endpoint{ID: id.String(), Org: in.Org, Account: in.Account, Spec: chosen.Defaults}
	e.Profile, e.URL = profileName, in.URL
	e.Scheme, err = signer.ParseScheme(cmp.Or(in.Scheme, string(e.Scheme)))
	if err != nil {
		return nil, wire.Invalid(err)
	}
	e.Secret = cmp.Or(in.Secret, signer.NewSecret(e.Scheme))
	change := wire.EndpointChange{
		Name: wire.Some(in.Name), EndpointOptions: in.EndpointOptions, EndpointState: in.EndpointState,
	}
	if err := applyChange(change, e); err != nil {
		return nil, err
	}

	if err := checkStrength(e); err != nil && !in.Imported {
		return nil, err
	}

	// The digest is of the tidied fields, so that their spelling does not count.
	asked := e.Spec
	asked.Secret = in.Secret
	encoded, err := json.Marshal(struct {
		Org, Account string
		store.Spec
		// Only a call that chose the id can be repeated, and so be shown the secret again.
		ChoseID bool
		UID     string `json:",omitempty"`
	}{e.Org, e.Account, asked, in.ID != "", e.UID})
	digest := sha256.Sum256(encoded)
	e.CreateDigest, e.Alias, e.Imported = digest[:], in.Alias, in.Imported
	if in.Disabled {
		e.Status, e.DisabledReason = store.EndpointDisabled, wire.DisabledByHand
	}
	return e, err
}

// checkTarget judges a URL, and with lookUp its DNS answer too. It returns the host.
func (o *Outbox) checkTarget(ctx context.Context, url string, owner policy.Tenant, lookUp bool) (string, error) {
	var check proxy.Attempt
	caller := auth.From(ctx).Name()
	switch {
	case url == "":
		return "", wire.MissingURL()
	case lookUp:
		check = o.config.Pipeline.Check(ctx, url, proxy.Sender{
			Org: owner.Org, Account: owner.Account, Caller: caller,
		})
	default:
		check = proxy.Judge(o.config.Pipeline.Policy().For(caller), url, owner, resolver.Answer{})
	}
	if check.Code != "" {
		return "", wire.Refusal(&check)
	}
	return check.Host, nil
}
