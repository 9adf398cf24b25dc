//go:build integration

package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
)

func TestOnlyTheLogNamesTheDatabasesUserAndAddress(t *testing.T) {
	t.Parallel()
	w, postgres := h.NewWorld(t), h.StartPostgres(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve(append(postgres.Settings(t), h.NoBuckets...)...)
	endpoint := "/endpoints/" + s.CreateEndpoint(shop.URL("/")).ID
	postgres.Crash()

	private := regexp.MustCompile(`user=|SQLSTATE|` + regexp.QuoteMeta(postgres.Address()))
	h.Eventually(t, "the log has the cause", func() bool {
		for _, reply := range []h.Reply{
			s.Send(shop.URL("/")), s.Post("/v1/events", h.NewEvent()), s.Post("/v1/deliveries", h.Draft(shop.URL("/"))),
			s.Get("/v1/deliveries"), s.Post("/v1"+endpoint+"/test", ""), s.Post("/v1/erasures", `{"org":"acme"}`),
			s.Get("/ui/deliveries"), s.Get("/ui" + endpoint),
		} {
			if reply.Status != 503 || private.MatchString(reply.Body) {
				t.Fatalf("%d %s", reply.Status, reply.Body)
			}
		}
		return strings.Contains(s.Stderr(), "user=postern")
	})
	if told := s.Get("/readyz").Body + s.Stdout(); private.MatchString(told) {
		t.Error(told)
	}
}
