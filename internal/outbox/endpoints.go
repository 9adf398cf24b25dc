package outbox

import (
	"context"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

func findEndpoint(ctx context.Context, r *store.Reader, ref Ref) (*store.Endpoint, error) {
	e := r.Endpoint(ref.id())
	if e == nil || !ref.admits(ctx, e.Org) {
		return nil, notFound("endpoint")
	}
	return e, nil
}

// unreadable is the problem of a row that does not open.
func unreadable(what, wayOut string) error {
	return wire.Problemf(wire.WrongState, "what is stored of this %s is damaged, or under a master key that Postern "+
		"lacks; if the operator cannot mend that, %s", what, wayOut).Because(wire.RowUnreadable)
}

var errUnreadableEndpoint = unreadable("endpoint", "delete it and create it again")

// loadEndpoint is for a caller that has the right to manage.
func (o *Outbox) loadEndpoint(ctx context.Context, ref Ref) (e *store.Endpoint, err error) {
	if err := may(ctx, auth.Manage); err != nil {
		return nil, err
	}
	err = o.store.Read(ctx, func(r *store.Reader) (err error) {
		e, err = findEndpoint(ctx, r, ref)
		return err
	})
	return e, err
}

// loadToManage is loadEndpoint for a call that changes it, or spends what is its account's.
func (o *Outbox) loadToManage(ctx context.Context, ref Ref) (*store.Endpoint, error) {
	e, err := o.loadEndpoint(ctx, ref)
	if err != nil {
		return nil, err
	}
	return e, auth.From(ctx).MayActFor(e.Owner())
}

// withEndpoint runs fn in a write that holds the locks of the endpoint's owner.
func (o *Outbox) withEndpoint(
	ctx context.Context, ref Ref, fn func(*store.Tx, *store.Endpoint) error,
) (*store.Endpoint, error) {
	before, err := o.loadToManage(ctx, ref)
	if err != nil {
		return nil, err
	}
	var e *store.Endpoint
	err = o.store.Write(ctx, store.LockOrg(before.Org, before.Account), func(tx *store.Tx) (err error) {
		e = tx.Endpoint(before.ID)
		if e == nil || e.Seq != before.Seq {
			return notFound("endpoint")
		}
		return fn(tx, e)
	})
	return e, err
}

// asOwner is withEndpoint for what a revoked owner may not do.
func (o *Outbox) asOwner(
	ctx context.Context, ref Ref, fn func(*store.Tx, *store.Endpoint) error,
) (*store.Endpoint, error) {
	return o.withEndpoint(ctx, ref, func(tx *store.Tx, e *store.Endpoint) error {
		if tx.Revoked(e.Owner()) {
			return errRevoked
		}
		if e.Unreadable {
			return errUnreadableEndpoint
		}
		return fn(tx, e)
	})
}

// Endpoint returns one endpoint.
func (o *Outbox) Endpoint(ctx context.Context, ref Ref) (view wire.Endpoint, err error) {
	err = o.read(ctx, func(r *store.Reader) error {
		e, err := findEndpoint(ctx, r, ref)
		if err == nil {
			view = viewEndpoint(e)
			view.OwnerRevoked = r.Revoked(e.Owner())
		}
		return err
	})
	return view, err
}

// EndpointToManage is Endpoint for a caller that is about to change it, and need not have the right to read.
func (o *Outbox) EndpointToManage(ctx context.Context, ref Ref) (wire.Endpoint, error) {
	return viewUnlessError(o.loadEndpoint(ctx, ref))
}

// Endpoints lists endpoints, of one status unless that is empty.
func (o *Outbox) Endpoints(ctx context.Context, query Query, status string) (list wire.List[wire.Endpoint], err error) {
	page, err := query.page(ctx)
	if err != nil {
		return list, err
	}
	wanted, err := parseStatus(status, store.EndpointPending, store.EndpointActive, store.EndpointDisabled)
	if err != nil {
		return list, err
	}
	err = o.read(ctx, func(r *store.Reader) error {
		revoked := map[policy.Tenant]bool{}
		list = newList(r.Endpoints(query.tenant(), wanted, page), page, func(e *store.Endpoint) (int64, wire.Endpoint) {
			view := viewEndpoint(e)
			if _, known := revoked[e.Owner()]; !known {
				revoked[e.Owner()] = r.Revoked(e.Owner())
			}
			view.OwnerRevoked = revoked[e.Owner()]
			return e.Seq, view
		})
		return nil
	})
	return list, err
}

// ChangeEndpoint applies a PATCH.
func (o *Outbox) ChangeEndpoint(ctx context.Context, ref Ref, change wire.EndpointChange) (wire.Endpoint, error) {
	before, err := o.loadToManage(ctx, ref)
	if err != nil {
		return wire.Endpoint{}, err
	}
	url, tokenURL := before.URL, newTokenURL(change.EndpointOptions, before.OAuth2)
	if change.URL.Given {
		url = ""
		if change.URL.Value != nil {
			url = strings.TrimSpace(*change.URL.Value)
		}
	}
	host, err := o.checkNewTargets(ctx, before, url, tokenURL)
	if err == nil {
		err = o.checkAhead(ctx, before.Org, change.EndpointOptions)
	}
	if err != nil {
		return wire.Endpoint{}, err
	}
	var changed []string
	e, err := o.asOwner(ctx, ref, func(tx *store.Tx, e *store.Endpoint) error {
		if err := o.checkMove(change, host, e); err != nil {
			return err
		}
		was, wasHost := viewEndpoint(e), e.Host
		if err := applyChange(change, e); err != nil {
			return err
		}
		if err := checkUID(tx, e); err != nil {
			return err
		}
		if was.Filter != "" && was.Filter != e.Filter {
			tx.KeepFilter(e, was.Filter)
		}
		moved := change.URL.Given && url != e.URL
		if moved {
			e.URL, e.Host, e.Verified = url, host, false
			dispatch.ForgetFailures(tx, e)
		}
		if e.Status != store.EndpointDisabled {
			dispatch.Enable(tx, e)
		}
		tx.SaveEndpoint(e)
		if was.Status == wire.EndpointPending || wasHost != e.Host {
			dispatch.Follow(tx, e)
		}
		changed = change.Changed(was, viewEndpoint(e))
		return nil
	})
	if err == nil {
		o.dispatcher.BeginChanges(ctx, e.Org, e.ID)
	}
	view, err := viewUnlessError(e, err)
	view.Changed = changed
	return view, err
}

// checkNewTargets returns the host of url.
func (o *Outbox) checkNewTargets(ctx context.Context, e *store.Endpoint, url, tokenURL string) (string, error) {
	if url == e.URL && tokenURL == "" {
		return e.Host, nil
	}
	// A revoked owner causes no lookup.
	_, err := o.asOwner(ctx, Ref{ID: e.ID, Org: e.Org}, func(*store.Tx, *store.Endpoint) error { return nil })
	host := e.Host
	if err == nil && url != e.URL {
		host, err = o.checkTarget(ctx, url, e.Owner(), true)
	}
	if err == nil {
		err = o.checkTokenURL(ctx, tokenURL, e.Owner(), true)
	}
	return host, err
}
