package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func withKey(s *h.Server, key string) *h.Server {
	keyed := *s
	keyed.Header = http.Header{"Idempotency-Key": {key}}
	return &keyed
}

func TestAnIdempotencyKeyStandsForAMissingID(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := serve()
		for i, key := range []string{"order-42", `"8e03978e-40d5-43e8-bc93-6894a57f9324"`, "a.b/c==" + strings.Repeat("x", 200)} {
			keyed, org := withKey(s, key), h.Text("org", fmt.Sprint("org", i))
			for _, call := range [][2]string{
				{"/v1/endpoints", h.NewEndpoint(shop.URL("/"), org)}, {"/v1/events", h.NewEvent(org)},
				{"/v1/events/batch", `{"events":[` + h.NewEvent(org) + `,` + h.NewEvent(org) + `]}`},
				{"/v1/deliveries", h.Draft(shop.URL("/"), org)},
			} {
				ids := func() []string {
					// A delivery may have had an attempt by the time of the repeat.
					answer, _, _ := strings.Cut(keyed.Post(call[0], call[1]).Body, `"attempts"`)
					return captures(`"id":"([^"]+)"`, answer)
				}
				if first, again := ids(), ids(); len(first) == 0 || !slices.Equal(first, again) {
					t.Errorf("%s with %s: %v, and then %v", call[0], key, first, again)
				}
			}
			keyed.Post("/v1/events", h.NewEvent(org, `"data":2`)).WantProblem(409, wire.IDConflict)
		}
		s.AwaitEmptyBacklog()
		if got := shop.Counts().Requests; got != 3*4 {
			t.Errorf("%d requests arrived", got)
		}

		keyed := withKey(s, "order-42")
		keyed.CreateEndpoint(shop.URL("/"), `"org":"another"`)
		if id := keyed.Publish(`"id":"own"`).ID; id != "own" {
			t.Errorf("the event's id is %s", id)
		}
		for want, fields := range map[string][]string{
			"order-42": nil, "in-body": {`"scheme":"screenshare"`, `"payload":{"id":"in-body"}`},
		} {
			if sent := h.Decode[wire.Sent](keyed.Send(shop.URL("/"), fields...).Want(200)); sent.Attempt.EventID != want {
				t.Errorf("sent as %s, want %s", sent.Attempt.EventID, want)
			}
		}
	})
}
