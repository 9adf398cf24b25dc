package pages

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// Number groups digits.
func Number(n int) string { return humanize.Comma(int64(n)) }

// Percent is rounded down to a tenth, so that 100% means all. It is empty if the whole is zero.
func Percent(part, whole int) string {
	if whole == 0 {
		return ""
	}
	return fmt.Sprintf("%g%%", float64(1000*part/whole)/10)
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// masked is a URL without its query, which may hold a token.
func masked(url string) string {
	if before, query, _ := strings.Cut(url, "?"); query != "" {
		return before + "?…"
	}
	return url
}

// span rounds down to one unit.
func span(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

func relative(t time.Time) string {
	switch since := time.Since(t); {
	case since.Abs() < time.Second:
		return "now"
	case since < 0:
		return "in " + span(-since)
	default:
		return span(since) + " ago"
	}
}

func milliseconds(ms float64) string {
	if ms >= 1000 {
		return fmt.Sprintf("%.2f s", ms/1000)
	}
	return fmt.Sprintf("%.1f ms", ms)
}

// tone is the style sheet's name for how an attempt or a call ended.
func tone(code proxy.Code) string {
	switch {
	case proxy.Succeeded(code):
		return "good"
	case (&proxy.Attempt{Code: code}).Deferred():
		return "wait"
	case wire.IsRefusal(code) || code == wire.Unauthorized || code == wire.QuotaExceeded:
		return "barred"
	}
	return "bad"
}

// phase is one part of an attempt's time, placed in percent of all the parts.
type phase struct {
	Name         string
	Milliseconds float64
	Left, Width  float64
}

func phases(timing wire.Timing) []phase {
	list := []phase{
		{Name: "DNS", Milliseconds: timing.DNS}, {Name: "Slot wait", Milliseconds: timing.SlotWait},
		{Name: "Connect", Milliseconds: timing.Connect}, {Name: "Exchange", Milliseconds: timing.Exchange},
	}
	total, left := timing.DNS+timing.SlotWait+timing.Connect+timing.Exchange, 0.0
	for i := range list {
		if total > 0 {
			list[i].Left, list[i].Width = left, 100*list[i].Milliseconds/total
			left += list[i].Width
		}
	}
	return list
}
