package outbox

import (
	"context"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const maxMetadataBytes = 4 << 10

var errNoSuchOrg = wire.Problemf(wire.NotFound, "has no endpoint, event or name, or is not one of yours").In("org")

func parseMetadata(given wire.Metadata) (store.Metadata, error) {
	size := 0
	for key, value := range given {
		size += len(key) + len(value)
	}
	if size > maxMetadataBytes {
		return nil, wire.BadField("metadata", "has %d bytes of keys and values, and %d are the most", size, maxMetadataBytes)
	}
	if len(given) == 0 {
		return nil, nil
	}
	return store.Metadata(given), nil
}

func viewOrg(o *store.Org) wire.Organization {
	return wire.Organization{
		Org: o.Org, Name: o.Name, Metadata: wire.Metadata(o.Metadata), UID: o.UID, Alias: o.Alias,
		CreatedAt: o.CreatedAt, UpdatedAt: o.UpdatedAt,
	}
}

// maxKnownNames bounds the names whose organizations are remembered.
const maxKnownNames = 1 << 12

type knownName struct {
	org     string
	version store.Version
}

// OrgKnownAs returns the organization that has a name as its alias or uid, or as its own if it has no alias.
// Any caller of that organization may ask, since the answer gives it nothing without a right.
func (o *Outbox) OrgKnownAs(ctx context.Context, name string) (org string, err error) {
	name = strings.TrimSpace(name)
	known, _ := o.knownNames.Get(name)
	if known.version.Outdated() && checkName("", name) == nil {
		known = knownName{version: o.store.OrgNamesVersion()}
		err = o.store.Peek(ctx, func(r *store.Reader) error {
			if found := r.OrgKnownAs(name); found != nil {
				known.org = found.Org
				o.knownNames.Add(name, known)
			}
			return nil
		})
	}
	if err == nil && (known.org == "" || !auth.From(ctx).Sees(known.org)) {
		return "", errNoSuchOrg
	}
	return known.org, err
}

// Org returns one organization.
func (o *Outbox) Org(ctx context.Context, org string) (view wire.Organization, err error) {
	org = strings.TrimSpace(org)
	err = o.read(ctx, func(r *store.Reader) error {
		var found *store.Org
		if (proxy.Sender{Org: org}).Validate() == nil && auth.From(ctx).Sees(org) {
			found = r.Org(org)
		}
		if found == nil {
			return errNoSuchOrg
		}
		view = viewOrg(found)
		return nil
	})
	return view, err
}

// Orgs lists those that the caller may see.
func (o *Outbox) Orgs(ctx context.Context, query Query) (list wire.List[wire.Organization], err error) {
	page, err := query.parsePage()
	if err != nil {
		return list, err
	}
	err = o.read(ctx, func(r *store.Reader) error {
		list = newList(r.Orgs(page, auth.From(ctx).Sees), page, func(o *store.Org) (int64, wire.Organization) {
			return o.Seq, viewOrg(o)
		})
		return nil
	})
	return list, err
}
