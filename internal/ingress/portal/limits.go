package portal

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/ratelimit"
)

// limit is a row of the page. Left is empty for one that is never used up.
type limit struct{ Name, Meaning, Most, Left string }

func (v *visit) limits() error {
	all, err := v.Outbox.Allowances(v.Context(), v.Session.Tenant)
	if err != nil {
		return err
	}
	var rows []limit
	add := func(name, meaning string, a outbox.Allowance, spell func(int64) string) {
		if a.Most > 0 {
			rows = append(rows, limit{name, meaning, spell(a.Most) + per(a.Per), spell(a.Left())})
		}
	}
	size := func(n int64) string { return humanize.IBytes(uint64(n)) } //nolint:gosec // It is never negative.
	counted := "Paused ones do not count, and your colleagues’ do."
	if v.Session.Account != "" {
		counted += " One user may have as many, in all of their organizations together."
	}
	add("Endpoints", counted, all.Endpoints, humanize.Comma)
	add("Endpoints, with paused ones", "Delete those that you no longer need.", all.Kept, humanize.Comma)
	add("Waiting deliveries", "Those that are queued, or wait for a retry.", all.Backlog, humanize.Comma)
	add("Stored events", "They make room as they grow old.", all.StoredBytes, size)
	add("Tests", "Verifying and rotating a secret count too. One session may send "+
		inWords(sendLimits.Account.Rate)+" at most.", all.Verifying, humanize.Comma)
	add("Redeliveries", fmt.Sprintf("Recovering and adding an endpoint count too. One delivery may have %d%s.",
		all.Redeliveries.Most, per(all.Redeliveries.Per)), all.Managing, humanize.Comma)

	buckets := v.Pipeline.Limits(v.Session.Org, v.Session.Account)
	addPace := func(name string, l ratelimit.Limit) {
		if l.Rate != ratelimit.Off() {
			rows = append(rows, limit{
				Name: name, Most: inWords(l.Rate),
				Meaning: fmt.Sprintf("After a burst of %d. More than that wait their turn, and none is lost.", l.Burst),
			})
		}
	}
	addPace("Sending, to all endpoints", buckets.Org)
	if v.Session.Account != "" {
		addPace("Sending, to those that you added", buckets.Account)
	}
	return v.Show("limits", "Limits", rows)
}

func inWords(rate ratelimit.Rate) string { return humanize.Comma(int64(rate.Count)) + per(rate.Per) }

func per(period time.Duration) string {
	return map[time.Duration]string{
		time.Second: " a second", time.Minute: " a minute", time.Hour: " an hour", 24 * time.Hour: " a day",
	}[period]
}
