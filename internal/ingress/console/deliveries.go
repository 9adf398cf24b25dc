package console

import (
	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const deliveryRoute = "GET /ui/deliveries/{id}"

func (c *console) addDeliveryRoutes() {
	c.stored("GET /ui/deliveries", (*visit).deliveries)
	c.stored(deliveryRoute, (*visit).delivery)
	c.stored("GET /ui/deliveries/{id}/redeliver", (*visit).backToSubject)
	c.action("POST /ui/deliveries/{id}/redeliver", (*visit).redeliver)
}

func (v *visit) deliveries() error {
	found, err := v.Search(v.listing())
	v.Fail(err)
	return v.Show("deliveries", "Deliveries", found)
}

func (v *visit) latestDeliveries(org, endpointID string) (pages.Table[wire.DeliveryRow], error) {
	list, err := v.Outbox.Deliveries(v.Context(),
		outbox.DeliveryQuery{Query: outbox.Query{Org: org, Limit: latestShown}, EndpointID: endpointID})
	return pages.NewTable(v.Visit, list), err
}

func (v *visit) delivery() error { return v.ShowDelivery(v.ref(), v.call, deliveryRoute) }

func (v *visit) redeliver() error {
	if err := v.Redeliver(v.ref(), &v.call); err != nil {
		v.Fail(err)
		return v.delivery()
	}
	return nil
}
