package svix

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// parseQuery is [wire.ParseQuery] for what the SDKs send. Its result is nil only with an error.
func parseQuery(raw string, known []string) (url.Values, error) {
	if given, err := url.ParseQuery(raw); err == nil {
		raw = normalized(given).Encode()
	}
	if raw == "" {
		return url.Values{}, nil
	}
	query, err := wire.ParseQuery(raw, known)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"get_if_exists", "with_content", "include_archived", "expunge"} {
		if _, err := strconv.ParseBool(query.Get(name)); query.Has(name) && err != nil {
			return nil, wire.BadField(name, "must be true or false")
		}
	}
	return query, nil
}

// normalized joins a list whose parameter is repeated, and drops the parameters that ask for nothing: an empty
// iterator, the hosted service's options when they are off, and expanded_statuses, which only permits a status
// that Postern never gives.
func normalized(query url.Values) url.Values {
	for name, values := range query {
		isHostedOnly := name == "with_msg" || strings.HasPrefix(name, "exclude_apps_")
		switch {
		case name == "event_types":
			query.Set(name, strings.Join(values, ","))
		case name == "iterator" && values[0] == "", isHostedOnly && strings.EqualFold(values[0], "false"), name == "expanded_statuses":
			query.Del(name)
		}
	}
	return query
}

// flag reads one of the parameters that parseQuery has checked. It is false unless given.
func (c *call) flag(name string) bool {
	value, _ := strconv.ParseBool(c.query.Get(name))
	return value
}

// wantsContent reports whether messages are shown with their payloads, and attempts with their answers.
func (c *call) wantsContent() bool { return !c.query.Has("with_content") || c.flag("with_content") }

// filters are those of the lists of messages and attempts.
type filters struct {
	channel       string
	eventTypes    []string
	after, before time.Time
	// status and statusClass are nil unless given.
	status, statusClass *int
}

func messageQuery(more ...string) []string {
	return append([]string{"limit", "iterator", "channel", "before", "after", "with_content", "event_types"}, more...)
}

func (c *call) filters() (f filters, err error) {
	f.channel = c.query.Get("channel")
	f.eventTypes = strings.Fields(strings.ReplaceAll(c.query.Get("event_types"), ",", " "))
	var errs [4]error
	f.after, errs[0] = c.time("after")
	f.before, errs[1] = c.time("before")
	f.status, errs[2] = c.oneOf("status", 0, 1, 2, 3)
	f.statusClass, errs[3] = c.oneOf("status_code_class", 0, 100, 200, 300, 400, 500)
	return f, cmp.Or(errs[:]...)
}

func (c *call) time(name string) (time.Time, error) {
	if !c.query.Has(name) {
		return time.Time{}, nil
	}
	return outbox.ParseTime(name, c.query.Get(name))
}

func (c *call) oneOf(name string, values ...int) (*int, error) {
	if !c.query.Has(name) {
		return nil, nil
	}
	value, err := strconv.Atoi(c.query.Get(name))
	if err != nil || !slices.Contains(values, value) {
		return nil, wire.BadField(name, "must be one of %s", wire.Join(values))
	}
	return &value, nil
}

// onlyType lets the outbox narrow a list by itself, if there is just one type.
func (f filters) onlyType() string {
	if len(f.eventTypes) != 1 {
		return ""
	}
	return f.eventTypes[0]
}

func (f filters) passType(eventType string) bool {
	return len(f.eventTypes) == 0 || slices.Contains(f.eventTypes, eventType)
}

func (f filters) passEvent(e *wire.EventRow) bool {
	return f.passType(e.Type) && (f.channel == "" || slices.Contains(e.Channels, f.channel))
}

func (f filters) passTime(t time.Time) bool {
	return t.After(f.after) && (f.before.IsZero() || t.Before(f.before))
}

func (f filters) passStatus(status int) bool { return f.status == nil || *f.status == status }

func (f filters) passAnswer(httpStatus int) bool {
	return f.statusClass == nil || *f.statusClass == httpStatus/100*100
}

// stamp is empty for the zero time.
func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}
