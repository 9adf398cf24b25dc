package portal

import (
	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/outbox"
)

func (p *portal) addDeliveryRoutes() {
	p.page("/deliveries", (*visit).deliveries)
	p.page("/deliveries/{id}", (*visit).delivery)
	p.page("/deliveries/{id}/redeliver", (*visit).delivery)
	p.action("/deliveries/{id}/redeliver", (*visit).redeliver)
}

type deliveriesPage struct {
	pages.Search
	Endpoint pages.Field
}

func (v *visit) deliveries() error {
	endpoints, err := v.Outbox.Endpoints(v.Context(), outbox.Query{Org: v.Session.Org, Limit: "200"}, "")
	if err != nil {
		return err
	}
	options := []string{"", "Any"}
	for _, e := range endpoints.Items {
		options = append(options, e.ID, e.Name)
	}
	found, err := v.Search(outbox.Query{Org: v.Session.Org, Cursor: v.Query.Get("cursor")})
	v.fail(err)
	return v.Show("deliveries", "Deliveries",
		deliveriesPage{found, v.Field("endpoint_id", "Endpoint", "", options...)})
}

func (v *visit) delivery() error {
	return v.ShowDelivery(v.ref(), v.call, "GET /portal/deliveries/{id}")
}

func (v *visit) redeliver() error {
	if err := v.Redeliver(v.ref(), &v.call); err != nil {
		v.fail(err)
		return v.delivery()
	}
	return nil
}
