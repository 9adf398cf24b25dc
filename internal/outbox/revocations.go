package outbox

import (
	"cmp"
	"context"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

func viewRevocation(r *store.Revocation) wire.Revocation {
	return wire.Revocation{ID: r.ID, Org: r.Org, Account: r.Account, Caller: r.Caller, CreatedAt: r.CreatedAt}
}

// checkExact refuses a name that was meant as a pattern, and would match nothing. A tenant whose name
// really has a "*" is known by what it has stored.
func checkExact(r *store.Reader, who policy.Tenant) error {
	const notAPattern = `has a "*", but this call takes one exact name and no pattern; make it once for each`
	hasEndpoints := func(of policy.Tenant) bool { return len(r.Endpoints(of, "", store.Page{Limit: 1})) > 0 }
	switch {
	case strings.Contains(who.Org, "*") && !hasEndpoints(policy.Tenant{Org: who.Org}) &&
		len(r.EventsAfter(who.Org, 0, 1)) == 0:
		return wire.BadField("org", notAPattern)
	case strings.Contains(who.Account, "*") && !hasEndpoints(policy.Tenant{Account: who.Account}):
		return wire.BadField("account", notAPattern)
	}
	return nil
}

func (o *Outbox) parseRevocation(ctx context.Context, in wire.NewRevocation) (subject store.Subject, err error) {
	var errs [3]error
	subject.Org, errs[0] = narrowing("org", in.Org)
	subject.Account, errs[1] = narrowing("account", in.Account)
	subject.Caller, errs[2] = narrowing("caller", in.Caller)
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return subject, err
	case subject == store.Subject{}:
		return subject, wire.Invalidf("org, account, caller: give at least one")
	case subject.Caller == "":
		return subject, checkSender(ctx, new(cmp.Or(subject.Org, "any")), &subject.Account)
	case subject.Tenant != policy.Tenant{}:
		return subject, wire.BadField("caller", "stands alone; revoke the organization or the account in another call")
	case !o.config.HasCaller(subject.Caller):
		return subject, wire.BadField("caller", "%.256q is not the exact name of one of the policy's callers", subject.Caller)
	case subject.Caller == auth.From(ctx).Name():
		return subject, wire.BadField("caller", "is the one that makes this call, and could not lift its own revocation; "+
			"replace its credential, or revoke it as another administrator")
	}
	return subject, nil
}

func locksOf(subject policy.Tenant) store.Locks { return store.LockOrg(subject.Org, subject.Account) }

// Revoke cancels what the subject has not sent, and refuses what it sends from
// now on. To revoke a subject twice is to revoke it once.
func (o *Outbox) Revoke(ctx context.Context, in wire.NewRevocation) (wire.Revocation, error) {
	if err := may(ctx, auth.Admin); err != nil {
		return wire.Revocation{}, err
	}
	subject, err := o.parseRevocation(ctx, in)
	if err != nil {
		return wire.Revocation{}, err
	}
	ctx = store.WithReserve(ctx)
	var revocation *store.Revocation
	err = o.store.Write(ctx, locksOf(subject.Tenant), func(tx *store.Tx) error {
		revocation = tx.RevocationOf(subject)
		if revocation != nil {
			return nil
		}
		if err := checkExact(&tx.Reader, subject.Tenant); err != nil {
			return err
		}
		if tx.CountRevocations() >= store.MaxRevocations {
			return wire.Problemf(wire.QuotaExceeded, "%d revocations are in force, which is the most; "+
				"delete those of tenants that are gone", store.MaxRevocations)
		}
		revocation = tx.Revoke(subject)
		dispatch.CancelRevoked(tx, revocation)
		return nil
	})
	if err != nil {
		return wire.Revocation{}, err
	}
	_ = o.store.Revocations().Refresh(ctx) // Until that has worked, the copy serves in no outage.
	o.dispatcher.BeginChanges(ctx, revocation.Org, revocation.ID)
	return viewRevocation(revocation), nil
}

// Revocations lists those in force.
func (o *Outbox) Revocations(ctx context.Context, query Query) (list wire.List[wire.Revocation], err error) {
	page, err := query.page(ctx)
	if err != nil {
		return list, err
	}
	err = o.read(ctx, func(r *store.Reader) error {
		list = newList(r.Revocations(query.tenant(), page), page, func(r *store.Revocation) (int64, wire.Revocation) {
			return r.From, viewRevocation(r)
		})
		return nil
	})
	return list, err
}

// Lift ends a revocation, and returns it. What it cancelled stays cancelled.
func (o *Outbox) Lift(ctx context.Context, ref Ref) (wire.Revocation, error) {
	if err := may(ctx, auth.Admin); err != nil {
		return wire.Revocation{}, err
	}
	var revocation *store.Revocation
	err := o.store.Read(ctx, func(r *store.Reader) error {
		revocation = r.Revocation(ref.id())
		if revocation == nil || !ref.admits(ctx, revocation.Org) {
			return notFound("revocation")
		}
		return nil
	})
	if err == nil {
		err = o.dispatcher.FinishChanges(ctx, revocation.Org, revocation.ID)
	}
	if err != nil {
		return wire.Revocation{}, err
	}
	err = o.store.Write(ctx, locksOf(revocation.Tenant), func(tx *store.Tx) error {
		if tx.Revocation(revocation.ID) != nil {
			tx.Lift(revocation)
		}
		return nil
	})
	_ = o.store.Revocations().Refresh(ctx) // As in Revoke.
	return viewRevocation(revocation), err
}
