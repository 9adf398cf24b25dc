//go:build integration

package e2e_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func execute(t *testing.T, url string, statements ...string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	h.Must(t, err)
	defer conn.Close(t.Context())
	for _, statement := range statements {
		_, err = conn.Exec(t.Context(), statement)
		h.Must(t, err)
	}
}

func TestWritesFollowAFailover(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(t *testing.T, first *h.Postgres, url string){
		"comes back as a standby": func(_ *testing.T, first *h.Postgres, _ string) { first.Demote() },
		"freezes":                 func(_ *testing.T, first *h.Postgres, _ string) { first.Freeze() },
		"turns read-only and keeps its connections": func(t *testing.T, _ *h.Postgres, url string) {
			execute(t, url, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
		},
	} {
		t.Run("the first host "+name, func(t *testing.T) {
			w, first := h.NewWorld(t), h.StartPostgres(t)
			shop, url := w.Receiver("shop", lab.ReceiverConfig{}), first.NewDatabase(t)
			second := first.StartStandby()
			execute(t, url, "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
			both := settingsFor(strings.Replace(url, first.Address(), first.Address()+","+second.Address(), 1))
			s := w.Serve(both...)
			s.CreateEndpoint(shop.URL("/"))
			before := s.Publish().Deliveries[0].ID
			s.AwaitDelivery(before, wire.Delivered, 1)

			fail(t, first, url)
			second.Promote()
			h.Eventually(t, "the other host takes writes", func() bool {
				return s.Post("/v1/events", h.NewEvent(`"id":"after"`)).Status == 202
			})
			s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
			s.AwaitDelivery(before, wire.Delivered, 1)
			s.Stop()
		})
	}
}

func TestAKnownOutageKeepsNobodyWaiting(t *testing.T) {
	t.Parallel()
	w, postgres := h.NewWorld(t), h.StartPostgres(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve(append(postgres.Settings(t), h.NoBuckets...)...)
	s.CreateEndpoint(shop.URL("/"))

	thaw := postgres.Freeze()
	s.Await("PostgreSQL is away")
	// If each of these waited out its timeout, they would take half an hour.
	rounds := 0
	h.Eventually(t, "sixty rounds of calls are refused", func() bool {
		s.Send(shop.URL("/")).WantProblem(503, proxy.Unavailable)
		s.Post("/v1/events", h.NewEvent()).WantProblem(503, proxy.Unavailable)
		s.Get("/v1/deliveries").WantProblem(503, proxy.Unavailable)
		rounds++
		return rounds == 60
	})
	if s.Metric("postern_store_failing") != 1 || shop.Counts().Requests > 0 {
		t.Error("the outage does not show, or something was sent")
	}

	thaw()
	h.Eventually(t, "sends work again", func() bool { return s.Send(shop.URL("/")).Status == 200 })
	s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
}

func TestAnOptionThatPostgresDoesNotKnowIsNamed(t *testing.T) {
	t.Parallel()
	url := strings.Replace(h.StartPostgres(t).NewDatabase(t), "postern@", "postern:hunter2@", 1)
	result := h.NewWorld(t).Run(settingsFor(url+"&sslmod=require"), "", "serve")
	if result.Status == 0 || !strings.Contains(result.Stderr, `"sslmod"`) ||
		strings.Contains(result.Stderr, "hunter2") {
		t.Errorf("%+v", result)
	}
}

func TestSendsOutlastTheDatabaseForAsLongAsAllowed(t *testing.T) {
	t.Parallel()
	w, postgres := h.NewWorld(t), h.StartPostgres(t)
	shop, settings := w.Receiver("shop", lab.ReceiverConfig{}), append(postgres.Settings(t), h.NoBuckets...)
	brief := w.Serve(append(settings, "POSTERN_REVOCATIONS_MAX_AGE=1s")...)
	brief.Post("/v1/revocations", `{"account":"ann"}`).Want(201)
	s := w.Serve(append(settings, "POSTERN_REVOCATIONS_MAX_AGE=1h")...)
	s.Post("/v1/revocations", `{"org":"just-now"}`).Want(201)

	thaw := postgres.Freeze()
	obeysWhatItKnows := func() {
		t.Helper()
		s.Send(shop.URL("/"), `"org":"never-seen"`).Want(200)
		s.Send(shop.URL("/"), `"account":"ann"`).WantProblem(403, proxy.Revoked)
		s.Send(shop.URL("/"), `"org":"just-now"`, `"account":"bob"`).WantProblem(403, proxy.Revoked)
	}
	obeysWhatItKnows()
	s.Await("PostgreSQL is away")
	obeysWhatItKnows()
	s.Post("/v1/events", h.NewEvent()).WantProblem(503, proxy.Unavailable)
	brief.Send(shop.URL("/")).WantProblem(503, proxy.Unavailable)

	thaw()
	h.Eventually(t, "another replica revokes", func() bool {
		return brief.Post("/v1/revocations", `{"org":"acme"}`).Status == 201
	})
	h.Eventually(t, "that is obeyed", func() bool { return s.Send(shop.URL("/")).Status == 403 })
}
