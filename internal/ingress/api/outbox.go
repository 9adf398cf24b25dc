package api

import (
	"net/http"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// stored adds a route that needs the outbox. Each with an {id} takes ?org=.
func stored[In, Out any](a *API, right auth.Right, op operation, serve func(c *call, in *In) (Out, error)) {
	op.stored = true
	route(a, right, op, serve)
}

func (c *call) reachOutbox() error {
	if c.api.Outbox == nil {
		return wire.Problemf(wire.NotFound, "this route needs a database, and POSTERN_DATABASE_URL is off; "+
			"use /v1/send, or turn it on")
	}
	if org := c.query.Get("org"); org != "" {
		c.Concerns(org, "")
	}
	return nil
}

func listQuery(more ...string) []string {
	return append([]string{"org", "account", "limit", "cursor"}, more...)
}

func (c *call) ref() outbox.Ref { return outbox.Ref{ID: c.r.PathValue("id"), Org: c.query.Get("org")} }

func (c *call) listing() outbox.Query {
	return outbox.Query{
		Org: c.query.Get("org"), Account: c.query.Get("account"), Limit: c.query.Get("limit"),
		Cursor: c.query.Get("cursor"),
	}
}

func (a *API) addDeliveryRoutes() {
	stored(a, auth.Publish, operation{
		pattern: "POST /v1/events", id: "publishEvent", status: http.StatusAccepted,
		summary: "Store an event, with a delivery for each active, matching endpoint",
	}, func(c *call, in *wire.NewEvent) (wire.Published, error) {
		c.Concerns(in.Org, "")
		return a.Outbox.Publish(c.context(), *in, c.traceParent())
	})
	stored(a, auth.Read, operation{
		pattern: "GET /v1/event-types", id: "listEventTypes", query: listQuery(),
		summary: "List the types published so far",
	}, func(c *call, _ *none) (wire.List[wire.EventType], error) {
		return a.Outbox.EventTypes(c.context(), c.listing())
	})
	stored(a, auth.Publish, operation{
		pattern: "POST /v1/deliveries", id: "createDelivery", status: http.StatusAccepted,
		summary: "Store one delivery to a URL, and retry it",
	}, func(c *call, in *wire.NewDelivery) (wire.Delivery, error) {
		c.Concerns(in.Org, in.Account)
		return a.Outbox.Enqueue(c.context(), *in, c.traceParent())
	})
	stored(a, auth.Read, operation{
		pattern: "GET /v1/deliveries", id: "listDeliveries",
		query:   listQuery("endpoint_id", "event_id", "event_type", "status", "since", "until"),
		summary: "List deliveries",
	}, func(c *call, _ *none) (wire.List[wire.DeliveryRow], error) {
		return a.Outbox.Deliveries(c.context(), outbox.DeliveryQuery{
			Query: c.listing(), EndpointID: c.query.Get("endpoint_id"), EventID: c.query.Get("event_id"),
			Status: c.query.Get("status"), Since: c.query.Get("since"),
			Until: c.query.Get("until"), EventType: c.query.Get("event_type"),
		})
	})
	stored(a, auth.Read, operation{
		pattern: "GET /v1/deliveries/{id}", id: "getDelivery",
		summary: "Show a delivery and its attempts",
	}, func(c *call, _ *none) (wire.Delivery, error) { return a.Outbox.Delivery(c.context(), c.ref()) })
	stored(a, auth.Read, operation{
		pattern: "GET /v1/deliveries/{id}/payload", id: "getPayload",
		summary: "Get the bytes that a delivery sends",
	}, a.payload)
	stored(a, auth.Manage, operation{
		pattern: "POST /v1/deliveries/{id}/redeliver", id: "redeliver", status: http.StatusAccepted, managing: true,
		summary: "Make one more attempt now",
	}, func(c *call, _ *none) (wire.Delivery, error) {
		d, err := a.Outbox.Redeliver(c.context(), c.ref())
		c.ActsOn(d.ID, d.Org, d.Account)
		return d, err
	})
}

func (a *API) payload(c *call, _ *none) (none, error) {
	d, err := a.Outbox.Delivery(c.context(), c.ref())
	if err != nil {
		return none{}, err
	}
	c.Reads(&d.DeliveryRow)
	body, contentType, err := a.Outbox.Payload(c.context(), c.ref())
	if err != nil {
		return none{}, err
	}
	// The caller chose these bytes and their type, and this origin serves the console.
	c.w.Header().Set("Content-Type", contentType)
	c.w.Header().Set("Content-Disposition", "attachment")
	c.w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = c.w.Write(body) // Fails only if the caller has left.
	return none{}, nil
}

func (a *API) addAuthorityRoutes() {
	stored(a, auth.Admin, operation{
		pattern: "POST /v1/revocations", id: "revoke", status: http.StatusCreated, managing: true,
		summary: "Suspend an organization, an account, or an account within an organization",
	}, func(c *call, in *wire.NewRevocation) (wire.Revocation, error) {
		r, err := a.Outbox.Revoke(c.context(), *in)
		c.ActsOn(r.ID, r.Org, r.Account)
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
		c.ActsOn(r.ID, r.Org, r.Account)
		return none{}, err
	})
	stored(a, auth.Admin, operation{
		pattern: "POST /v1/erasures", id: "erase", managing: true,
		summary: "Remove an event, or all of an organization",
	}, func(c *call, in *wire.Erasure) (wire.Erased, error) {
		c.Concerns(in.Org, "")
		erased, err := a.Outbox.Erase(c.context(), *in)
		if err == nil && in.EventID.Value != nil {
			c.Line.EventID = strings.TrimSpace(*in.EventID.Value)
		}
		return erased, err
	})
}
