//go:build integration

package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// startFleet starts three replicas at the same moment.
func startFleet(w *h.World, env ...string) (fleet [3]*h.Server) {
	w.T.Helper()
	var processes [3]*h.Process
	for i := range processes {
		processes[i] = w.Spawn(env, "serve")
	}
	for i, process := range processes {
		fleet[i] = h.Attach(process)
	}
	return fleet
}

// publishAll repeats each event at one replica after another until it is accepted.
func publishAll(t *testing.T, count int, accepted *h.Tally, replica func(try int) *h.Server) {
	t.Helper()
	deadline := time.Now().Add(10 * time.Minute)
	var group sync.WaitGroup
	for client := range 24 {
		group.Go(func() {
			for n := client; n < count; n += 24 {
				id := fmt.Sprint("evt_", n)
				for try := 0; replica(n+try).Post("/v1/events", h.NewEvent(`"id":"`+id+`"`)).Status != 202; try++ {
					time.Sleep(100 * time.Millisecond)
					if try == 600 || time.Now().After(deadline) {
						t.Errorf("%s was never accepted", id)
						return
					}
				}
				accepted.Add(id)
			}
		})
	}
	group.Wait()
}

// awaitDrained waits for as long as deliveries keep arriving.
func awaitDrained(t *testing.T, s *h.Server, arrived *h.Tally) {
	t.Helper()
	for drained := false; !drained; {
		before := arrived.Len()
		h.Eventually(t, "more arrive, or the backlog is empty", func() bool {
			time.Sleep(200 * time.Millisecond)
			drained = s.Metric("postern_backlog") == 0
			return drained || arrived.Len() > before
		})
	}
}

func TestThreeReplicasDeliverEachEventOnce(t *testing.T) {
	onEachRoute(t, threeReplicasDeliverEachEventOnce)
}

func threeReplicasDeliverEachEventOnce(t *testing.T, via route) {
	events := via.events
	w := h.NewWorld(t)
	var accepted, arrived h.Tally
	// Nothing is answered until nine requests are under way, for which each replica must fill its three slots.
	var requests atomic.Int64
	allTakePart, count := make(chan struct{}), arrived.Handler(0)
	shop := w.Receiver("shop", lab.ReceiverConfig{Forgetful: true, Handler: func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 9 {
			close(allTakePart)
		}
		select {
		case <-allTakePart:
			count(w, r)
		case <-t.Context().Done():
		}
	}})
	fleet := startFleet(w, slices.Concat(via.settings(t, h.StartPostgres(t)), h.NoBuckets, []string{"POSTERN_TIMEOUT=2m"})...)
	fleet[0].CreateEndpoint(shop.URL("/"))
	publishAll(t, events, &accepted, func(try int) *h.Server { return fleet[try%3] })
	awaitDrained(t, fleet[0], &arrived)
	if arrived.Len() != events || arrived.Repeats() > 0 {
		t.Errorf("%d arrived, with %d repeats", arrived.Len(), arrived.Repeats())
	}
	for i, replica := range fleet {
		if replica.Metric(`postern_deliveries_finished_total{status="delivered"}`) == 0 {
			t.Errorf("replica %d took no part", i)
		}
	}
}

func TestAFleetLosesNothingToAKillAPauseAndARestart(t *testing.T) {
	onEachRoute(t, aFleetLosesNothingToAKillAPauseAndARestart)
}

func aFleetLosesNothingToAKillAPauseAndARestart(t *testing.T, via route) {
	events := via.events
	w, postgres := h.NewWorld(t), h.StartPostgres(t)
	var accepted, arrived h.Tally
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: arrived.Handler(0), Forgetful: true})
	fleet := startFleet(w, slices.Concat(via.settings(t, postgres), h.NoBuckets)...)
	fleet[0].CreateEndpoint(shop.URL("/"), `"retry_schedule":["1s","1s","1s"]`)
	fleet[2].Client.Timeout = 2 * time.Second

	var healthy atomic.Int64
	healthy.Store(3)
	var load sync.WaitGroup
	defer load.Wait()
	load.Go(func() {
		publishAll(t, events, &accepted, func(try int) *h.Server { return fleet[try%int(healthy.Load())] })
	})
	after := func(count int) {
		for arrived.Len() < count {
			before := arrived.Len()
			h.Eventually(t, "more arrive", func() bool { return arrived.Len() > before })
		}
	}
	after(events / 10)
	fleet[2].Freeze()
	healthy.Store(2)
	after(events / 5)
	fleet[1].Kill()
	healthy.Store(1)
	after(events / 3)
	postgres.Crash()
	postgres.Start()
	load.Wait()
	awaitDrained(t, fleet[0], &arrived) // So all that the frozen replica had claimed has passed to another.

	fleet[2].Thaw()
	fleet[2].Stop()
	awaitDrained(t, fleet[0], &arrived)
	if lost := accepted.NotIn(&arrived); len(lost) > 0 || accepted.Len() != events ||
		len(itemsOf[wire.DeliveryRow](fleet[0], "/v1/deliveries?status=failed")) > 0 {
		t.Errorf("%d accepted, %d lost", accepted.Len(), len(lost))
	}
	t.Logf("%d arrived twice", arrived.Repeats())
}

func TestALateResultOverwritesNothing(t *testing.T) {
	t.Parallel()
	onEachRoute(t, aLateResultOverwritesNothing)
}

func aLateResultOverwritesNothing(t *testing.T, via route) {
	w := h.NewWorld(t)
	failLate := make(chan struct{})
	var requests atomic.Int64
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			<-failLate
			w.WriteHeader(http.StatusGone)
		}
	}})
	settings := append(via.settings(t, h.StartPostgres(t)), "POSTERN_TIMEOUT=2m")
	paused := w.Serve(settings...)
	e, id := paused.CreateEndpoint(shop.URL("/")), paused.Publish().Deliveries[0].ID
	h.Eventually(t, "the attempt is on the wire", func() bool { return requests.Load() == 1 })
	paused.Freeze()
	other := w.Serve(settings...)
	other.AwaitDelivery(id, wire.Delivered, 1)

	close(failLate)
	paused.Thaw()
	paused.Await(`"code":"bad_status"`)
	paused.Stop()
	other.AwaitDelivery(id, wire.Delivered, 1)
	if e := h.Decode[wire.Endpoint](other.Get("/v1/endpoints/" + e.ID)); e.Status != wire.EndpointActive ||
		e.ConsecutiveFailures != 0 {
		t.Errorf("%+v", e)
	}
}

func TestRulesHoldAcrossReplicas(t *testing.T) {
	t.Parallel()
	onEachRoute(t, rulesHoldAcrossReplicas)
}

func rulesHoldAcrossReplicas(t *testing.T, via route) {
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	settings := via.settings(t, h.StartPostgres(t))
	fleet := startFleet(w, settings...)
	everywhere := func(path, body string) string {
		return fmt.Sprint(atOnce(func(n int) h.Reply { return fleet[n%3].Post(path, body) }))
	}
	expect := func(got, want string) {
		t.Helper()
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	expect(everywhere("/v1/endpoints", h.NewEndpoint(shop.URL("/"), `"account":"ann"`)), "map[201:10 409:20]")
	expect(everywhere("/v1/events", h.NewEvent(`"id":"once"`)), "map[202:30]")
	fleet[0].AwaitEmptyBacklog()
	expect(fmt.Sprint(shop.Counts().Requests), "10")
	d := itemsOf[wire.DeliveryRow](fleet[1], "/v1/deliveries")[0]
	redeliver := "/v1/deliveries/" + d.ID + "/redeliver"
	for _, replica := range fleet[:2] {
		replica.Post(redeliver, "").Want(202)
		replica.AwaitEmptyBacklog()
	}
	everywhere(redeliver, "") // All that come while the third resend waits are accepted, as that one.
	fleet[0].AwaitEmptyBacklog()
	expect(fmt.Sprint(shop.Counts().Requests), "13")
	expect(everywhere(redeliver, ""), "map[429:30]")

	at := "/v1/endpoints/" + d.EndpointID
	rotated := h.Decode[wire.Rotated](fleet[0].Post(at+"/rotate-secret", `{"overlap":"0s"}`).Want(200))
	expect(everywhere(at+"/test", ""), "map[200:9 429:21]")
	verifyStandard(t, rotated.Secret, last(shop.Requests()))
	fleet[1].Post(at+"/disable", "").Want(200)
	fleet[2].Post("/v1/deliveries/"+d.ID+"/redeliver", "").WantProblem(409, wire.WrongState)
	fleet[2].Send(shop.URL("/")).Want(200)
	fleet[0].Post("/v1/revocations", `{"org":"acme"}`).Want(201)
	expect(everywhere("/v1/send", h.Draft(shop.URL("/"))), "map[403:30]")

	for key, want := range map[string]string{
		"": "is required with PostgreSQL", "B" + h.MasterKey[1:]: "give every replica the same one",
	} {
		if result := w.Run(append(settings, "POSTERN_MASTER_KEY="+key), "", "serve"); result.Status != 2 ||
			!strings.Contains(result.Stderr, want) {
			t.Errorf("%+v", result)
		}
	}
}

func TestThreeReplicasOnOneRedisAdmitOneBurst(t *testing.T) {
	t.Parallel()
	w, redis := h.NewWorld(t), h.StartRedis(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	// With this timeout, a pause of the machine does not pass for an outage.
	fleet := startFleet(w, "POSTERN_DATABASE_URL=off", "POSTERN_REDIS_URL="+redis.URL()+"?timeout=1m",
		"POSTERN_ORG_RATE=1/h", "POSTERN_ORG_BURST=8")
	for n := range 30 {
		fleet[n%3].Send(shop.URL("/"))
	}
	if got := shop.Counts().Requests; got != 8 {
		t.Fatalf("%d were admitted", got)
	}

	redis.Stop()
	for range 8 {
		fleet[0].Send(shop.URL("/"), `"org":"other"`).Want(200)
	}
	fleet[0].Send(shop.URL("/"), `"org":"other"`).WantProblem(429, proxy.RateLimited)
	if fleet[0].Metric("postern_redis_degraded") != 1 {
		t.Error("the outage does not show")
	}
}

func TestAnOutboxMovesToPostgresWhole(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: lab.Status(500)})
	token := "POSTERN_TOKEN=" + consoleToken
	s := w.Serve(token).As(consoleToken)
	e, id := s.CreateEndpoint(shop.URL("/")), s.Publish().Deliveries[0].ID
	empty := h.Decode[wire.Delivery](s.Post("/v1/deliveries", h.Draft(shop.URL("/"), `"payload"`, `"body":""`)).
		Want(202)).ID
	s.Post("/v1/revocations", `{"account":"ann"}`).Want(201)
	s.AwaitDelivery(id, wire.Retrying, 1)
	s.AwaitDelivery(empty, wire.Retrying, 1)
	everything := func(s *h.Server) (all string) {
		for _, path := range []string{
			"endpoints", "deliveries", "deliveries/" + id, "deliveries/" + id + "/payload",
			"revocations", "event-types",
		} {
			all += s.Get("/v1/" + path).Want(200).Body
		}
		return fmt.Sprint(all, s.Metric("postern_backlog"))
	}
	before := everything(s)
	operator := consoleVisit(t, s.URL)
	signIn := func() string {
		cookie, _, _ := strings.Cut(operator.post("/ui/sign-in", "token", consoleToken).header.Get("Set-Cookie"), ";")
		return cookie
	}
	live, signedOut := signIn(), signIn()
	operator.post("/ui/sign-out").want(http.StatusSeeOther)

	settings := []string{
		"POSTERN_DATABASE_URL=" + h.StartPostgres(t).NewDatabase(t), "POSTERN_MASTER_KEY_FILE=postern-data/master.key",
	}
	whileRunning := w.Run(settings, "", "move")
	s.Stop()
	if result := w.Run(settings, "", "move"); whileRunning.Status != 1 || result.Status != 0 {
		t.Fatalf("%+v, then %+v", whileRunning, result)
	}
	s = w.Serve(append(settings, token)...).As(consoleToken)
	if after := everything(s); after != before {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
	for cookie, status := range map[string]int{live: http.StatusOK, signedOut: http.StatusUnauthorized} {
		copied := consoleVisit(t, s.URL)
		copied.header.Set("Cookie", cookie)
		copied.get("/ui").want(status)
	}
	s.Post("/v1/deliveries/"+id+"/redeliver", "").Want(202)
	s.AwaitDelivery(id, wire.Retrying, 2)
	verifyStandard(t, e.Secret, last(shop.Requests()))

	w.Serve().Stop()
	if result := w.Run(settings, "", "move"); result.Status != 1 ||
		!strings.Contains(result.Stderr, "already holds an outbox") {
		t.Errorf("a second move: %+v", result)
	}
}
