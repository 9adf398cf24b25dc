package portal

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const (
	latestShown  = "10"
	recoverTitle = "Recover missed events"
)

var errAnothers = wire.Problemf(wire.CallerRefused, "This belongs to another user, who alone can change it.")

func (p *portal) addEndpointRoutes() {
	for _, path := range []string{"/{$}", "/endpoints"} {
		p.page(path, (*visit).endpoints)
	}
	p.page("/endpoints/new", (*visit).newEndpoint)
	p.action("/endpoints/new", (*visit).createEndpoint)
	p.page("/endpoints/{id}", func(v *visit) error {
		e, err := v.Outbox.Endpoint(v.Context(), v.ref())
		if err != nil {
			return err
		}
		return v.showEndpoint(&endpointPage{Endpoint: e})
	})
	p.addForms(map[string]form{
		"verify":        {submit: (*visit).verify},
		"resume":        {title: "Resume this endpoint?", prepare: (*visit).countMissed, submit: (*visit).resume},
		"test":          {title: "Send a test event", submit: (*visit).test},
		"pause":         {title: "Pause this endpoint?", submit: (*visit).pause},
		"delete":        {title: "Delete this endpoint?", submit: (*visit).delete},
		"recover":       {title: recoverTitle, prepare: (*visit).countMissed, submit: (*visit).recoverMissed},
		"rotate-secret": {title: "Rotate the secret?", submit: (*visit).rotate},
	})
}

// endpointPage is the data of an endpoint's page, and of each of its forms.
type endpointPage struct {
	wire.Endpoint
	Latest    pages.Table[wire.DeliveryRow]
	Catalogue []wire.CatalogueEntry
	// Attempt is that of a test, or of a challenge that failed.
	Attempt *pages.Attempt
	Preview *preview
	// AsksToShowCertificate is set if a new token server would be shown the client certificate.
	AsksToShowCertificate bool
	// Missed is what a recovery would send.
	Missed *wire.Recovered
}

// form is one thing that can be done to an endpoint. Its path ends in its name, which is its template's too.
type form struct {
	// title is empty for a button of the endpoint's own page.
	title string
	// values, if set, are what the form starts with.
	values func(*endpointPage) url.Values
	// prepare, if set, adds to the page before the form is first shown.
	prepare func(*visit, *endpointPage) error
	// submit answers the visit, or returns the problem to show beside the form.
	submit func(*visit, *endpointPage) error
}

func (p *portal) addForms(forms map[string]form) {
	for name, f := range forms {
		p.page("/endpoints/{id}/"+name, func(v *visit) error { return v.openForm(name, f) })
		p.action("/endpoints/{id}/"+name, func(v *visit) error { return v.takeForm(name, f) })
	}
}

func (v *visit) openForm(name string, f form) error {
	page, err := v.endpointToChange()
	if err != nil {
		return err
	}
	if f.values != nil {
		v.Form = f.values(page)
		v.Form.Set(wasField, digests(v.Form))
	}
	if f.prepare != nil {
		v.fail(f.prepare(v, page))
	}
	return v.showForm(name, f.title, page)
}

func (v *visit) takeForm(name string, f form) error {
	page, err := v.endpointToChange()
	if err := cmp.Or(err, v.call.Admit()); err != nil {
		v.call.End(0, err)
		return err
	}
	err = v.reconcile(f, page)
	if err == nil {
		err = f.submit(v, page)
	}
	if page.Preview == nil && page.Missed == nil { // A preview or a count changes nothing.
		err = v.Confirm(&v.call, err)
	}
	if err == nil {
		return nil
	}
	v.fail(err)
	if v.Problem.Attempt != nil {
		page.Attempt = pages.ThisAttempt(*v.Problem.Attempt)
	}
	return v.showForm(name, f.title, page)
}

func (v *visit) endpointToChange() (*endpointPage, error) {
	e, err := v.Outbox.Endpoint(v.Context(), v.ref())
	v.call.SetEndpoint(&e)
	switch {
	case err != nil:
		return nil, err
	case v.ReadOnly():
		return nil, errReadOnly
	case !v.MayChange(e.Account):
		return nil, errAnothers
	}
	catalogue, err := v.offeredTypes()
	return &endpointPage{Endpoint: e, Catalogue: catalogue.Items}, err
}

func (v *visit) showForm(name, title string, page *endpointPage) error {
	if title == "" {
		return v.showEndpoint(page)
	}
	return v.Show(name, title, page)
}

func (v *visit) showEndpoint(page *endpointPage) error {
	list, err := v.Outbox.Deliveries(v.Context(), outbox.DeliveryQuery{
		Query: outbox.Query{Org: v.Session.Org, Limit: latestShown}, EndpointID: page.ID,
	})
	if err != nil {
		return err
	}
	page.Latest = pages.NewTable(v.Visit, list)
	return v.Show("endpoint", page.Name, page)
}

func (v *visit) endpoints() error {
	list, err := v.Outbox.Endpoints(v.Context(), outbox.Query{Org: v.Session.Org, Cursor: v.Query.Get("cursor")}, "")
	if err != nil {
		return err
	}
	return v.Show("endpoints", "Endpoints", pages.NewTable(v.Visit, list))
}

func (v *visit) newEndpoint() error {
	if v.ReadOnly() {
		return errReadOnly
	}
	catalogue, err := v.offeredTypes()
	if err != nil {
		return err
	}
	return v.Show("new-endpoint", "Add an endpoint", &endpointPage{
		Endpoint: wire.Endpoint{Profile: v.Session.Profile}, Catalogue: catalogue.Items,
	})
}

// createEndpoint takes from the form only what is the customer's to choose.
func (v *visit) createEndpoint() error {
	e, err := v.Outbox.CreateEndpoint(v.Context(), wire.NewEndpoint{
		Org: v.Session.Org, Account: v.Session.Account, Profile: v.Session.Profile,
		Name: v.Form.Get("name"), URL: v.Form.Get("url"),
		EndpointOptions: wire.EndpointOptions{EventTypes: v.chosenTypes(), Channels: v.List("channels")},
	})
	v.call.SetObject(e.ID, e.Org, e.Account)
	v.call.End(http.StatusCreated, err)
	if err != nil {
		v.fail(err)
		return v.newEndpoint()
	}
	v.Status = http.StatusCreated
	return v.Show("secret", "Endpoint added", pages.FirstSecret(&e))
}
