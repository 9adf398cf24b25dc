package auth

import (
	"strings"
	"testing"
	"time"
)

func TestSessionEndsAndCannotBeExtended(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	session := newSession("token", noon)
	if !isSession("token", session, noon.Add(-time.Second)) || isSession("token", session, noon) {
		t.Error("a session must last until its end, and no longer")
	}
	_, signature, _ := strings.Cut(session, ".")
	for _, forged := range []string{
		"", "token", "9999999999", "9999999999.", "9999999999." + signature, newSession("other", noon),
	} {
		if isSession("token", forged, noon.Add(-time.Second)) {
			t.Errorf("%q passes", forged)
		}
	}
}
