package pages_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/internal/wire"
)

func TestARecoveryReachesBackToTheEndpointsCreation(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		e := wire.Endpoint{CreatedAt: time.Now().Add(-6 * day).UTC()}
		for period, want := range map[string]time.Duration{"": 6 * day, "24H": day, "168h": 6 * day} {
			v := pages.Visit{Form: url.Values{"period": {period}}}
			got, err := v.Recovery(&e)
			if since := time.Now().Add(-want).UTC().Format(time.RFC3339Nano); err != nil || got.Since != since {
				t.Errorf("%q: got %v, %v; want %s", period, got, err, since)
			}
		}
	})
}

func TestARecoveryFromTheFutureIsRefused(t *testing.T) {
	v := pages.Visit{Form: url.Values{"since": {time.Now().UTC().Add(time.Hour).Format("2006-01-02T15:04")}}}
	if got, err := v.Recovery(&wire.Endpoint{}); err == nil || !strings.Contains(err.Error(), "times are in UTC") {
		t.Errorf("got %v, %v", got, err)
	}
}
