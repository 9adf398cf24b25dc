package portal

import (
	"testing"

	"github.com/postern/postern/ratelimit"
)

// LiftRates takes the sessions' rates away from the portals that a test starts.
func LiftRates(t testing.TB) {
	t.Helper()
	none := ratelimit.Limit{Rate: ratelimit.Off()}
	for _, limits := range []*ratelimit.Limits{&pageLimits, &formLimits, &sendLimits} {
		before := *limits
		*limits = ratelimit.Limits{Org: none, Account: none}
		t.Cleanup(func() { *limits = before })
	}
}
