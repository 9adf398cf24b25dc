package outbox

import (
	"context"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const (
	maxNameBytes = 256
	maxRetries   = 32
	// longestWait bounds each wait of a schedule, and an overlap.
	longestWait = 30 * 24 * time.Hour
)

// Ref names a thing by its id. One that is not the caller's is not found, nor with an Org
// another organization's.
type Ref struct {
	ID, Org string
}

// id is in lower case, as all of Postern's are. Anything that a database might
// refuse as text becomes an id that nothing has.
func (r Ref) id() string {
	id := strings.ToLower(strings.TrimSpace(r.ID))
	if strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return ""
	}
	return id
}

// admits reports whether a thing of an organization exists for this call.
func (r Ref) admits(ctx context.Context, org string) bool {
	return (r.Org == "" || r.Org == org) && auth.From(ctx).Sees(org)
}

func may(ctx context.Context, right auth.Right) error { return auth.From(ctx).May(right) }

// read runs fn for a caller that has the right to read.
func (o *Outbox) read(ctx context.Context, fn func(*store.Reader) error) error {
	if err := may(ctx, auth.Read); err != nil {
		return err
	}
	return o.store.Read(ctx, fn)
}

func notFound(what string) error {
	return wire.Problemf(wire.NotFound, "id: there is no such %s, or it is another organization's", what)
}

var errRevoked = wire.Problemf(proxy.Revoked, "this organization or account is revoked; delete the revocation first")

// checkSender tidies and checks the names of a tenant, for whom the caller must be able to act.
func checkSender(ctx context.Context, org, account *string) error {
	wire.Trim(org, account)
	if err := (proxy.Sender{Org: *org, Account: *account}).Validate(); err != nil {
		return wire.Invalid(err)
	}
	return auth.From(ctx).MayActFor(policy.Tenant{Org: *org, Account: *account})
}

// checkOrg is checkSender for a call that names no account.
func checkOrg(ctx context.Context, org *string) error { return checkSender(ctx, org, new("")) }

// checkName is for a name, an alias, a uid or an ordering key. It may be empty.
func checkName(field, name string) error {
	if len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return wire.BadField(field, "must be at most %d bytes of text on one line", maxNameBytes)
	}
	return nil
}

func parseWait(field, text string, least time.Duration) (time.Duration, error) {
	wait, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || wait < least || wait > longestWait {
		return 0, wire.BadField(field, `%.32q is not one duration from %s to 720h, such as "90s", "5m" or "24h"`,
			text, spell(least))
	}
	return wait, nil
}

func parseSchedule(waits []string) ([]time.Duration, error) {
	if len(waits) > maxRetries {
		return nil, wire.BadField("retry_schedule", "has more than %d waits", maxRetries)
	}
	schedule := make([]time.Duration, len(waits))
	for i, text := range waits {
		var err error
		schedule[i], err = parseWait("retry_schedule", text, time.Millisecond)
		if err != nil {
			return nil, err
		}
	}
	return schedule, nil
}

// spell writes "5m" where Go writes "5m0s".
func spell(wait time.Duration) string {
	text := wait.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// ParseTime reads an RFC 3339 time. A space may stand for the "+" that a query
// has lost.
func ParseTime(field, text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(text), " ", "+")))
	if err != nil {
		return t, wire.BadField(field, `must be an RFC 3339 time with its zone, such as "2026-09-25T03:00:00Z"`)
	}
	return t, nil
}

func (o *Outbox) fill(e *store.Event, content wire.Content) error {
	switch {
	case content.Data != nil && content.Payload != nil:
		return wire.BothGiven("data", "payload")
	case content.Data != nil:
		e.Form, e.Body = store.Data, content.Data
	case content.Payload != nil:
		e.Form, e.Body = store.Payload, content.Payload
	default:
		return wire.BadField("data", "is missing; give data, which goes into each endpoint's envelope, or payload, "+
			"which is sent bare")
	}
	return o.config.Composer.CheckSize(string(e.Form), e.Body)
}

func parsePeriod(since, until string) (period store.Period, err error) {
	if since != "" {
		period.Since, err = ParseTime("since", since)
		if err != nil {
			return period, err
		}
	}
	if until != "" {
		period.Until, err = ParseTime("until", until)
	}
	return period, err
}

// narrowing reads a field whose absence widens what a call does, so that an
// empty or null one, perhaps an unset variable, must not pass for absent.
func narrowing(field string, given wire.Optional[string]) (value string, err error) {
	if given.Value != nil {
		value = strings.TrimSpace(*given.Value)
	}
	if given.Given && value == "" {
		return "", wire.BadField(field, "is empty or null; give a value, or leave the field out")
	}
	return value, nil
}
