package e2e_test

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func dataOfSize(size int) string { return `"data":"` + strings.Repeat("x", size) + `"` }

func TestEveryStoredEventCountsTowardsAQuota(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, data := w.Receiver("shop", lab.ReceiverConfig{}), dataOfSize(10_000)
		quotas := []string{"POSTERN_MAX_UNMATCHED=25 KB", "POSTERN_MAX_STORED=50kb"}
		s := serve(quotas...)
		refused := func(path, body, setting string) {
			t.Helper()
			if problem := s.Post(path, body).WantProblem(409, wire.QuotaExceeded); !strings.Contains(problem.Detail,
				setting) {
				t.Fatal(problem.Detail)
			}
		}
		event := h.NewEvent(data)
		s.Publish(data, `"id":"first"`)
		s.Publish(data)
		s.Stop()
		s = serve(quotas...)
		s.Publish(data, `"id":"first"`) // A repeat stores nothing.
		s.Publish(data, `"org":"other"`)
		s.Post("/v1/erasures", `{"org":"acme","event_id":"first"}`).Want(200)
		s.Publish(data)

		s.CreateEndpoint(shop.URL("/"))
		s.Publish(data)
		s.Publish(data)
		s.AwaitEmptyBacklog()
		refused("/v1/events", event, "POSTERN_MAX_STORED")
		refused("/v1/deliveries", h.Draft(shop.URL("/"), `"payload":{`+data+`}`), "POSTERN_MAX_STORED")
		s.Stop()

		s = serve(append(quotas, "POSTERN_RETENTION=1s")...)
		h.Eventually(t, "retention makes room", func() bool { return s.Post("/v1/events", event).Status == 202 })
	})
}

func TestTheOldestUnmatchedEventsMakeRoom(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop, data := w.Receiver("shop", lab.ReceiverConfig{}), dataOfSize(10_000)
		s := serve("POSTERN_MAX_UNMATCHED=25 KB")
		s.Publish(data, `"id":"recovered"`)
		e := s.CreateEndpoint(shop.URL("/"), `"event_types":["order"]`)
		s.Post("/v1/endpoints/"+e.ID+"/recover", `{"since":"2000-01-01T00:00:00Z"}`).Want(202)
		unwanted := func(id string) string { return h.NewEvent(data, `"type":"noise"`, h.Text("id", id)) }
		s.Post("/v1/events", unwanted("a")).Want(202)
		s.Publish(data, `"org":"other"`, `"id":"theirs"`)
		for _, id := range []string{"b", "c", "d"} {
			s.Post("/v1/events/batch", `{"events":[`+unwanted(id)+`,`+h.NewEvent(h.Text("id", "wanted-"+id))+`]}`).Want(202)
		}
		var kept []string
		for _, event := range itemsOf[wire.EventRow](s, "/v1/events") {
			kept = append(kept, event.ID)
		}
		if got := strings.Join(kept, " "); got != "wanted-d d wanted-c c wanted-b theirs recovered" {
			t.Error(got)
		}
		s.Await("POSTERN_MAX_UNMATCHED is full")
	})
}
