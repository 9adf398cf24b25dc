package api

import (
	"net/http"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

func (a *API) addPortalRoutes() {
	stored(a, auth.Manage, operation{
		pattern: "POST /v1/portal-links", id: "createPortalLink", status: http.StatusCreated, managing: true,
		summary: "Make a link that signs a customer in to the portal, once",
	}, func(c *call, in *wire.NewPortalLink) (wire.PortalLink, error) {
		c.SetOwner(in.Org, "")
		if a.PortalLinkPrefix == "" {
			return wire.PortalLink{}, wire.Problemf(wire.NotFound,
				"the portal is off; set POSTERN_PORTAL_LISTEN and POSTERN_PORTAL_URL")
		}
		session, token, err := a.Outbox.CreatePortalLink(c.context(), *in)
		c.SetObject(session.ID, session.Org, session.Account)
		return wire.PortalLink{URL: a.PortalLinkPrefix + token, ExpiresAt: session.EndsAt}, err
	})
	stored(a, auth.Manage, operation{
		pattern: "DELETE /v1/portal-links", id: "endPortalSessions", status: http.StatusNoContent, managing: true,
		query:   []string{"org", "account"},
		summary: "End the links and sessions of an organization, which must be given",
	}, func(c *call, _ *none) (none, error) {
		who := policy.Tenant{Org: c.query.Get("org"), Account: c.query.Get("account")}
		c.SetOwner(who.Org, who.Account)
		return none{}, a.Outbox.EndPortalSessions(c.context(), who)
	})
}
