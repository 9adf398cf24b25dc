package console

import (
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/postern/postern/internal/wire"
)

// localTime is how a datetime-local control writes its value.
const localTime = "2006-01-02T15:04"

func (c *console) addEndpointRoutes() {
	c.stored("GET /ui/endpoints", (*visit).endpoints)
	c.stored("GET /ui/endpoints/new", (*visit).newEndpoint)
	c.action("POST /ui/endpoints/new", (*visit).createEndpoint)
	c.stored("GET /ui/endpoints/{id}", func(v *visit) error { return v.showEndpoint(endpointPage{}) })

	// Each action has a page that asks first, or else is a button of the endpoint's.
	for name, a := range map[string]struct {
		question string
		serve    func(*visit) error
	}{
		"verify": {"", (*visit).verify}, "test": {"", (*visit).test}, "enable": {"", (*visit).enable},
		"disable":       {"Disable this endpoint?", (*visit).disable},
		"rotate-secret": {"Rotate the secret?", (*visit).rotate},
		"recover":       {"Recover missed events", (*visit).recoverMissed},
	} {
		form := func(v *visit) error { return v.ask(name, a.question) }
		if a.question == "" {
			form = func(v *visit) error { return v.showEndpoint(endpointPage{}) }
		}
		c.stored("GET /ui/endpoints/{id}/"+name, form)
		c.action("POST /ui/endpoints/{id}/"+name, onEndpoint(a.serve, form))
	}
}

// onEndpoint looks the endpoint up first, so that the audit line names its
// owner even if the action fails. A failure is shown beside the form.
func onEndpoint(serve, form handler) handler {
	return func(v *visit) error {
		e, err := v.Outbox.Endpoint(v.context(), v.ref())
		if err == nil {
			v.call.Finds(&e)
			err = serve(v)
		}
		if v.call.End(v.status, err); err == nil {
			return nil
		}
		v.fail(err)
		return form(v)
	}
}

func (v *visit) endpoints() error {
	list, err := v.Outbox.Endpoints(v.context(), v.listing(), v.query.Get("status"))
	v.fail(err)
	return show(v, "endpoints", "Endpoints", newTable(v, list.Items, list.NextCursor))
}

type endpointPage struct {
	wire.Endpoint
	Latest table[wire.DeliveryRow]
	// Attempt is that of a test, or of a challenge that failed.
	Attempt *attemptCard
}

func (v *visit) showEndpoint(page endpointPage) (err error) {
	if page.Endpoint, err = v.Outbox.Endpoint(v.context(), v.ref()); err != nil {
		return err
	}
	if page.Latest, err = v.latestDeliveries(page.Org, page.ID); err != nil {
		return err
	}
	if v.Problem != nil && v.Problem.Attempt != nil {
		page.Attempt = &attemptCard{Attempt: *v.Problem.Attempt, Heading: "This attempt"}
	}
	return show(v, "endpoint", page.Name, page)
}

func (v *visit) ask(action, question string) error {
	e, err := v.Outbox.Endpoint(v.context(), v.ref())
	if err != nil {
		return err
	}
	if !v.Form.Has("since") {
		v.Form.Set("since", time.Now().Add(-24*time.Hour).UTC().Format(localTime))
	}
	return show(v, action, question, e)
}

func (v *visit) newEndpoint() error { return show(v, "new-endpoint", "New endpoint", none{}) }

// secretPage needs no further read of the database, whose failure would lose the secret.
type secretPage struct {
	ID string
	wire.Rotated
	Pending bool
}

func (v *visit) createEndpoint() error {
	form := v.Form.Get
	wanted := wire.NewEndpoint{
		Org: form("org"), Account: form("account"), Name: form("name"), URL: form("url"), Profile: form("profile"),
		Scheme: form("scheme"),
		EndpointOptions: wire.EndpointOptions{
			EventTypes: listOf(form("event_types")), RetrySchedule: listOf(form("retry_schedule")),
		},
	}
	if form("verify") != "" {
		wanted.Verify = wire.Some(true)
	}
	e, err := v.Outbox.CreateEndpoint(v.context(), wanted)
	v.call.Concerns(wanted.Org, wanted.Account)
	v.call.ActsOn(e.ID, e.Org, e.Account)
	if v.call.End(http.StatusCreated, err); err != nil {
		v.fail(err)
		return v.newEndpoint()
	}
	if v.status = http.StatusCreated; v.Org != "" {
		v.Org = e.Org
	}
	return show(v, "secret", "Endpoint created", secretPage{
		ID: e.ID, Rotated: wire.Rotated{Secret: e.Secret, PublicKey: e.PublicKey}, Pending: e.Verify,
	})
}

// listOf splits at commas and spaces. An empty text leaves the field out.
func listOf(text string) (list wire.Optional[[]string]) {
	if text == "" {
		return list
	}
	return wire.Some(strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }))
}

// done leads back to the endpoint, unless the action failed.
func (v *visit) done(err error, action string, pairs ...string) error {
	if err != nil {
		return err
	}
	return v.redirect(v.subject(append(pairs, "done", action)...))
}

func (v *visit) verify() error {
	_, err := v.call.Leaves(v.Outbox.VerifyEndpoint(v.context(), v.ref(), ""))
	return v.done(err, "verify")
}

func (v *visit) enable() error {
	_, err := v.call.Leaves(v.Outbox.EnableEndpoint(v.context(), v.ref()))
	return v.done(err, "enable")
}

func (v *visit) disable() error {
	_, err := v.call.Leaves(v.Outbox.DisableEndpoint(v.context(), v.ref()))
	return v.done(err, "disable")
}

func (v *visit) recoverMissed() error {
	since, err := time.Parse(localTime, v.Form.Get("since"))
	if err != nil {
		return wire.BadField("since", "must be a date and a time in UTC, such as 2026-09-25T03:00")
	}
	recovered, err := v.Outbox.Recover(v.context(), v.ref(), wire.Recovery{Since: since.Format(time.RFC3339)})
	return v.done(err, "recover", "queued", strconv.Itoa(recovered.Queued))
}

func (v *visit) test() error {
	sent, err := v.Outbox.TestEndpoint(v.context(), v.ref(), wire.Test{}, "")
	if err != nil {
		return err
	}
	v.Notice = "The test event was delivered."
	return v.showEndpoint(endpointPage{Attempt: &attemptCard{Attempt: sent.Attempt, Heading: "This attempt"}})
}

func (v *visit) rotate() error {
	rotated, err := v.call.Rotates(v.Outbox.RotateSecret(v.context(), v.ref(),
		wire.Rotation{Overlap: v.Form.Get("overlap")}))
	if err != nil {
		return err
	}
	return show(v, "secret", "Secret rotated", secretPage{ID: v.call.Line.Object, Rotated: rotated})
}
