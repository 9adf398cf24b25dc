package outbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/ratelimit"
)

// set applies one field: its parsed value, or for null its default.
func set[Given, Stored any](
	field wire.Optional[Given], into *Stored, fallback Stored, parse func(Given) (Stored, error),
) (err error) {
	switch {
	case field.Value != nil:
		*into, err = parse(*field.Value)
	case field.Given:
		*into = fallback
	}
	return err
}

// checkAhead finds those faults of a change that take too long to look for in a write.
func (o *Outbox) checkAhead(ctx context.Context, org string, c wire.EndpointOptions) error {
	return cmp.Or(checkPEM(c), o.checkExpressions(ctx, org, c))
}

// applyChange changes all of a spec but its URL. The change must pass checkAhead too.
func applyChange(c wire.EndpointChange, e *store.Endpoint) error {
	if err := checkEcho(c, e); err != nil {
		return err
	}
	defaults := profile.Of(e).Defaults
	err := errors.Join(
		applyDescription(c, e),
		set(c.Name, &e.Name, "", trimmed),
		set(c.EventTypes, &e.EventTypes, nil, func(names []string) ([]string, error) {
			return profile.ParseTypes("event_types", names)
		}),
		set(c.EventFilters, (*wire.Filters)(&e.EventFilters), nil, profile.ParseFilters),
		set(c.Channels, &e.Channels, nil, profile.ParseChannels),
		set(c.Metadata, &e.Metadata, nil, parseMetadata),
		set(c.Headers, (*wire.Headers)(&e.Headers), nil, func(headers wire.Headers) (wire.Headers, error) {
			return headers, nil
		}),
		set(c.HeaderPrefix, &e.HeaderPrefix, defaults.HeaderPrefix, trimmed),
		set(c.UID, &e.UID, "", trimmed),
		set(c.Verify, &e.Verify, defaults.Verify, func(verify bool) (bool, error) { return verify, nil }),
		set(c.Rate, &e.Rate, ratelimit.Rate{}, parseRate),
		applyRetries(c.EndpointOptions, e),
		applyExpressions(c.EndpointOptions, e),
		applyCredentials(c.EndpointOptions, e),
		set(c.TimeoutSeconds, &e.Timeout, defaults.Timeout, func(seconds int) (time.Duration, error) {
			return time.Duration(seconds) * time.Second, between("timeout_seconds", seconds, 5, 120)
		}),
		set(c.DisableAfter, &e.DisableAfter, defaults.DisableAfter, func(failures int) (int, error) {
			return failures, between("disable_after", failures, 0, 1_000_000)
		}),
	)
	if err != nil {
		return err
	}
	if e.Name == "" || checkName("name", e.Name) != nil {
		return wire.BadField("name", "must be 1 to %d bytes of text on one line", maxNameBytes)
	}
	return cmp.Or(checkName("uid", e.UID), checkSendable(e))
}

// applyDescription comes before the name is set, since a new name replaces a description that stays as it was.
func applyDescription(c wire.EndpointChange, e *store.Endpoint) error {
	renamed := c.Name.Value != nil && strings.TrimSpace(*c.Name.Value) != e.Name
	if c.Description.Given || renamed {
		e.Description = c.Description.Value
	}
	if e.Description != nil && len(*e.Description) > maxDescriptionBytes {
		return wire.BadField("description", "is longer than %d bytes", maxDescriptionBytes)
	}
	return nil
}

func trimmed(text string) (string, error) { return strings.TrimSpace(text), nil }

// parseRate gives the zero Rate for none.
func parseRate(text string) (rate ratelimit.Rate, err error) {
	if err := rate.UnmarshalText([]byte(cmp.Or(strings.TrimSpace(text), "off"))); err != nil {
		return rate, wire.BadField("rate", "%v", err)
	}
	if rate == ratelimit.Off() {
		return ratelimit.Rate{}, nil
	}
	return rate, nil
}

func between(field string, value, least, most int) error {
	if value < least || value > most {
		return wire.BadField(field, "must be from %d to %d", least, most)
	}
	return nil
}

// checkSendable finds now what would otherwise fail every attempt.
func checkSendable(e *store.Endpoint) error {
	if slices.Contains(headerNames(e), "Content-Type") { // The proxy would point to a field that no endpoint has.
		return wire.BadField("headers", "Content-Type may not be set; an endpoint always gets application/json")
	}
	request, err := dispatch.RequestTo(e, time.Time{})
	if err != nil {
		return err
	}
	request.ID = "evt_1"
	if err := request.Validate(); err != nil {
		return wire.Invalid(err)
	}
	return nil
}
