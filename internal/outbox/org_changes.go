package outbox

import (
	"cmp"
	"context"
	"reflect"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

// OrgChange sets what is given of an organization, and leaves the rest.
type OrgChange struct {
	Name, UID wire.Optional[string]
	Metadata  wire.Optional[wire.Metadata]
}

// Check finds what is wrong with the fields.
func (c OrgChange) Check() error { return c.apply(new(store.Org)) }

func (c OrgChange) apply(o *store.Org) error {
	err := cmp.Or(
		set(c.Name, &o.Name, "", trimmed), set(c.UID, &o.UID, "", trimmed), set(c.Metadata, &o.Metadata, nil, parseMetadata),
	)
	return cmp.Or(err, checkName("name", o.Name), checkName("uid", o.UID))
}

// DescribeOrg replaces an organization's name and metadata.
func (o *Outbox) DescribeOrg(ctx context.Context, org string, in wire.OrgDescription) (wire.Organization, error) {
	wire.Trim(&org, &in.Org, &in.Alias)
	if in.Org != "" && in.Org != org {
		return wire.Organization{}, wire.BadField("org", "is not the one in the path")
	}
	change := OrgChange{Name: wire.Some(in.Name), Metadata: wire.Some(in.Metadata), UID: in.UID}
	return o.saveOrg(ctx, org, change, func(stored *store.Org) error {
		switch {
		case in.Alias == "" || in.Alias == stored.Alias:
			return nil
		case stored.Alias != "":
			return wire.Problemf(wire.IDConflict, "the organization has another, which cannot be changed").In("alias")
		}
		stored.Alias = in.Alias
		return cmp.Or(may(ctx, auth.Admin), checkName("alias", in.Alias))
	})
}

// ChangeOrg is DescribeOrg for only some fields.
func (o *Outbox) ChangeOrg(ctx context.Context, org string, change OrgChange) (wire.Organization, error) {
	return o.saveOrg(ctx, org, change, func(*store.Org) error { return nil })
}

// CreateOrg makes an organization with an alias that nobody could have guessed. It is named by its uid, unless
// there is none or that name is taken, and then by the alias. A repeat with the same alias gets the same.
func (o *Outbox) CreateOrg(ctx context.Context, alias string, change OrgChange) (wire.Organization, error) {
	org := strings.TrimSpace(*cmp.Or(change.UID.Value, new("")))
	if err := cmp.Or(may(ctx, auth.Manage), change.Check()); err != nil {
		return wire.Organization{}, err
	}
	err := o.store.Read(ctx, func(r *store.Reader) error {
		named := r.Org(org)
		isTaken := named != nil && named.Alias != alias && named.Alias != "" && named.UID != org
		if org == "" || isTaken {
			org = alias
		}
		return nil
	})
	if err != nil {
		return wire.Organization{}, err
	}
	return o.saveOrg(ctx, org, OrgChange{}, func(stored *store.Org) error {
		switch {
		case stored.Seq == 0:
			stored.Alias = alias
			return change.apply(stored)
		case stored.Alias != alias:
			return errNameTaken("uid")
		}
		return nil // A repeat must not undo what has been changed since.
	})
}

func errNameTaken(field string) error {
	return wire.Problemf(wire.IDConflict, "another organization is known by this").In(field)
}

// saveOrg lets prepare see the organization as it is, with no Seq if it is new.
func (o *Outbox) saveOrg(
	ctx context.Context, org string, change OrgChange, prepare func(*store.Org) error,
) (view wire.Organization, err error) {
	if err := cmp.Or(may(ctx, auth.Manage), checkOrg(ctx, &org)); err != nil {
		return view, err
	}
	err = o.store.Write(ctx, store.Locks{Orgs: []string{org}, Other: "organizations' names"}, func(tx *store.Tx) error {
		if tx.Revoked(policy.Tenant{Org: org}) {
			return errRevoked
		}
		stored := cmp.Or(tx.Org(org), &store.Org{Org: org})
		before := *stored
		if err := cmp.Or(prepare(stored), change.apply(stored)); err != nil {
			return err
		}
		// A uid must be a name of the caller's own, or calls that another caller makes for it would come here.
		if err := auth.From(ctx).MayActFor(policy.Tenant{Org: stored.UID}); err != nil && stored.UID != before.UID {
			return err
		}
		for field, name := range map[string]string{"uid": stored.UID, "alias": stored.Alias} {
			if name == "" || name == before.UID || name == before.Alias {
				continue
			}
			if other := tx.OrgKnownAs(name); other != nil && other.Org != org {
				return errNameTaken(field)
			}
		}
		if stored.Seq == 0 || !reflect.DeepEqual(*stored, before) {
			tx.SaveOrg(stored)
		}
		view = viewOrg(stored)
		return nil
	})
	return view, err
}
