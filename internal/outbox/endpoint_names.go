package outbox

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

// IDOfAlias returns the id of an organization's endpoint that was imported with an alias. One such as
// "ep_" and a UUID's digits stands for that UUID.
func IDOfAlias(org, alias string) string {
	if id, err := uuid.Parse(strings.TrimPrefix(alias, "ep_")); err == nil {
		return id.String()
	}
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(org+"\x00"+alias)).String()
}

// EndpointIDOf returns the id of an organization's endpoint that has a uid, or "". Any caller of that
// organization may ask, since the id gives it nothing without a right.
func (o *Outbox) EndpointIDOf(ctx context.Context, org, uid string) (id string, err error) {
	if !auth.From(ctx).Sees(org) || checkName("uid", uid) != nil {
		return "", nil
	}
	err = o.store.Read(ctx, func(r *store.Reader) error {
		if e := r.EndpointByUID(org, uid); e != nil {
			id = e.ID
		}
		return nil
	})
	return id, err
}

func checkUID(tx *store.Tx, e *store.Endpoint) error {
	if e.UID == "" {
		return nil
	}
	if other := tx.EndpointByUID(e.Org, e.UID); other != nil && other.ID != e.ID {
		return wire.Problemf(wire.IDConflict, "another endpoint of the organization has this").In("uid")
	}
	return nil
}
