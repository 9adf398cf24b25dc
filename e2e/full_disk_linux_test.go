package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

// A limit on file size fails writes as a full disk does, and needs no root.
func TestAFullDiskGivesNoFalse202(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	var accepted, arrived h.Tally
	answer := make(chan struct{})
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		<-answer
		arrived.Handler(0)(w, r)
	}})
	s := w.Serve("POSTERN_TIMEOUT=1m")
	s.CreateEndpoint(shop.URL("/"))
	limitFiles := func(size uint64) {
		h.Must(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	publish := func(id string) h.Reply {
		reply := s.Post("/v1/events", h.NewEvent(`"id":"`+id+`"`, `"data":"`+strings.Repeat("x", 20_000)+`"`))
		if reply.Status == 202 {
			accepted.Add(id)
		}
		return reply
	}
	for n := range 20 {
		publish(fmt.Sprint("before_", n)).Want(202)
	}

	limitFiles(256 << 10) // The journal is past this; the logs are not.
	publish("refused").WantProblem(503, proxy.Unavailable)
	close(answer)
	s.Await("storing results failed")
	s.Send(shop.URL("/"), `"id":"now"`).Want(200)
	if s.Metric("postern_store_failing") != 1 || arrived.Len() > 15 {
		t.Errorf("%d arrived while commits failed", arrived.Len())
	}
	operator := consoleVisit(t, s.URL)
	operator.await("/ui", "The database takes no writes").want(200, "Deliveries waiting: 20.")

	limitFiles(unix.RLIM_INFINITY)
	s.AwaitEmptyBacklog()
	publish("after").Want(202)
	operator.get("/ui").want(200).lacks("takes no writes")
	s.AwaitEmptyBacklog()
	if lost, extra := accepted.NotIn(&arrived), arrived.NotIn(&accepted); len(lost) > 0 ||
		fmt.Sprint(extra) != "[now]" || arrived.Repeats() > 0 {
		t.Errorf("lost %v, extra %v, %d repeats", lost, extra, arrived.Repeats())
	}
}

// The limit leaves room for the database, but not for its journal as that has grown.
func TestRevokingAndErasingMakeTheirOwnRoom(t *testing.T) {
	t.Parallel()
	for path, status := range map[string]int{"/v1/revocations": 201, "/v1/erasures": 200} {
		s := h.NewWorld(t).Serve()
		for range 150 {
			s.Publish()
		}
		h.Must(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 2 << 20, Max: unix.RLIM_INFINITY}, nil))
		s.Post("/v1/events", h.NewEvent()).WantProblem(503, proxy.Unavailable)
		s.Post(path, `{"org":"acme"}`).Want(status)
		s.Publish(`"org":"other"`)
	}
}
