package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func TestAFilterChoosesEventsAndSaysWhyItFails(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		r := start()
		e := r.at(0).CreateEndpoint(shop.URL("/"), h.Text("filter", "\uFEFF data.amount > 100\r\n"))
		wantMatches := func(matches map[string]int) {
			t.Helper()
			for data, want := range matches {
				for _, s := range r.all {
					if got := len(s.Publish(`"data":` + data).Deliveries); got != want {
						t.Errorf("%s has %d deliveries, want %d", data, got, want)
					}
				}
			}
		}
		wantMatches(map[string]int{`{"amount":101}`: 1, `{"amount":100.5}`: 1, `{"amount":100}`: 0, `{"HIDDEN":1}`: 0})
		if shown := r.at(1).Endpoint(e.ID); shown.LastFilterErrorAt == nil ||
			!strings.Contains(shown.LastFilterError, "data.amount is not in this event") {
			t.Errorf("%+v", shown)
		}

		r.at(0).ChangeEndpoint(e.ID, h.Text("filter", "data.id == 9007199254740993")).Want(http.StatusOK)
		wantMatches(map[string]int{`{"id":9007199254740993}`: 1, `{"id":9007199254740992}`: 0})
		if shown := r.at(1).Endpoint(e.ID); shown.LastFilterError != "" {
			t.Errorf("the old filter's error stays: %s", shown.LastFilterError)
		}

		late := r.at(0).CreateEndpoint(shop.URL("/"), h.Text("filter", "data.amount == 100"))
		if got := h.Decode[wire.Recovered](r.at(1).Post("/v1/endpoints/"+late.ID+"/recover",
			`{"since":"2000-01-01T00:00:00Z"}`).Want(http.StatusAccepted)); got.Queued != len(r.all) {
			t.Errorf("recovered %d events, of which %d pass the filter", got.Queued, len(r.all))
		}
	})
}

func TestATransformMakesTheBodyAndRetriesKeepIt(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		var healthy atomic.Bool
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
			if !healthy.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}})
		r := start()
		e := r.at(0).CreateEndpoint(shop.URL("/"), `"disable_after":2`,
			h.Text("transform", `{"text": "Paid: " + data.number, "id": data.id, "at": event.timestamp}`))
		const when = `"timestamp":"2026-01-02T03:04:05Z"`
		const data = `"data":{"number":"<é>","id":9007199254740993}`
		const want = `{"at":"2026-01-02T03:04:05.000Z","id":9007199254740993,"text":"Paid: <é>"}`
		good := r.at(1).Publish(data, when).Deliveries[0].ID
		r.at(0).AwaitDelivery(good, wire.Retrying, 1)

		bad := r.at(1).Publish(`"data":{"number":7,"id":1}`).Deliveries[0].ID
		if attempt := r.at(0).AwaitDelivery(bad, wire.Failed, 1).Attempts[0]; attempt.Code != wire.TransformFailed ||
			!strings.HasPrefix(attempt.Detail, "transform: at column 19: ") {
			t.Errorf("%+v", attempt)
		}

		healthy.Store(true)
		r.at(0).ChangeEndpoint(e.ID, h.Text("transform", `[data.number]`)).Want(http.StatusOK)
		r.crash(0)
		if shown := r.at(1).Get("/v1/deliveries/" + good + "/payload").Body; shown != want {
			t.Errorf("a retry would send %s", shown)
		}
		for _, id := range []string{good, bad} {
			r.at(1).Post("/v1/deliveries/"+id+"/redeliver", "").Want(http.StatusAccepted)
			r.at(0).AwaitDelivery(id, wire.Delivered, 2)
		}
		var bodies []string
		for _, request := range shop.Requests() {
			verifyStandard(t, e.Secret, request)
			bodies = append(bodies, string(request.Body))
		}
		if !slices.Equal(bodies, []string{want, `["<é>"]`, `[7]`}) { // A redelivery takes the present transform.
			t.Errorf("sent %s", bodies)
		}
	})
}

func TestAPreviewSendsAndStoresNothing(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	e := s.CreateEndpoint(shop.URL("/"), `"event_types":["user"]`, `"filter":"data.n > 1"`, `"transform":"[data.n]"`)
	path := "/v1/endpoints/" + e.ID + "/preview"
	for sample, want := range map[string]string{
		`{"data":{"n":9007199254740993}}`:        `{"matches":true,"body":[9007199254740993]}`,
		`{"data":{"n":1}}`:                       `{"matches":false,"body":[1]}`,
		`{"data":{"n":2},"type":"order.paid"}`:   `{"matches":false,"body":[2]}`,
		`{"data":{"n":2},"type":"user.made"}`:    `{"matches":true,"body":[2]}`,
		`{"filter":null,"transform":"event.id"}`: `{"matches":true,"body":"evt_`,
		`{"data":{"n":2},"transform":null}`:      `{"matches":true,"body":{"type":"webhook.test",`,
		`{"filter":"true"}`:                      `{"matches":true,"transform_error":"at column 6: data.n is not in`,
		``:                                       `{"matches":false,"filter_error":"at column 5: data.n is not in`,
		`{"transform":"[1,,]"}`:                  `"detail":"transform: at column 4: `,
	} {
		if got := s.Post(path, sample).Body; !strings.Contains(got, want) {
			t.Errorf("%s\n gave %s want %s", sample, got, want)
		}
	}
	if shown := s.Endpoint(e.ID); shown.Filter != e.Filter || shown.LastFilterError != "" ||
		len(itemsOf[wire.EventRow](s, "/v1/events")) != 0 || shop.Counts().Connections != 0 {
		t.Errorf("%+v %+v", shown, shop.Counts())
	}
}

func TestSentsEnvelopesAreAsTheManualSays(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	newer := captures("(?s)```cel\n(.*?)```", readFile(t, "../docs/profiles.md"))[0]
	s.CreateEndpoint(shop.URL("/older"), `"profile":"sent"`)
	s.CreateEndpoint(shop.URL("/newer"), `"profile":"sent"`, h.Text("transform", newer))
	for _, queued := range s.Publish(`"id":"evt_7"`, `"timestamp":"2026-01-02T03:04:05Z"`).Deliveries {
		s.AwaitDelivery(queued.ID, wire.Delivered, 1)
	}
	want := map[string]string{
		"/older": `{"field":"order","event":"order.paid","value":{"n":1}}`,
		"/newer": `{"event":"order.paid","field":"order","payload":{"n":1},"timestamp":"2026-01-02T03:04:05.000Z"}`,
	}
	for _, got := range shop.Requests() {
		if string(got.Body) != want[got.RequestURI] || got.Header.Get("X-Webhook-Event-ID") != "evt_7" {
			t.Errorf("%s got %s with %v", got.RequestURI, got.Body, got.Header)
		}
		delete(want, got.RequestURI)
	}
	if len(want) > 0 {
		t.Errorf("missing: %v", want)
	}
}

// BenchmarkGrowingExpressions has the time and the memory that these take.
func TestAnExpressionThatGrowsIsStopped(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		r := start()
		for n, source := range h.GrowingExpressions() {
			s, org := r.at(n), fmt.Sprintf(`"org":"%d"`, n)
			filtered := s.CreateEndpoint(shop.URL("/"), org, h.Text("filter", source))
			s.CreateEndpoint(shop.URL("/"), org, h.Text("transform", source))
			queued := s.Publish(org, h.LargeData()).Deliveries
			if len(queued) != 2 {
				t.Fatalf("%s: %+v", source, queued)
			}
			for _, why := range []string{
				s.AwaitDelivery(queued[0].ID, wire.Failed, 1).Attempts[0].Detail,
				s.AwaitDelivery(queued[1].ID, wire.Failed, 1).Attempts[0].Detail,
				s.Endpoint(filtered.ID).LastFilterError,
			} {
				if !strings.Contains(why, "too much work") {
					t.Errorf("%s: %q", source, why)
				}
			}
		}
	})
}

func TestSlowExpressionsHoldUpNoOtherOrganization(t *testing.T) {
	t.Parallel()
	const slow = `data.all(a, data.all(b, a == b))`
	list := `"data":[` + strings.Repeat("1,", 999) + `1]`
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := start().at(0)
		s.CreateEndpoint(shop.URL("/"), `"filter":"data.n == 1"`, `"transform":"data.n"`)
		s.CreateEndpoint(shop.URL("/"), `"org":"greedy"`, `"event_types":["sifted"]`, h.Text("filter", slow))
		s.CreateEndpoint(shop.URL("/"), `"org":"greedy"`, `"event_types":["shaped"]`, h.Text("transform", slow))
		thousand := func(eventType string) []string {
			return slices.Repeat([]string{h.NewEvent(`"org":"greedy"`, h.Text("type", eventType), list)}, 1000)
		}
		publishBatch(s, thousand("shaped")...)

		// A filter that ran in the writer would let no event through until its whole batch was done.
		h.Eventually(t, "ten events, one after the other, overtake one slow call", func() bool {
			answered := make(chan h.Reply, 1)
			go func() { answered <- s.Post("/v1/events/batch", batchOf(thousand("sifted")...)) }()
			for range 10 {
				s.AwaitDelivery(s.Publish().Deliveries[0].ID, wire.Delivered, 1)
			}
			return len(answered) == 0
		})
		if len(itemsOf[wire.DeliveryRow](s, "/v1/deliveries?org=greedy&status=pending")) == 0 {
			t.Error("the events waited for the slow transforms")
		}
	})
}
