package svix

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const (
	endpointPath = "/app/{app_id}/endpoint/{endpoint_id}"
	statsPeriod  = 28 * 24 * time.Hour
)

type period struct {
	Since string `json:"since"`
	Until string `json:"until"`
}

type recovery struct {
	ID        string    `json:"id"`
	Status    string    `json:"status"`
	Task      string    `json:"task"`
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
}

type stats struct {
	Success  int  `json:"success"`
	Pending  int  `json:"pending"`
	Sending  int  `json:"sending"`
	Fail     int  `json:"fail"`
	Canceled *int `json:"canceled,omitzero"`
}

// endpointRef finds an endpoint of the application by its uid, or by any of its ids.
func (c *call) endpointRef(name string) (outbox.Ref, error) {
	name = strings.TrimSpace(name)
	if strings.HasPrefix(name, "ep_") {
		return c.ref(outbox.IDOfAlias(c.org, name)), nil
	}
	id, err := c.Outbox.EndpointIDOf(c.context(), c.org, name)
	return c.ref(cmp.Or(id, name)), err
}

func (c *call) readEndpoint(name string) (wire.Endpoint, error) {
	ref, err := c.endpointRef(name)
	if err != nil {
		return wire.Endpoint{}, err
	}
	return c.Outbox.Endpoint(c.context(), ref)
}

func (c *call) endpointInPath() (wire.Endpoint, error) {
	return c.readEndpoint(c.r.PathValue("endpoint_id"))
}

// endpointToManage finds the one in the path, and puts it on the call's line.
func (c *call) endpointToManage() (e wire.Endpoint, err error) {
	ref, err := c.endpointRef(c.r.PathValue("endpoint_id"))
	if err == nil {
		e, err = c.Outbox.EndpointToManage(c.context(), ref)
	}
	c.SetEndpoint(&e)
	return e, err
}

// onEndpoint adds a route that manages the endpoint in its path.
func onEndpoint[In, Out any](s *server, op operation, serve func(c *call, e *wire.Endpoint, in *In) (Out, error)) {
	op.noteworthy = true
	route(s, op, func(c *call, in *In) (out Out, err error) {
		e, err := c.endpointToManage()
		if err != nil {
			return out, err
		}
		return serve(c, &e, in)
	})
}

func (c *call) createEndpoint(in *EndpointIn) (Endpoint, error) {
	wanted, err := in.Native(c.org)
	if err != nil {
		return Endpoint{}, err
	}
	wanted.ID = c.newID("")
	e, err := c.Outbox.CreateEndpoint(c.context(), wanted)
	c.SetObject(e.ID, e.Org, e.Account)
	c.status = http.StatusCreated
	return c.viewEndpoint(e, err)
}

func (c *call) changeEndpoint(e *wire.Endpoint, in *EndpointIn, whole bool) (Endpoint, error) {
	options, err := in.options(whole)
	if err == nil && in.Secret != "" {
		err = wire.BadField("secret", "cannot be changed here; rotate it")
	}
	if err != nil {
		return Endpoint{}, err
	}
	change := wire.EndpointChange{URL: in.URL, EndpointOptions: options}
	if description := options.Description.Value; description != nil && *description != *cmp.Or(e.Description, &e.Name) {
		change.Name = wire.Some(nameOf(*description, *cmp.Or(in.URL.Value, &e.URL)))
	}
	changed, err := c.NoteChanges(c.Outbox.ChangeEndpoint(c.context(), c.ref(e.ID), change))
	disabled := valueOf(in.Disabled.Value)
	// One that waits for its challenge shows as disabled, and a PUT may send it back so.
	wasDisabled := changed.Status == wire.EndpointDisabled || whole && changed.Status == wire.EndpointPending
	if err == nil && (whole || in.Disabled.Value != nil) && disabled != wasDisabled {
		changed, err = c.setDisabled(e, disabled)
	}
	return c.viewEndpoint(changed, err)
}

// setDisabled has a line of its own, by which a restore repeats it.
func (c *call) setDisabled(e *wire.Endpoint, disabled bool) (changed wire.Endpoint, err error) {
	second := c.Call
	if disabled {
		second.Line.Route = audit.SvixDisabling
		changed, err = second.NoteChanges(c.Outbox.DisableEndpoint(c.context(), c.ref(e.ID)))
	} else {
		second.Line.Route = audit.SvixEnabling
		changed, err = second.NoteChanges(c.Outbox.EnableEndpoint(c.context(), c.ref(e.ID), wire.Enabling{}))
	}
	if err != nil {
		// The edit before it has been made, and a restore must know.
		return changed, cmp.Or(c.confirm(nil), second.Confirm(0, err))
	}
	return changed, second.Confirm(http.StatusOK, nil)
}

func (s *server) addEndpointRoutes() {
	route(s, operation{pattern: "GET /app/{app_id}/endpoint", query: []string{"limit", "iterator", "order"}},
		func(c *call, _ *none) (List[Endpoint], error) {
			return list(c, newestFirst, paged(c,
				func(q outbox.Query) (wire.List[wire.Endpoint], error) { return s.Outbox.Endpoints(c.context(), q, "") },
				func(e *wire.Endpoint) (*Endpoint, int, error) {
					view, err := c.viewEndpoint(*e, nil)
					return &view, 0, err
				}))
		})
	route(s, operation{pattern: "POST /app/{app_id}/endpoint", noteworthy: true}, (*call).createEndpoint)
	route(s, operation{pattern: "GET " + endpointPath}, func(c *call, _ *none) (Endpoint, error) {
		return c.viewEndpoint(c.endpointInPath())
	})
	route(s, operation{pattern: "PUT " + endpointPath, noteworthy: true}, func(c *call, in *EndpointIn) (Endpoint, error) {
		e, err := c.endpointToManage()
		name := strings.TrimSpace(c.r.PathValue("endpoint_id"))
		in.UID = uidOfPath(in.UID, name, strings.HasPrefix(name, "ep_") || strings.EqualFold(name, e.ID))
		switch {
		case err == nil:
			return c.changeEndpoint(&e, in, true)
		case !isNotFound(err):
			return Endpoint{}, err
		}
		return c.createEndpoint(in)
	})
	onEndpoint(s, operation{pattern: "PATCH " + endpointPath}, func(c *call, e *wire.Endpoint, in *EndpointIn) (Endpoint, error) {
		return c.changeEndpoint(e, in, false)
	})
	onEndpoint(s, operation{pattern: "DELETE " + endpointPath, status: http.StatusNoContent},
		func(c *call, e *wire.Endpoint, _ *none) (none, error) {
			return none{}, s.Outbox.DeleteEndpoint(c.context(), c.ref(e.ID))
		})
	onEndpoint(s, operation{pattern: "POST " + endpointPath + "/recover", status: http.StatusAccepted},
		func(c *call, e *wire.Endpoint, in *period) (recovery, error) {
			_, err := s.Outbox.Recover(c.context(), c.ref(e.ID), wire.Recovery{Since: in.Since, Until: in.Until, OnlyWanted: true})
			// All is queued by now, but the protocol knows no other status.
			return recovery{wire.NewID("qtask_"), "running", "endpoint.recover", unlessStrict(c, time.Now().UTC())}, err
		})
	route(s, operation{pattern: "GET " + endpointPath + "/stats", query: []string{"since", "until"}}, (*call).endpointStats)
}

func (c *call) endpointStats(*none) (stats, error) {
	ref, refErr := c.endpointRef(c.r.PathValue("endpoint_id"))
	until, err := c.time("until")
	if err := cmp.Or(refErr, err); err != nil {
		return stats{}, err
	}
	since := cmp.Or(c.query.Get("since"), stamp(cmp.Or(until, time.Now()).Add(-statsPeriod)))
	found, err := c.Outbox.EndpointStats(c.context(), ref, since, stamp(until))
	counts := found.Deliveries
	return stats{counts.Delivered, counts.Pending, counts.Retrying, counts.Failed, unlessStrict(c, &counts.Cancelled)}, err
}
