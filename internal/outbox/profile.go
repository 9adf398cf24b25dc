package outbox

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/signer"
)

const (
	standardProfile    = "standard"
	screenshareProfile = "screenshare"
)

// profile is a protocol's defaults, and its envelope.
type profile struct {
	defaults store.Spec
	overlap  time.Duration
	// givesUp disables an endpoint on a 410, or after days of only failures.
	givesUp bool
	// wrap returns what stands before and after the data. Stored events are
	// wrapped anew for each attempt, so its output must never change.
	wrap func(e *store.Event) (before, after string)
}

var longSchedule = []time.Duration{
	time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

var profiles = map[string]profile{
	standardProfile: {
		defaults: store.Spec{Scheme: signer.Standard, RetrySchedule: longSchedule},
		overlap:  24 * time.Hour, givesUp: true,
		wrap: func(e *store.Event) (string, string) {
			return `{"type":` + quote(e.Type) + `,"timestamp":` + quoteTime(e.CreatedAt) + `,"data":`, `}`
		},
	},
	screenshareProfile: {
		defaults: store.Spec{Scheme: signer.Screenshare, RetrySchedule: longSchedule, Verify: true},
		wrap: func(e *store.Event) (string, string) {
			return `{"id":` + quote(e.ID) + `,"type":` + quote(e.Type) +
				`,"api_version":"v1","partner_id":` + quote(e.Org) +
				`,"created_at":` + quoteTime(e.CreatedAt) + `,"data":`, `}`
		},
	},
	"sent": {
		defaults: store.Spec{
			Scheme: signer.Sent, RetrySchedule: doubling(3), Timeout: 30 * time.Second, DisableAfter: 10,
		},
		wrap: func(e *store.Event) (string, string) {
			family, _, dotted := strings.Cut(e.Type, ".")
			if !dotted {
				return `{"field":` + quote(family) + `,"value":`, `}`
			}
			return `{"field":` + quote(family) + `,"event":` + quote(e.Type) + `,"value":`, `}`
		},
	},
}

// doubling is the schedule that a retry_count stands for.
func doubling(retries int) []time.Duration {
	schedule := make([]time.Duration, retries)
	for i := range schedule {
		schedule[i] = min(time.Minute<<i, time.Hour)
	}
	return schedule
}

// envelopeOf names the profile whose envelope an endpoint gets. Receivers of the
// Screenshare scheme need the event's id in the body, whatever the profile.
func envelopeOf(e *store.Endpoint) string {
	if e.Scheme == signer.Screenshare {
		return screenshareProfile
	}
	return e.Profile
}

// Wrap returns data in the envelope that receivers of a scheme expect.
func Wrap(scheme signer.Scheme, event *store.Event) []byte {
	if _, known := profiles[string(scheme)]; known {
		return render(event, string(scheme))
	}
	return render(event, standardProfile)
}

// render returns the bytes to send. It joins text, since encoding the data
// again would change its spacing and its escapes.
func render(e *store.Event, profileName string) []byte {
	if e.Form == store.Payload {
		return e.Body
	}
	before, after := profiles[profileName].wrap(e)
	return slices.Concat([]byte(before), e.Body, []byte(after))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

func quoteTime(t time.Time) string { return t.UTC().Format(`"2006-01-02T15:04:05.000Z"`) }
