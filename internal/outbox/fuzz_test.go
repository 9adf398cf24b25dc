package outbox

import (
	"regexp"
	"testing"
	"time"
)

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
