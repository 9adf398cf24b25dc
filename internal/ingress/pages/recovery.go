package pages

import (
	"fmt"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// Recovery reads the template "recovery-fields". A customer gets only what the endpoint wanted at the
// time, and so does an operator who does not ask for more.
func (v *Visit) Recovery(e *wire.Endpoint) (wire.Recovery, error) {
	since, err := v.timeIn("since")
	// East of Greenwich a local time gives this, and would recover nothing without a word.
	if now := time.Now(); since.After(now) {
		err = wire.BadField("since", "is in the future; times are in UTC, and it is now %s", stamp(now))
	}
	if err == nil && since.IsZero() {
		since, err = v.startOf("period")
		if since.Before(e.CreatedAt) {
			since = e.CreatedAt
		}
	}
	return wire.Recovery{
		Since: since.Format(time.RFC3339Nano), OnlyWanted: v.Form.Get("unwanted") == "" || v.site.config.Customers,
	}, err
}

// Choice stands for what the form of a recovery now asks for. A form that shows a count sends it back as "counted".
func (v *Visit) Choice() string {
	return v.Form.Get("period") + "/" + v.Form.Get("since") + "/" + v.Form.Get("unwanted")
}

// WantsCount reports whether that form is to be shown with a count, and not carried out: its Count
// button was pressed, or the count that it showed was of another period.
func (v *Visit) WantsCount() bool {
	return v.Form.Get("do") == "count" || v.Form.Has("counted") && v.Form.Get("counted") != v.Choice()
}

// CountMissed says what [Visit.Recover] would do.
func (v *Visit) CountMissed(e *wire.Endpoint) (*wire.Recovered, error) {
	period, err := v.Recovery(e)
	if err != nil {
		return nil, err
	}
	period.DryRun = true
	counts, err := v.site.config.Outbox.Recover(v.Context(), outbox.Ref{ID: e.ID, Org: e.Org}, period)
	if err != nil {
		return nil, err
	}
	return &counts, nil
}

// Recover carries out the form that [Visit.Recovery] reads, and sets the notice.
func (v *Visit) Recover(e *wire.Endpoint) error {
	period, err := v.Recovery(e)
	if err != nil {
		return err
	}
	recovered, err := v.site.config.Outbox.Recover(v.Context(), outbox.Ref{ID: e.ID, Org: e.Org}, period)
	if err == nil || recovered.Queued+recovered.Hastened > 0 { // A full backlog may have ended it halfway.
		v.Notice = recoveryNotice(recovered)
	}
	return err
}

// EnablesWithRecovery reports whether the form of the template "enabling" asks for what the endpoint missed.
func (v *Visit) EnablesWithRecovery() bool { return v.Form.Get("do") != "skip" }

// Enable carries out that form, and sets the notice, which starts with done.
func (v *Visit) Enable(ref outbox.Ref, done string) (wire.Endpoint, error) {
	box, later := v.site.config.Outbox, " To send what it missed, choose Recover."
	e, err := box.EnableEndpoint(v.Context(), ref, wire.Enabling{Recover: v.EnablesWithRecovery()})
	if err != nil && wire.AsProblem(err).Cause == wire.EndpointUnverified {
		later = " To send what it missed, verify it and then choose Recover."
		e, err = box.EnableEndpoint(v.Context(), ref, wire.Enabling{})
	}
	switch {
	case e.Recovered == nil && err != nil:
		return e, err
	case e.Recovered == nil:
		v.Notice = done + later
	case err == nil:
		v.Notice = done + " " + recoveryNotice(*e.Recovered)
	default: // It is enabled all the same.
		v.Notice = done + " " + recoveryNotice(*e.Recovered) + " The rest could not be queued now. Choose Recover later."
	}
	return e, nil
}

func recoveryNotice(r wire.Recovered) string {
	var notice strings.Builder
	fmt.Fprintf(&notice, "Missed events queued: %s.", Number(r.Queued))
	for _, rest := range []struct {
		count int
		why   string
	}{
		{r.Hastened, "Waiting for a retry, and tried again now"},
		{r.NotMissed, "Delivered already, or still waiting"},
		{r.WhilePending, "Skipped, as the endpoint had not passed its challenge then"},
		{r.WhileRevoked, "Skipped, as sending was revoked then"},
		{r.FilteredOut, "Skipped, as they do not pass the filter"},
		{r.Skipped, "Skipped, as the payload lacks the id that the screenshare scheme needs"},
	} {
		if rest.count > 0 {
			fmt.Fprintf(&notice, " %s: %s.", rest.why, Number(rest.count))
		}
	}
	return notice.String()
}
