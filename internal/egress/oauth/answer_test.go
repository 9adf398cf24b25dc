package oauth

import (
	"net/http"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/proxy"
)

func TestNoTokenIsKeptForEver(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		for members, life := range map[string]time.Duration{
			``:                         10 * time.Minute,
			`,"expires_in":null`:       10 * time.Minute,
			`,"expires_in":0`:          10 * time.Minute,
			`,"expires_in":"never"`:    10 * time.Minute,
			`,"expires_in":3599.0`:     3599 * time.Second,
			`,"expires_in":1790000000`: 24 * time.Hour,
		} {
			var attempt proxy.Attempt
			attempt.Response.Status, attempt.Response.Body = http.StatusOK, []byte(`{"access_token":"T"`+members+`}`)
			token, _ := readAnswer(&attempt)
			time.Sleep(life - time.Minute)
			usableBefore := token.Usable()
			time.Sleep(time.Minute)
			if !usableBefore || token.Usable() {
				t.Errorf("a token with %q does not last %s", members, life)
			}
		}
	})
}
