package console

import (
	"net/http"

	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/wire"
)

const (
	recoverTitle = "Recover missed events"
	testTitle    = "Send a test event"
)

func (c *console) addEndpointRoutes() {
	c.stored("GET /ui/endpoints", (*visit).endpoints)
	c.stored("GET /ui/endpoints/new", (*visit).newEndpoint)
	c.action("POST /ui/endpoints/new", (*visit).createEndpoint)
	c.stored("GET /ui/endpoints/{id}", (*visit).showEndpoint)

	// Each action has a page that asks first, or else is a button of the endpoint's.
	for name, a := range map[string]struct {
		question string
		serve    func(*visit, *wire.Endpoint) error
	}{
		"verify":        {"", (*visit).verify},
		"test":          {testTitle, (*visit).test},
		"enable":        {"Enable this endpoint?", (*visit).enable},
		"disable":       {"Disable this endpoint?", (*visit).disable},
		"rotate-secret": {"Rotate the secret?", (*visit).rotate},
		"recover":       {recoverTitle, (*visit).recoverMissed},
	} {
		form := func(v *visit) error { return v.ask(name, a.question) }
		if a.question == "" {
			form = (*visit).showEndpoint
		}
		c.stored("GET /ui/endpoints/{id}/"+name, form)
		c.action("POST /ui/endpoints/{id}/"+name, onEndpoint(a.serve, form))
	}
}

// onEndpoint looks the endpoint up first, so that the audit line names its
// owner even if the action fails. A failure is shown beside the form.
func onEndpoint(serve func(*visit, *wire.Endpoint) error, form handler) handler {
	return func(v *visit) error {
		if v.WantsCount() { // That changes nothing.
			return form(v)
		}
		e, err := v.Outbox.Endpoint(v.Context(), v.ref())
		if err == nil {
			v.call.SetEndpoint(&e)
			err = v.call.Admit()
		}
		if err == nil {
			err = serve(v, &e)
		}
		err = v.Confirm(&v.call, err)
		if err == nil {
			return nil
		}
		v.Fail(err)
		return form(v)
	}
}

func (v *visit) endpoints() error {
	list, err := v.Outbox.Endpoints(v.Context(), v.listing(), v.Query.Get("status"))
	v.Fail(err)
	return v.Show("endpoints", "Endpoints", pages.NewTable(v.Visit, list))
}

type endpointPage struct {
	wire.Endpoint
	Latest pages.Table[wire.DeliveryRow]
	// Attempt is that of a test, or of a challenge that failed.
	Attempt *pages.Attempt
	// Missed is what a recovery would send.
	Missed *wire.Recovered
}

func (v *visit) showEndpoint() (err error) {
	var page endpointPage
	page.Endpoint, err = v.Outbox.Endpoint(v.Context(), v.ref())
	if err != nil {
		return err
	}
	page.Latest, err = v.latestDeliveries(page.Org, page.ID)
	if err != nil {
		return err
	}
	return v.Show("endpoint", page.Name, v.withFailedAttempt(page))
}

func (v *visit) withFailedAttempt(page endpointPage) endpointPage {
	if v.Problem != nil && v.Problem.Attempt != nil {
		page.Attempt = pages.ThisAttempt(*v.Problem.Attempt)
		page.Attempt.Endpoint = page.Name
	}
	return page
}

func (v *visit) ask(action, question string) error {
	e, err := v.Outbox.Endpoint(v.Context(), v.ref())
	if err != nil {
		return err
	}
	page := endpointPage{Endpoint: e}
	if (action == "recover" || action == "enable") && v.Problem == nil {
		page.Missed, err = v.CountMissed(&e)
		v.Fail(err)
	}
	return v.Show(action, question, v.withFailedAttempt(page))
}

func (v *visit) newEndpoint() error { return v.Show("new-endpoint", "New endpoint", nil) }

func (v *visit) createEndpoint() error {
	form := v.Form.Get
	wanted := wire.NewEndpoint{
		Org: form("org"), Account: form("account"), Name: form("name"), URL: form("url"), Profile: form("profile"),
		Scheme: form("scheme"),
		EndpointOptions: wire.EndpointOptions{
			EventTypes: v.List("event_types"), Channels: v.List("channels"), RetrySchedule: v.List("retry_schedule"),
		},
	}
	if form("verify") != "" {
		wanted.Verify = wire.Some(true)
	}
	e, err := v.Outbox.CreateEndpoint(v.Context(), wanted)
	v.call.SetOwner(wanted.Org, wanted.Account)
	v.call.SetObject(e.ID, e.Org, e.Account)
	v.call.End(http.StatusCreated, err)
	if err != nil {
		v.Fail(err)
		return v.newEndpoint()
	}
	v.Status = http.StatusCreated
	if v.Org() != "" {
		v.Kept.Set("org", e.Org)
	}
	return v.Show("secret", "Endpoint created", pages.FirstSecret(&e))
}

// done leads back to the endpoint with a notice, unless the action failed.
func (v *visit) done(err error, notice string) error {
	if err != nil {
		return err
	}
	v.Notice = notice
	return v.backToSubject()
}

func (v *visit) verify(*wire.Endpoint) error {
	_, err := v.call.NoteChanges(v.Outbox.VerifyEndpoint(v.Context(), v.ref(), ""))
	return v.done(err, "The receiver answered the challenge.")
}

func (v *visit) enable(*wire.Endpoint) error {
	_, err := v.call.NoteChanges(v.Enable(v.ref(), "The endpoint is enabled, and its failure count is reset."))
	return v.done(err, v.Notice)
}

func (v *visit) disable(*wire.Endpoint) error {
	_, err := v.call.NoteChanges(v.Outbox.DisableEndpoint(v.Context(), v.ref()))
	return v.done(err, "The endpoint is disabled, and its waiting deliveries are cancelled.")
}

func (v *visit) recoverMissed(e *wire.Endpoint) error {
	if err := v.Recover(e); err != nil {
		return err
	}
	return v.backToSubject()
}

func (v *visit) test(e *wire.Endpoint) error {
	attempt, err := v.Test(v.ref())
	if err != nil {
		return err
	}
	attempt.Endpoint = e.Name
	return v.Show("test", testTitle, endpointPage{Endpoint: *e, Attempt: attempt})
}

func (v *visit) rotate(e *wire.Endpoint) error {
	rotated, err := v.call.NoteRotation(v.Outbox.RotateSecret(v.Context(), v.ref(),
		wire.Rotation{Overlap: v.Form.Get("overlap")}))
	if err != nil {
		return err
	}
	return v.Show("secret", "Secret rotated", pages.Secret{ID: e.ID, Rotated: rotated})
}
