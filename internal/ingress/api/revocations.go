package api

import (
	"net/http"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
)

func (a *API) addRevocationRoutes() {
	stored(a, auth.Admin, operation{
		pattern: "POST /v1/revocations", id: "revoke", status: http.StatusCreated, managing: true,
		summary: "Suspend an organization, an account, an account within an organization, or a caller",
	}, func(c *call, in *wire.NewRevocation) (wire.Revocation, error) {
		r, err := a.Outbox.Revoke(c.context(), *in)
		c.SetObject(r.ID, r.Org, r.Account)
		c.Line.RevokedCaller = r.Caller
		return r, err
	})
	stored(a, auth.Read, operation{
		pattern: "GET /v1/revocations", id: "listRevocations", query: listQuery(),
		summary: "List the revocations in force",
	}, func(c *call, _ *none) (wire.List[wire.Revocation], error) {
		return a.Outbox.Revocations(c.context(), c.listing())
	})
	stored(a, auth.Admin, operation{
		pattern: "DELETE /v1/revocations/{id}", id: "liftRevocation", status: http.StatusNoContent, managing: true,
		summary: "End a revocation",
	}, func(c *call, _ *none) (none, error) {
		r, err := a.Outbox.Lift(c.context(), c.ref())
		c.SetObject(r.ID, r.Org, r.Account)
		c.Line.RevokedCaller = r.Caller
		return none{}, err
	})
}
