//go:build integration

package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
)

// Together the filters take longer than the inbox gives an organization in one round.
func TestARowWithSlowFiltersGetsThroughTheInbox(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, app := w.Receiver("shop", lab.ReceiverConfig{}), withInbox(t, w)
	s := w.Serve(app.setting(), "POSTERN_ENDPOINT_QUOTA=30")
	list := `{"data":[` + strings.Repeat("1,", 999) + `1]}`
	// How many it takes depends on the machine.
	for n, spent := 0, time.Duration(0); n < 30 && spent < time.Second; n++ {
		e := s.CreateEndpoint(shop.URL("/"), h.Text("filter", fmt.Sprintf(`data.all(a, data.all(b, a + b > -%d))`, n)))
		start := time.Now()
		s.Post("/v1/endpoints/"+e.ID+"/preview", list).Want(http.StatusOK)
		spent += time.Since(start)
	}
	app.run(`INSERT INTO postern_inbox (org, type, data, id)
		SELECT 'acme', 'order.paid', json_agg(n), 'slow' FROM generate_series(1, 1000) AS n`)
	app.insert("other", "quick")
	app.await(0)
	if ids := eventIDs(s, ""); !slices.Contains(ids, "slow") || len(ids) != 2 {
		t.Errorf("published %v", ids)
	}
}
