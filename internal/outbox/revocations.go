package outbox

import (
	"cmp"
	"context"
	"strings"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

func viewRevocation(r *store.Revocation) wire.Revocation {
	return wire.Revocation{ID: r.ID, Org: r.Org, Account: r.Account, CreatedAt: r.CreatedAt}
}

// narrowing reads a field whose absence widens what a call does, so that an
// empty or null one, perhaps an unset variable, must not pass for absent.
func narrowing(field string, given wire.Optional[string]) (value string, err error) {
	if given.Value != nil {
		value = strings.TrimSpace(*given.Value)
	}
	if given.Given && value == "" {
		return "", wire.BadField(field, "is empty or null; give a value, or leave the field out")
	}
	return value, nil
}

func parseRevocation(ctx context.Context, in wire.NewRevocation) (policy.Tenant, error) {
	org, orgErr := narrowing("org", in.Org)
	account, accountErr := narrowing("account", in.Account)
	if err := cmp.Or(orgErr, accountErr); err != nil {
		return policy.Tenant{}, err
	}
	if org == "" && account == "" {
		return policy.Tenant{}, wire.Invalidf("org, account: give at least one")
	}
	return policy.Tenant{Org: org, Account: account}, checkSender(ctx, new(cmp.Or(org, "any")), &account)
}

func locksOf(subject policy.Tenant) store.Locks { return store.LockOrg(subject.Org, subject.Account) }

// Revoke cancels what the subject has not sent, and refuses what it sends from
// now on. To revoke a subject twice is to revoke it once.
func (o *Outbox) Revoke(ctx context.Context, in wire.NewRevocation) (wire.Revocation, error) {
	subject, err := parseRevocation(ctx, in)
	if err != nil {
		return wire.Revocation{}, err
	}
	ctx = store.WithReserve(ctx)
	var revocation *store.Revocation
	err = o.store.Write(ctx, locksOf(subject), func(tx *store.Tx) error {
		if revocation = tx.RevocationOf(subject); revocation == nil {
			revocation = tx.Revoke(subject)
		}
		return nil
	})
	if err != nil {
		return wire.Revocation{}, err
	}
	return viewRevocation(revocation), o.dispatcher.CancelForRevocation(ctx, revocation)
}

// Revocations lists those in force.
func (o *Outbox) Revocations(ctx context.Context, query Query) (list wire.List[wire.Revocation], err error) {
	page, err := query.page(ctx)
	if err != nil {
		return list, err
	}
	err = o.store.Read(ctx, func(r *store.Reader) error {
		list = newList(r.Revocations(query.tenant(), page), page, func(r *store.Revocation) (int64, wire.Revocation) {
			return r.From, viewRevocation(r)
		})
		return nil
	})
	return list, err
}

// Lift ends a revocation, and returns it. What it cancelled stays cancelled.
func (o *Outbox) Lift(ctx context.Context, ref Ref) (wire.Revocation, error) {
	var revocation *store.Revocation
	err := o.store.Read(ctx, func(r *store.Reader) error {
		if revocation = r.Revocation(ref.id()); revocation == nil || !ref.admits(ctx, revocation.Org) {
			return notFound("revocation")
		}
		return nil
	})
	if err == nil { // A crash may have cut the first cancelling short.
		err = o.dispatcher.CancelForRevocation(ctx, revocation)
	}
	if err != nil {
		return wire.Revocation{}, err
	}
	return viewRevocation(revocation), o.store.Write(ctx, locksOf(revocation.Tenant), func(tx *store.Tx) error {
		if tx.Revocation(revocation.ID) != nil {
			tx.Lift(revocation)
		}
		return nil
	})
}
