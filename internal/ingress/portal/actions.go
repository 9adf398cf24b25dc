package portal

import (
	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/wire"
)

// done leads back to the endpoint with a notice, unless the action failed.
func (v *visit) done(page *endpointPage, err error, notice string) error {
	if err != nil {
		return err
	}
	v.Notice = notice
	return v.Redirect(v.Link("/endpoints/" + page.ID))
}

func (v *visit) verify(page *endpointPage) error {
	err := v.bounds.send(v.Context(), &v.Session, func() error {
		_, err := v.call.NoteChanges(v.Outbox.VerifyEndpoint(v.Context(), v.ref(), ""))
		return err
	})
	return v.done(page, err, "Your receiver answered the challenge, and gets events from now on.")
}

func (v *visit) test(page *endpointPage) error {
	return v.bounds.send(v.Context(), &v.Session, func() (err error) {
		page.Attempt, err = v.Test(v.ref())
		if err != nil {
			return err
		}
		return v.Show("test", "Send a test event", page)
	})
}

func (v *visit) pause(page *endpointPage) error {
	_, err := v.call.NoteChanges(v.Outbox.DisableEndpoint(v.Context(), v.ref()))
	return v.done(page, err, "The endpoint is paused.")
}

func (v *visit) resume(page *endpointPage) (err error) {
	enable := func() error {
		_, err := v.call.NoteChanges(v.Enable(v.ref(), "The endpoint is resumed."))
		return err
	}
	if v.EnablesWithRecovery() {
		err = v.bounds.scan(v.Context(), page.Org, enable)
	} else {
		err = enable()
	}
	return v.done(page, err, v.Notice)
}

func (v *visit) countMissed(page *endpointPage) error {
	return v.bounds.scan(v.Context(), page.Org, func() (err error) {
		page.Missed, err = v.CountMissed(&page.Endpoint)
		return err
	})
}

func (v *visit) delete(*endpointPage) error {
	if err := v.Outbox.DeleteEndpoint(v.Context(), v.ref()); err != nil {
		return err
	}
	v.Notice = "The endpoint is deleted."
	return v.Redirect(v.Link("/"))
}

func (v *visit) recoverMissed(page *endpointPage) error {
	if !v.WantsCount() {
		err := v.bounds.scan(v.Context(), page.Org, func() error { return v.Recover(&page.Endpoint) })
		return v.done(page, err, v.Notice)
	}
	if err := v.countMissed(page); err != nil {
		return err
	}
	return v.Show("recover", recoverTitle, page)
}

func (v *visit) rotate(page *endpointPage) error {
	rotated, err := v.call.NoteRotation(v.Outbox.RotateSecret(v.Context(), v.ref(),
		wire.Rotation{Overlap: v.Form.Get("overlap")}))
	if err != nil {
		return err
	}
	return v.Show("secret", "Secret rotated", pages.Secret{ID: page.ID, Rotated: rotated})
}
