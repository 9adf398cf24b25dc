package e2e_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func TestABatchIsStoredInOrderOrNotAtAll(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		r := start("POSTERN_MAX_BACKLOG=3")
		s, good := r.at(0), h.NewEvent()
		s.CreateEndpoint(shop.URL("/"))
		s.Publish(`"org":"other"`, `"id":"taken"`)
		second := func(fields ...string) string { return batchOf(good, h.NewEvent(fields...), good) }
		for body, want := range map[string]string{
			`{}`: "400 events: ", `{"events":[]}`: "400 events: ", `{"events":{}}`: "400 events: ",
			batchOf(slices.Repeat([]string{good}, 1001)...): "400 events: has more than 1000",

			batchOf(good, "null"):           "400 events[1]: ",
			second(`"type":"a b"`):          "400 events[1].type: ",
			second(`"type":7`):              "400 events[1].type: ",
			second(`"data"`):                "400 events[1].data: ",
			second(`"tipe":"a"`):            `400 events[1]: "tipe"`,
			second(`"id":"a"`, `"ID":"b"`):  `400 events[1]: "id": is given more than once`,
			second(`"ordering_key":"a\nb"`): "400 events[1].ordering_key: ",
			second(`"endpoint_ids":[]`):     "400 events[1].endpoint_ids: ",
			second(`"endpoint_ids":null`):   "400 events[1].endpoint_ids: ",
			second(`"endpoint_ids":["x"]`):  "400 events[1].endpoint_ids: ",
			second(`"timestamp":"today"`):   "400 events[1].timestamp: ",

			second(`"timestamp":"0001-01-01T00:00:00Z"`):                        "400 events[1].timestamp: ",
			second(`"org":"other"`, `"id":"taken"`, `"data":2`):                 "409 events[1].id: ",
			second(`"org":"other"`, `"id":"taken"`, `"ordering_key":"k"`):       "409 events[1].id: ",
			batchOf(h.NewEvent(`"id":"a"`), h.NewEvent(`"id":"a"`, `"data":2`)): "409 events[1].id: ",
			batchOf(good, good, good, good):                                     "409 events[3]: this call alone",
		} {
			problem := h.Decode[wire.Problem](s.Post("/v1/events/batch", body))
			if got := fmt.Sprint(problem.Status, " ", problem.Detail); !strings.HasPrefix(got, want) || problem.Retryable {
				t.Errorf("%.200s: got %s, want %s", body, got, want)
			}
		}
		if stored := itemsOf[wire.EventRow](s, "/v1/events"); len(stored) != 1 {
			t.Fatalf("refused batches stored %+v", stored)
		}

		events := []string{h.NewEvent(`"id":"twice"`), h.NewEvent(`"id":"twice"`)}
		for n := range 998 {
			events = append(events, h.NewEvent(`"org":"other"`, fmt.Sprintf(`"id":"%d"`, n)))
		}
		items := publishBatch(s, events...)
		if again := publishBatch(r.at(1), events...); len(items) != 1000 || len(items[0].Deliveries) != 1 ||
			fmt.Sprint(items[0]) != fmt.Sprint(items[1]) || fmt.Sprint(again) != fmt.Sprint(items) {
			t.Errorf("got %v, then %v", items[:3], again[:3])
		}
		stored := itemsOf[wire.EventRow](r.at(1), "/v1/events?limit=1000")
		for i, event := range stored[:998] {
			if event.ID != items[999-i].ID {
				t.Fatalf("event %s is stored in the place of %s", event.ID, items[999-i].ID)
			}
		}
	})
}

func TestAnEventMayNameItsEndpointsAndItsTime(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := start().at(0)
		named, unnamed := s.CreateEndpoint(shop.URL("/")), s.CreateEndpoint(shop.URL("/"))
		uninterested := s.CreateEndpoint(shop.URL("/"), `"event_types":["invoice"]`)
		foreign := s.CreateEndpoint(shop.URL("/"), `"org":"other"`)
		published := s.Publish(`"timestamp":" 2020-02-03T05:05:06.789+01:00 "`,
			fmt.Sprintf(`"endpoint_ids":[" %s ",%q,%q]`, strings.ToUpper(named.ID), uninterested.ID, foreign.ID))
		if len(published.Deliveries) != 1 || published.Deliveries[0].EndpointID != named.ID {
			t.Fatalf("%+v", published)
		}
		s.AwaitDelivery(published.Deliveries[0].ID, wire.Delivered, 1)
		const want = `{"type":"order.paid","timestamp":"2020-02-03T04:05:06.789Z","data":{"n":1}}`
		shown := s.Get("/v1/deliveries/" + published.Deliveries[0].ID + "/payload").Body
		if sent := string(shop.Requests()[0].Body); sent != want || shown != want {
			t.Errorf("sent %s, and shows %s", sent, shown)
		}
		if recovered := h.Decode[wire.Recovered](s.Post("/v1/endpoints/"+unnamed.ID+"/recover",
			`{"since":"2000-01-01T00:00:00Z"}`).Want(http.StatusAccepted)); recovered.Queued != 0 {
			t.Error("an endpoint recovered an event that was not meant for it")
		}
	})
}

func TestEventsAndDeliveriesCanBeLookedUp(t *testing.T) {
	t.Parallel()
	onEachDeployment(t, func(t *testing.T, w *h.World, start func(...string) *replicas) {
		shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, strings.Repeat("x", 1024)+r.URL.RawQuery)
		}})
		s := start().at(1)
		s.CreateEndpoint(shop.URL("/"), `"event_types":["order"]`)
		paid := s.Publish(`"id":"Paid"`, `"ordering_key":" order-1 "`, `"data":9007199254740993`)
		s.Publish(`"id":"shipped"`, `"type":"order.shipped"`)
		s.Publish(`"id":"batch"`, `"type":"nobody.cares"`, `"data"`, `"payload":[1]`)
		s.Publish(`"id":"shipped"`, `"org":"other"`)
		direct := h.Decode[wire.Delivery](s.Post("/v1/deliveries", h.Draft(shop.URL("/?x"), `"id":"direct"`)))
		whole, cut := s.AwaitDelivery(paid.Deliveries[0].ID, wire.Delivered, 1),
			s.AwaitDelivery(direct.ID, wire.Delivered, 1)
		if whole.Attempts[0].ResponseTruncated || !cut.Attempts[0].ResponseTruncated {
			t.Errorf("of 1,024 and 1,025 bytes, cut: %t, %t", whole.Attempts[0].ResponseTruncated,
				cut.Attempts[0].ResponseTruncated)
		}

		show := func(path string) wire.Event {
			return h.Decode[wire.Event](s.Get("/v1/events/" + path).Want(http.StatusOK))
		}
		if e := show("Paid"); string(e.Data) != "9007199254740993" || e.OrderingKey != "order-1" ||
			len(e.Deliveries) != 1 {
			t.Errorf("%+v", e)
		}
		if e := show("batch"); string(e.Payload) != "[1]" || e.Data != nil || len(e.Deliveries) != 0 {
			t.Errorf("%+v", e)
		}
		s.Get("/v1/events/shipped").WantProblem(http.StatusBadRequest, proxy.InvalidRequest)
		for _, path := range []string{"paid", "Paid?org=other", "direct", "direct?org=acme", "%00", "%FF"} {
			s.Get("/v1/events/"+path).WantProblem(http.StatusNotFound, wire.NotFound)
		}
		s.Get("/v1/deliveries?until=soon").WantProblem(http.StatusBadRequest, proxy.InvalidRequest)

		shipped := show("shipped?org=acme").CreatedAt.Format(time.RFC3339Nano)
		for path, want := range map[string]string{
			"events": "shipped batch shipped Paid", "events?org=acme&type=Order.Paid": "Paid",
			"events?until=" + shipped: "Paid", "events?org=acme&since=" + shipped: "batch shipped",
			"deliveries?event_type=ORDER.shipped": "shipped", "deliveries?org=acme&until=" + shipped: "Paid",
		} {
			var got []string
			for _, row := range itemsOf[wire.DeliveryRow](s, "/v1/"+path) {
				got = append(got, cmp.Or(row.EventID, row.ID))
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%s lists %s, want %s", path, got, want)
			}
		}
	})
}
