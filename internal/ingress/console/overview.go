package console

import (
	"slices"
	"time"

	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const (
	liveSeconds = "5"
	// latestShown is how many deliveries the page of something else lists.
	latestShown = "8"
)

type overviewPage struct {
	Started time.Time
	Chart   chart
	Slots   proxy.Stats
	Holders []holder
	Outages []outage
	// Shortage is nil unless the slots are the limit.
	Shortage *telemetry.Shortage
	Live     bool
	// Queue is nil if there is no database, or it does not answer.
	Queue  *outbox.Stats
	Latest pages.Table[wire.DeliveryRow]
}

// holder is all the slots of one lane. It is quick if each of them is, and Since is the earliest.
type holder struct {
	proxy.Holder
	Slots int
}

// holders lists those with the most slots first.
func holders(onWire []proxy.Holder) (list []holder) {
	for _, slot := range onWire {
		i := slices.IndexFunc(list, func(h holder) bool { return h.Lane == slot.Lane })
		if i < 0 {
			i, list = len(list), append(list, holder{Holder: slot})
		}
		h := &list[i]
		h.Slots, h.Quick = h.Slots+1, h.Quick && slot.Quick
		if slot.Since.Before(h.Since) {
			h.Since = slot.Since
		}
	}
	slices.SortStableFunc(list, func(a, b holder) int { return b.Slots - a.Slots })
	return list
}

func (v *visit) overview() error {
	page := overviewPage{Started: v.started, Slots: v.Pipeline.Stats(), Live: v.Query.Get("live") != ""}
	page.Holders, page.Outages = holders(page.Slots.OnWire), v.Activity.outages.current(time.Now())
	page.Shortage = v.Slots.Shortage()
	shown := windows[1]
	if asked := v.Query.Get("window"); asked == windows[0].Key ||
		asked == "" && time.Since(v.started) < chartColumns*windows[0].step {
		shown = windows[0]
	}
	page.Chart = newChart(v.Activity, shown, time.Now())
	if page.Live {
		v.Writer.Header().Set("Refresh", liveSeconds)
	}
	if v.Outbox != nil {
		// The rest of the page matters most when the database is down.
		stats, err := v.Outbox.Stats(v.Context())
		if err == nil {
			page.Queue = &stats
			page.Latest, err = v.latestDeliveries(v.Org(), "")
		}
		v.Fail(err)
	}
	return v.Show("overview", "Overview", page)
}
