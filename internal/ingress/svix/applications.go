package svix

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// Application is an organization. One that was not made through this API has its own name as its id and its uid.
type Application struct {
	ID        string        `json:"id"`
	UID       *string       `json:"uid"`
	Name      string        `json:"name"`
	Metadata  wire.Metadata `json:"metadata"`
	CreatedAt time.Time     `json:"createdAt"`
	UpdatedAt time.Time     `json:"updatedAt"`
}

type applicationIn struct {
	Name         wire.Optional[string]        `json:"name"`
	UID          wire.Optional[string]        `json:"uid"`
	Metadata     wire.Optional[wire.Metadata] `json:"metadata"`
	ThrottleRate unsupported                  `json:"throttleRate"`
	RateLimit    unsupported                  `json:"rateLimit"`
}

func viewApp(o wire.Organization, err error) (Application, error) {
	if o.Alias == "" {
		o.Alias, o.UID = o.Org, cmp.Or(o.UID, o.Org)
	}
	return Application{o.Alias, orNull(o.UID), cmp.Or(o.Name, o.Org), orEmpty(o.Metadata), o.CreatedAt, o.UpdatedAt}, err
}

// change is for a PATCH, or with whole for a call that replaces every field.
func (in *applicationIn) change(whole bool) (outbox.OrgChange, error) {
	const instead = "give each endpoint a throttleRate, or the organization a rate in the policy"
	change := outbox.OrgChange{Name: in.Name, UID: in.UID, Metadata: in.Metadata}
	change.UID.Given, change.Metadata.Given = in.UID.Given || whole, in.Metadata.Given || whole
	if (whole || in.Name.Given) && strings.TrimSpace(valueOf(in.Name.Value)) == "" {
		return change, wire.BadField("name", "is missing")
	}
	return change, cmp.Or(checkUID("uid", in.UID.Value, "app_"),
		in.ThrottleRate.refuse("throttleRate", instead), in.RateLimit.refuse("rateLimit", instead))
}

func (c *call) findApp(name string) (err error) {
	c.org, err = c.Outbox.OrgKnownAs(c.context(), name)
	if isNotFound(err) {
		return errNoSuchApp
	}
	c.SetOwner(c.org, "")
	return err
}

var errNoSuchApp = wire.Problemf(wire.NotFound, "there is no such application, or it is not one of yours")

// requireApp is for a route that makes the application in its path, if it is missing and in describes it.
func (c *call) requireApp(in *applicationIn) error {
	name := strings.TrimSpace(c.r.PathValue("app_id"))
	switch {
	case c.org != "":
		return nil
	case in == nil:
		return errNoSuchApp
	case strings.TrimSpace(valueOf(in.UID.Value)) != name:
		return wire.BadField("application.uid", "must be the name of the application in the path")
	}
	c.Noteworthy = true
	_, err := c.createApp(in)
	if err != nil && wire.AsProblem(err).Code == wire.IDConflict { // Another call has just made it.
		return c.findApp(name)
	}
	return err
}

func (c *call) createApp(in *applicationIn) (Application, error) {
	change, err := in.change(true)
	if err != nil {
		return Application{}, err
	}
	created, err := c.Outbox.CreateOrg(c.context(), c.newID("app_"), change)
	c.org = created.Org
	c.SetOwner(c.org, "")
	return viewApp(created, err)
}

func (c *call) changeApp(in *applicationIn, whole bool) (Application, error) {
	change, err := in.change(whole)
	if err != nil {
		return Application{}, err
	}
	return viewApp(c.Outbox.ChangeOrg(c.context(), c.org, change))
}

func (s *server) addApplicationRoutes() {
	route(s, operation{pattern: "GET /app", query: []string{"limit", "iterator", "order"}},
		func(c *call, _ *none) (List[Application], error) {
			return list(c, oldestFirst, paged(c,
				func(q outbox.Query) (wire.List[wire.Organization], error) { return s.Outbox.Orgs(c.context(), q) },
				func(o *wire.Organization) (*Application, int, error) {
					app, err := viewApp(*o, nil)
					return &app, 0, err
				}))
		})
	route(s, operation{pattern: "POST /app", status: http.StatusCreated, query: []string{"get_if_exists"}, noteworthy: true},
		func(c *call, in *applicationIn) (Application, error) {
			app, err := c.createApp(in)
			if err == nil || wire.AsProblem(err).Code != wire.IDConflict || !c.flag("get_if_exists") {
				return app, err
			}
			if c.findApp(valueOf(in.UID.Value)) != nil {
				return app, err
			}
			c.status = http.StatusOK
			return viewApp(s.Outbox.ChangeOrg(c.context(), c.org, outbox.OrgChange{}))
		})
	route(s, operation{pattern: "GET /app/{app_id}"}, func(c *call, _ *none) (Application, error) {
		return viewApp(s.Outbox.Org(c.context(), c.org))
	})
	route(s, operation{pattern: "PUT /app/{app_id}", noteworthy: true, makesApp: true},
		func(c *call, in *applicationIn) (Application, error) {
			name := strings.TrimSpace(c.r.PathValue("app_id"))
			in.UID = uidOfPath(in.UID, name, strings.HasPrefix(name, "app_"))
			if c.org != "" {
				return c.changeApp(in, true)
			}
			c.status = http.StatusCreated
			return c.createApp(in)
		})
	route(s, operation{pattern: "PATCH /app/{app_id}", noteworthy: true},
		func(c *call, in *applicationIn) (Application, error) { return c.changeApp(in, false) })
	route(s, operation{pattern: "DELETE /app/{app_id}", status: http.StatusNoContent, noteworthy: true},
		func(c *call, _ *none) (wire.Erased, error) {
			return s.Outbox.Erase(c.context(), wire.Erasure{Org: c.org})
		})
}
