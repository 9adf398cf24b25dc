//go:build integration

package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// route is a way to PostgreSQL, and how many events a test of load sends along it.
type route struct {
	pooling string
	events  int
}

func onEachRoute(t *testing.T, test func(*testing.T, route)) {
	t.Helper()
	t.Run("direct", func(t *testing.T) { test(t, route{events: 8000}) })
	for _, pooling := range []string{"session", "transaction"} {
		t.Run("PgBouncer by "+pooling, func(t *testing.T) { test(t, route{pooling: pooling, events: 3000}) })
	}
}

// url returns that of a new, empty database.
func (r route) url(t *testing.T, postgres *h.Postgres) string {
	t.Helper()
	if r.pooling == "" {
		return postgres.NewDatabase(t)
	}
	return postgres.Pooled(t, postgres.NewDatabase(t), r.pooling)
}

func (r route) settings(t *testing.T, postgres *h.Postgres) []string {
	t.Helper()
	return settingsFor(r.url(t, postgres))
}

// Tables that are known to be tiny are the ones that a planner likes to scan.
func TestNoPlanScansAndNoSettingLeaks(t *testing.T) {
	t.Parallel()
	onEachRoute(t, func(t *testing.T, via route) {
		w := h.NewWorld(t)
		postgres := h.StartPostgres(t, "shared_preload_libraries=auto_explain", "auto_explain.log_min_duration=0")
		shop, url := w.Receiver("shop", lab.ReceiverConfig{}), via.url(t, postgres)
		s := w.Serve(settingsFor(url)...)
		other, err := pgx.Connect(t.Context(), url+"&default_query_exec_mode=exec")
		h.Must(t, err)
		defer other.Close(t.Context())
		_, err = other.Exec(t.Context(), "ANALYZE")
		h.Must(t, err)

		before := len(postgres.Log())
		s.CreateEndpoint(shop.URL("/"), `"account":"ann"`)
		s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
		s.Send(shop.URL("/")).Want(200)
		for _, query := range []string{"", "org=acme", "account=ann", "org=acme&account=ann", "status=failed"} {
			s.Get("/v1/deliveries?" + query).Want(200)
		}
		s.Post("/v1/revocations", `{"org":"acme","account":"ann"}`).Want(201)
		s.Post("/v1/erasures", `{"org":"acme"}`).Want(200)

		plans := postgres.Log()[before:]
		scans := regexp.MustCompile(`Seq Scan on (deliveries|events|endpoints|revocations)\b`).FindAllString(plans, -1)
		// An index that is read with no condition is scanned whole too.
		for _, scan := range regexp.MustCompile(`using \w+ on (?:deliveries|events)\b.*\n.*`).FindAllString(plans, -1) {
			if !strings.Contains(scan, "Index Cond") {
				scans = append(scans, scan)
			}
		}
		if len(scans) > 0 || !strings.Contains(plans, "using deliveries_by_queue") ||
			!strings.Contains(plans, "using deliveries_by_tenant") {
			t.Errorf("the plans have %v, or miss an index", scans)
		}
		var scansAllowed string
		h.Must(t, other.QueryRow(t.Context(), "SHOW enable_seqscan").Scan(&scansAllowed))
		if scansAllowed != "on" {
			t.Error("another client got our settings")
		}
	})
}
