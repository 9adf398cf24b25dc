package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/audit/review"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func TestAKillLeavesALineOfEachRequestOnTheWire(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, hangs := w.Receiver("shop", lab.ReceiverConfig{}), w.Receiver("hangs", lab.ReceiverConfig{Handler: lab.Hang})
	s := w.Serve("POSTERN_AUDIT_LOG=-,audit.jsonl", "POSTERN_CONCURRENCY=16", "POSTERN_TIMEOUT=60s", proxyOn, connectOn)
	s.Send(shop.URL("/")).Want(200)
	openTunnel(t, s, strings.TrimPrefix(shop.URL(""), "https://"), "acme", "x", 200)
	tested, challenged := s.CreateEndpoint(hangs.URL("/")), s.CreateEndpoint(hangs.URL("/"), `"verify":true`)
	s.Publish(`"id":"evt_stored"`)
	var callers sync.WaitGroup
	callers.Go(func() { s.Send(hangs.URL("/"), `"id":"evt_sent"`) })
	callers.Go(func() { s.Post("/v1/endpoints/"+tested.ID+"/test", "") })
	callers.Go(func() { s.Post("/v1/endpoints/"+challenged.ID+"/verify", "") })
	h.Eventually(t, "four are on the wire", func() bool { return hangs.Counts().Requests == 4 })
	if sends := s.Metric(`postern_attempts_total{code="delivered",kind="send"}`); sends != 1 {
		t.Errorf("%v sends are counted", sends)
	}
	s.Kill()
	callers.Wait()

	for name, log := range map[string]string{
		"standard output": s.Stdout(), "the file": readFile(t, filepath.Join(w.Dir, "audit.jsonl")),
		"collected": strings.Join(collectLogs(t, rand.New(rand.NewPCG(1, 2)), s), ""),
	} {
		var attempts, events []string
		for _, line := range h.Lines[audit.Record](t, w.Run(nil, log, "audit", "report", "--list", "--json", "-").Stdout) {
			if line.Kind != audit.KindCall {
				attempts = append(attempts, fmt.Sprint(line.Kind, " ", line.Code, " ", line.Org, " ", line.Host))
				events = append(events, line.EventID)
			}
		}
		cut := " interrupted acme " + hangs.Host
		slices.Sort(attempts)
		if !slices.Equal(attempts, []string{
			"challenge" + cut, "delivery" + cut, "send delivered acme " + shop.Host, "send" + cut, "test" + cut,
			"tunnel connected acme " + shop.Host,
		}) {
			t.Errorf("%s lists %q", name, attempts)
		}
		for _, request := range hangs.Requests() {
			if id := request.Header.Get("Webhook-Id"); !slices.Contains(events, id) {
				t.Errorf("%s does not name %s", name, id)
			}
		}
		report := h.Lines[review.Report](t, w.Run(nil, log, "audit", "report", "--json", "-").Stdout)[0]
		if to := report.Destinations; len(to) != 2 || to[0].Interrupted != 4 || to[0].Failed != 0 ||
			to[1].Delivered != 1 || to[1].Tunnels != 1 || to[1].Interrupted != 0 || len(report.Refusals) != 0 {
			t.Errorf("%s sums up as %+v, %+v", name, to[0], to[1:])
		}
		replay := w.Run(s.Settings(), log, "audit", "replay", "--policy", w.WriteFile("p", "deny_hosts: "+hangs.Host), "-")
		if !strings.Contains(replay.Stdout, "of 6 attempts, 4 would be refused") {
			t.Errorf("%s replays as %+v", name, replay)
		}
	}
	if !slices.ContainsFunc(s.WholeAudit(), func(line audit.Record) bool { return line.AttemptKind == "tunnel" }) {
		t.Error("no line went ahead of the tunnel")
	}
}

func TestTheLogSaysWhenAProcessDidNotStopCleanly(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	var collected string
	for _, end := range []func(*h.Process){(*h.Process).Stop, (*h.Process).Kill, (*h.Process).Stop} {
		s := w.Serve("POSTERN_AUDIT_LOG=-,audit.jsonl")
		end(s.Process)
		alone := w.Serve("POSTERN_DATABASE_URL=off")
		end(alone.Process)
		collected += alone.Stdout()
	}
	wantRun(w, nil, "", 0, "audit report audit.jsonl", "\n1 process did not stop cleanly")
	wantRun(w, nil, "", 0, "audit verify audit.jsonl", "did not stop cleanly", "they end with a clean stop")
	wantRun(w, nil, collected, 0, "audit verify --partial -", "a clean stop ends 2 of the chains",
		"unproved that nothing was cut off the 1 chain with no stop", ", no stop, head")
}

func TestVerifySaysWhatItDidNotProve(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, pair := w.Receiver("shop", lab.ReceiverConfig{}), auditKeygen(w)
	run := func(env ...string) *h.Server {
		s := w.Serve(append(env, "POSTERN_AUDIT_LOG=-,audit.jsonl")...)
		s.Send(shop.URL("/")).Want(200)
		return s
	}
	signed := "audit verify --partial --public-key " + pair.PublicKey + " -"
	first := run("POSTERN_AUDIT_SIGNING_KEY=" + pair.PrivateKey)
	first.Stop()
	if whole := wantRun(w, nil, first.Stdout(), 0, signed, "they end with a clean stop"); strings.Contains(whole.Stdout, "cut off") {
		t.Error(whole.Stdout)
	}

	lines := slices.Collect(strings.Lines(first.Stdout()))
	stop := len(lines) - 2
	cut := wantRun(w, nil, strings.Join(lines[:stop], ""), 0, "audit verify -",
		"unproved that nothing was cut off", "unproved who wrote them")
	if strings.Contains(cut.Stdout, "intact") || strings.Contains(cut.Stdout, "clean stop") {
		t.Error(cut.Stdout)
	}
	wantRun(w, nil, strings.Join(lines[:stop+1], ""), 1, signed, "unsigned", "a start or a stop is among them")

	// Whoever can write the file adds a whole run, and has no key.
	forger := run()
	forger.Kill()
	wantRun(w, nil, first.Stdout()+forger.Stdout(), 1, signed, "no crash or running server explains")
}

// stalledLog is a server whose standard output takes nothing more until resume is called. That returns
// what yields all of the log once the server has stopped.
func stalledLog(w *h.World, prepare func(*h.Server), env ...string) (s *h.Server, resume func() (log func() string)) {
	t := w.T
	path := filepath.Join(w.Dir, "pipe")
	h.Must(t, syscall.Mkfifo(path, 0o600))
	open := func(flags int) *os.File {
		file, err := os.OpenFile(path, flags, 0)
		h.Must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	reader, stdout, filler := open(os.O_RDONLY|syscall.O_NONBLOCK), open(os.O_WRONLY), open(os.O_WRONLY)
	cmd := w.Command(t.Context(), env, "serve")
	cmd.Stdout = stdout
	s = h.Attach(h.Launch(t, cmd))
	prepare(s)
	// Blank lines fill the pipe, and a reader of the log skips them.
	for _, size := range []int{4096, 1} {
		h.Must(t, filler.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
		for err := error(nil); err == nil; {
			_, err = filler.WriteString(strings.Repeat("\n", size))
		}
	}
	return s, func() func() string {
		_, _ = stdout.Close(), filler.Close()
		log := make(chan string, 1)
		go func() {
			text, _ := io.ReadAll(bufio.NewReader(reader))
			log <- string(text)
		}()
		return func() string { return <-log }
	}
}

func TestAnAttemptWaitsForItsLineAndNotForEver(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s, resume := stalledLog(w, func(s *h.Server) { s.CreateEndpoint(shop.URL("/")) }, proxyOn, connectOn)
	delivery := s.Publish().Deliveries[0].ID
	var callers sync.WaitGroup
	var sent h.Reply
	callers.Go(func() { sent = s.Send(shop.URL("/")) })
	openTunnel(t, s, strings.TrimPrefix(shop.URL(""), "https://"), "acme", "x", 503)
	callers.Wait()
	sent.WantProblem(503, proxy.Unavailable)
	h.Eventually(t, "the slots are free", func() bool { return s.Metric("postern_slots_in_use") == 0 })
	if connections := shop.Counts().Connections; connections != 0 {
		t.Fatalf("%d connections were made", connections)
	}

	log := resume()
	s.AwaitDelivery(delivery, wire.Delivered, 1)
	s.Stop()
	if report := wantRun(w, nil, log(), 0, "audit report --json -", `"delivered":1,`); strings.Contains(report.Stdout, "interrupted") {
		t.Error(report.Stdout)
	}
}

func TestNoChangeIsCalledASuccessBeforeItsLineIsWritten(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	var endpoint wire.Endpoint
	var customer *consoleVisitor
	s, resume := stalledLog(w, func(s *h.Server) {
		endpoint, customer = s.CreateEndpoint(shop.URL("/")), portalCustomer(t, s)
	}, portalOn)
	path, operator := "/endpoints/"+endpoint.ID, consoleVisit(t, s.URL+"/ui")
	wantDetail := func(reply h.Reply, want string) {
		t.Helper()
		if problem := reply.WantProblem(503, proxy.Unavailable); !strings.Contains(problem.Detail, want) {
			t.Error(problem.Detail)
		}
	}

	// What stops something is done all the same.
	wantDetail(s.Post("/v1/revocations", `{"org":"leaver"}`), "the change was made")
	wantDetail(s.Post("/v1/erasures", `{"org":"leaver"}`), "the change was made")
	operator.post(path+"/disable").want(http.StatusServiceUnavailable, "the change was made")
	customer.post(path + "/pause").want(http.StatusServiceUnavailable).lacks("The endpoint is paused.")
	customer.post(path + "/resume").want(http.StatusServiceUnavailable)
	operator.post(path+"/enable").want(http.StatusServiceUnavailable, "nothing was changed")
	wantDetail(s.Post("/v1"+path+"/rotate-secret", ""), "nothing was changed")
	customer.post("/sign-out").want(http.StatusServiceUnavailable)
	if s.Endpoint(endpoint.ID).Status != wire.EndpointDisabled || len(itemsOf[wire.Revocation](s, "/v1/revocations")) != 1 {
		t.Error("the endpoint is enabled, or the revocation is missing")
	}

	log := resume()
	s.Stop()
	wantRun(w, nil, log(), 0, "audit report -", "POST /v1/revocations", "POST /v1/erasures",
		"POST /ui/endpoints/{id}/disable", "POST /portal/endpoints/{id}/pause", "POST /portal/sign-out")
}

func TestAuditFilesOutlastAShortRetentionOfPayloads(t *testing.T) {
	t.Parallel()
	for setting, wantKept := range map[string][]bool{
		"POSTERN_RETENTION=1h":        {false, false, true, true},
		"POSTERN_RETENTION=2160h":     {false, true, true, true},
		"POSTERN_AUDIT_RETENTION=48h": {false, false, false, true},
	} {
		w := h.NewWorld(t)
		var paths []string
		for i, days := range []time.Duration{91, 31, 29, 1} {
			paths = append(paths, w.WriteFile(fmt.Sprintf("audit-%012d-20260101T000000Z.jsonl", i+1), ""))
			h.Must(t, os.Chtimes(paths[i], time.Time{}, time.Now().Add(-days*24*time.Hour)))
		}
		s := w.Serve("POSTERN_AUDIT_LOG=-,audit.jsonl", setting)
		s.Await(`"code":"expired"`)
		s.Stop()
		for i, path := range paths {
			if _, err := os.Stat(path); (err == nil) != wantKept[i] {
				t.Errorf("%s: file %d: %v", setting, i, err)
			}
		}
	}
}
