package api

import (
	"net/http"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
)

func (a *API) addCatalogueRoutes() {
	stored(a, auth.Admin, operation{
		pattern: "PUT /v1/event-types/{type}", id: "describeEventType", managing: true,
		summary: "Put a type into the catalogue that customers choose from",
	}, func(c *call, in *wire.TypeDescription) (wire.CatalogueEntry, error) {
		entry, err := a.Outbox.DescribeType(c.context(), c.r.PathValue("type"), *in)
		c.SetObject(entry.Type, "", "")
		return entry, err
	})
	stored(a, auth.Read, operation{
		pattern: "GET /v1/event-types/{type}", id: "getEventType",
		summary: "Show a type of the catalogue, with its example",
	}, func(c *call, _ *none) (wire.CatalogueEntry, error) {
		return a.Outbox.CatalogueEntry(c.context(), c.r.PathValue("type"))
	})
	stored(a, auth.Admin, operation{
		pattern: "DELETE /v1/event-types/{type}", id: "forgetEventType", status: http.StatusNoContent, managing: true,
		summary: "Take a type out of the catalogue",
	}, func(c *call, _ *none) (none, error) {
		name, err := a.Outbox.ForgetType(c.context(), c.r.PathValue("type"))
		c.SetObject(name, "", "")
		return none{}, err
	})
	stored(a, auth.Read, operation{
		pattern: "GET /v1/catalogue", id: "listCatalogue",
		summary: "List all of the catalogue",
	}, func(c *call, _ *none) (wire.List[wire.CatalogueEntry], error) { return a.Outbox.Catalogue(c.context()) })
}
