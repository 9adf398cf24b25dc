package api

import (
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
)

func (a *API) addOrgRoutes() {
	stored(a, auth.Manage, operation{
		pattern: "PUT /v1/orgs/{org}", id: "describeOrg", managing: true,
		summary: "Replace an organization's name and metadata",
	}, func(c *call, in *wire.OrgDescription) (wire.Organization, error) {
		c.SetOwner(c.r.PathValue("org"), "")
		return a.Outbox.DescribeOrg(c.context(), c.r.PathValue("org"), *in)
	})
	stored(a, auth.Read, operation{
		pattern: "GET /v1/orgs/{org}", id: "getOrg",
		summary: "Show an organization",
	}, func(c *call, _ *none) (wire.Organization, error) {
		return a.Outbox.Org(c.context(), c.r.PathValue("org"))
	})
	stored(a, auth.Read, operation{
		pattern: "GET /v1/orgs", id: "listOrgs", query: []string{"limit", "cursor"},
		summary: "List the organizations that have an endpoint, an event or a name",
	}, func(c *call, _ *none) (wire.List[wire.Organization], error) {
		return a.Outbox.Orgs(c.context(), c.listing())
	})
	stored(a, auth.Admin, operation{
		pattern: "POST /v1/erasures", id: "erase", managing: true,
		summary: "Remove an event, or all of an organization",
	}, func(c *call, in *wire.Erasure) (wire.Erased, error) {
		c.SetOwner(in.Org, "")
		erased, err := a.Outbox.Erase(c.context(), *in)
		if err == nil && in.EventID.Value != nil {
			c.Line.EventID = strings.TrimSpace(*in.EventID.Value)
		}
		return erased, err
	})
}
