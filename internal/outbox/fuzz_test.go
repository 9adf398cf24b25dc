package outbox

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/outbox/store"
)

// Matching by bytes agrees with matching by parts.
func FuzzEventType(f *testing.F) {
	f.Add(" Order.Paid", "order")
	f.Add("orders.paid", "order")
	f.Add("a..b", "a.*")
	f.Fuzz(func(t *testing.T, givenType, givenFamily string) {
		eventType, typeErr := parseType("type", givenType)
		family, familyErr := parseType("type", givenFamily)
		if typeErr != nil || familyErr != nil {
			return
		}
		parts, start := strings.Split(strings.ToLower(eventType), "."), strings.Split(strings.ToLower(family), ".")
		if slices.Contains(parts, "") || len(eventType) > maxTypeBytes ||
			strings.ContainsFunc(eventType, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("%q passed as %q", givenType, eventType)
		}
		want := len(start) <= len(parts) && slices.Equal(parts[:len(start)], start)
		if got := subscribes(&store.Spec{EventTypes: []string{family}}, eventType); got != want {
			t.Fatalf("%q matches %q: %t", family, eventType, got)
		}
	})
}

// A wait is within bounds, and reads the same as the API spells it back.
func FuzzWait(f *testing.F) {
	for _, text := range []string{"90s", " 1H 30m", "720h", "1h0m10s", "1.5ms", "-1s"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		wait, err := parseWait("wait", text, time.Millisecond)
		if err != nil {
			return
		}
		if again, err := parseWait("wait", spell(wait), time.Millisecond); err != nil || again != wait ||
			wait < time.Millisecond || wait > longestWait {
			t.Fatalf("%q read as %s, then as %s, %v", text, wait, again, err)
		}
	})
}

// Only plain text reaches the database, and a well-formed id is kept.
func FuzzID(f *testing.F) {
	for _, id := range []string{" DLV_01-a\n", "a\x00b", "a\xffb"} {
		f.Add(id)
	}
	plain := regexp.MustCompile(`^[a-z0-9_-]*$`)
	f.Fuzz(func(t *testing.T, given string) {
		id := Ref{ID: given}.id()
		if !plain.MatchString(id) || plain.MatchString(given) && id != given {
			t.Fatalf("%q read as %q", given, id)
		}
	})
}
