package outbox

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// NewRevocation suspends an organization or an account. With both, that account
// no longer administers that organization.
type NewRevocation struct {
	Org     Optional[string] `json:"org,omitzero" nullable:"false"`
	Account Optional[string] `json:"account,omitzero" nullable:"false"`
}

// Revocation is one that is in force.
type Revocation struct {
	ID        string    `json:"id"`
	Org       string    `json:"org,omitempty"`
	Account   string    `json:"account,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

func viewRevocation(r *store.Revocation) Revocation {
	return Revocation{ID: r.ID, Org: r.Org, Account: r.Account, CreatedAt: r.CreatedAt}
}

// narrowing reads a field whose absence widens what a call does, so that an
// empty or null one, perhaps an unset variable, must not pass for absent.
func narrowing(field string, given Optional[string]) (value string, err error) {
	if given.Value != nil {
		value = strings.TrimSpace(*given.Value)
	}
	if given.Given && value == "" {
		return "", wire.Invalidf("%s: is empty or null; give a value, or leave the field out", field)
	}
	return value, nil
}

func (in NewRevocation) subject() (store.Subject, error) {
	org, orgErr := narrowing("org", in.Org)
	account, accountErr := narrowing("account", in.Account)
	if err := cmp.Or(orgErr, accountErr); err != nil {
		return store.Subject{}, err
	}
	if org == "" && account == "" {
		return store.Subject{}, wire.Invalidf("org, account: give at least one")
	}
	return store.Subject{Org: org, Account: account}, checkSender(new(cmp.Or(org, "any")), &account)
}

func locksOf(subject store.Subject) store.Locks { return store.LockOrg(subject.Org, subject.Account) }

// Revoke cancels what the subject has not sent, and refuses what it sends from
// now on. To revoke a subject twice is to revoke it once.
func (o *Outbox) Revoke(ctx context.Context, in NewRevocation) (Revocation, error) {
	subject, err := in.subject()
	if err != nil {
		return Revocation{}, err
	}
	var revocation *store.Revocation
	err = o.store.Write(ctx, locksOf(subject), func(tx *store.Tx) error {
		if revocation = tx.RevocationOf(subject); revocation == nil {
			revocation = tx.Revoke(subject)
		}
		return nil
	})
	if err != nil {
		return Revocation{}, err
	}
	return viewRevocation(revocation), o.cancelForRevocation(ctx, revocation)
}

func (o *Outbox) cancelForRevocation(ctx context.Context, r *store.Revocation) error {
	return o.changeWaiting(ctx, proxy.Sender{Org: r.Org, Account: r.Account},
		func(tx *store.Tx) bool { return tx.Revocation(r.ID) != nil },
		func(_ *store.Tx, d *store.Delivery) bool {
			finish(d, store.Cancelled)
			return true
		})
}

// Revocations lists those in force.
func (o *Outbox) Revocations(ctx context.Context, query Query) (list List[Revocation], err error) {
	page, err := query.page()
	if err != nil {
		return list, err
	}
	err = o.store.Read(ctx, func(r *store.Reader) error {
		list = newList(r.Revocations(query.subject(), page), page, func(r *store.Revocation) (int64, Revocation) {
			return r.From, viewRevocation(r)
		})
		return nil
	})
	return list, err
}

// Lift ends a revocation, and returns it. What it cancelled stays cancelled.
func (o *Outbox) Lift(ctx context.Context, ref Ref) (Revocation, error) {
	var revocation *store.Revocation
	err := o.store.Read(ctx, func(r *store.Reader) error {
		if revocation = r.Revocation(ref.id()); revocation == nil || !ref.admits(revocation.Org) {
			return notFound("revocation")
		}
		return nil
	})
	if err == nil { // A crash may have cut the first cancelling short.
		err = o.cancelForRevocation(ctx, revocation)
	}
	if err != nil {
		return Revocation{}, err
	}
	return viewRevocation(revocation), o.store.Write(ctx, locksOf(revocation.Subject), func(tx *store.Tx) error {
		if tx.Revocation(revocation.ID) != nil {
			tx.Lift(revocation)
		}
		return nil
	})
}
