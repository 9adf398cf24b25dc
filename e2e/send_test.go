package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

func bothProtocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Helper()
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

func TestSendArrivesSignedAndUnchanged(t *testing.T) {
	t.Parallel()
	bothProtocols(t, func(t *testing.T, http2 bool) {
		w := h.NewWorld(t)
		shop := w.Receiver("order_hooks.pr--42", lab.ReceiverConfig{
			HTTP2: http2, Handler: func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, strings.Repeat("x", 5000))
			},
		})
		s := w.Serve()
		s.Header.Set("Cookie", "the caller's own")
		s.Header.Set("Traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")

		reply := s.Send(shop.URL("/in"), `"payload": `+awkwardPayload, `"headers":{"authorization":" Bearer theirs\n"}`)
		sent := h.Decode[wire.Sent](reply.Want(200))
		if a := sent.Attempt; sent.Code != proxy.Delivered || a.Status != 200 || a.Host != shop.Host ||
			a.Address != shop.Public || len(a.ResponseBody) != 1024 || !strings.HasPrefix(a.EventID, "evt_") {
			t.Errorf("answer: %s", reply.Body)
		}
		got := last(shop.Requests())
		verifyStandard(t, h.Secret, got)
		if string(got.Body) != awkwardPayload || got.Header.Get("Content-Length") != fmt.Sprint(len(awkwardPayload)) ||
			got.Header.Get("Authorization") != "Bearer theirs" ||
			got.Header.Get("Content-Type") != "application/json" ||
			got.Header.Get("Cookie")+got.Header.Get("Traceparent") != "" || (got.Proto == "HTTP/2.0") != http2 {
			t.Errorf("the receiver got %s %v %s", got.Proto, got.Header, got.Body)
		}

		for given, want := range map[string]string{
			"/invoke?sp=%2Ftriggers%2Fmanual%2Frun&sig=Zm9v-YmFy": "",
			"/rooms/!aBc:x/team%2Fshop":                           "",
			"/a%2fb|c/../d?x=1;y=[2]&&":                           "",
			"//double/%2F?":                                       "",
			"/team%2Fshop/café?q=a b":                             "/team%2Fshop/caf%C3%A9?q=a%20b",
			`//a%2Fb/100%|\`:                                      "//a%2Fb/100%25%7C%5C",
			"/in \r\n":                                            "/in",
			"?only=query":                                         "/?only=query",
		} {
			if want == "" {
				want = given
			}
			s.Send(" " + shop.URL(given)).Want(200)
			if got := last(shop.Requests()).RequestURI; got != want {
				t.Errorf("%q arrived as %q", given, got)
			}
		}

		for _, payload := range []string{
			`null`, `{"a":1,"a":2}`, `"\ud83d"`, `1E400`, strings.Repeat("[", 512) + strings.Repeat("]", 512),
		} {
			s.Send(shop.URL("/"), `"payload":`+payload).Want(200)
			if string(last(shop.Requests()).Body) != payload {
				t.Errorf("%s arrived as %s", payload, last(shop.Requests()).Body)
			}
		}
		s.Send(shop.URL("/"), `"payload"`, `"body":""`).Want(200)
		if got := last(shop.Requests()); got.Header.Get("Content-Length") != "0" {
			t.Errorf("an empty body arrived with %v", got.Header)
		}
	})
}

func TestEveryAttemptResolvesAfresh(t *testing.T) {
	t.Parallel()
	bothProtocols(t, func(t *testing.T, http2 bool) {
		w := h.NewWorld(t)
		first := w.Receiver("first", lab.ReceiverConfig{HTTP2: http2})
		at := func(n byte) netip.AddrPort { return netip.AddrPortFrom(h.Loopback(n), first.Addr.Port()) }
		second := w.Receiver("second", lab.ReceiverConfig{HTTP2: http2, Listen: at(2)})
		denied := w.Receiver("denied", lab.ReceiverConfig{Listen: at(3)})
		s := w.Serve("POSTERN_ALLOW_CIDRS=127.0.0.1, 127.0.0.2")

		for range 100 {
			s.Send(first.URL("/")).Want(200)
		}
		// HTTP/1 connections are counted on simulated time, by TestAWarmConnectionServesOnlyWhileTheNameLeadsToIt.
		lookups, connections := w.DNS.Lookups(first.Host), first.Counts().Connections
		if lookups != 100 || http2 && connections != 1 {
			t.Fatalf("%d lookups over %d connections", lookups, connections)
		}

		w.DNS.Set(first.Host, second.Public)
		s.Send(first.URL("/")).Want(200)
		if first.Counts().Requests != 100 || second.Counts().Requests != 1 {
			t.Fatal("the send did not follow the name")
		}

		for _, answer := range [][]netip.Addr{{denied.Public}, {second.Public, denied.Public}} {
			w.DNS.Set(first.Host, answer...)
			problem := s.Send(first.URL("/")).WantProblem(403, policy.AddressDenied)
			if problem.Retryable || !slices.Equal(problem.Attempt.Addresses, answer) {
				t.Errorf("problem: %+v", problem)
			}
		}
		if second.Counts().Requests != 1 || denied.Counts().Connections != 0 {
			t.Error("a refused send went out")
		}
	})
}

func TestNeverMoreThanThreeOnTheWire(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	full := make(chan struct{})
	slow := w.Receiver("slow", lab.ReceiverConfig{Handler: func(http.ResponseWriter, *http.Request) {
		<-full
		time.Sleep(30 * time.Millisecond)
	}})
	s := w.Serve("POSTERN_SLOT_WAIT=50s", "POSTERN_TIMEOUT=1m")
	var group sync.WaitGroup
	for range 60 {
		group.Go(func() {
			if reply := s.Send(slow.URL("/")); reply.Status != 200 {
				t.Errorf("got %+v", reply)
			}
		})
	}
	h.Eventually(t, "three are on the wire", func() bool { return slow.Counts().Active >= 3 })
	close(full)
	group.Wait()
	if counts := slow.Counts(); counts.MostActive != 3 || counts.Requests != 60 {
		t.Errorf("counts: %+v", counts)
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	moved := w.Receiver("moved", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		var status int
		_, _ = fmt.Sscanf(r.URL.Path, "/%d", &status)
		http.Redirect(w, r, "/200", status)
	}})
	s := w.Serve()
	for i, status := range []int{301, 302, 307, 308} {
		problem := s.Send(moved.URL(fmt.Sprint("/", status))).WantProblem(502, proxy.RedirectRefused)
		if problem.Attempt.Status != status || moved.Counts().Requests != i+1 {
			t.Errorf("%d: %+v after %d requests", status, problem.Attempt, moved.Counts().Requests)
		}
	}
}

func TestProxyVariablesAreIgnored(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop, bystander := w.Receiver("shop", lab.ReceiverConfig{}), w.Receiver("bystander", lab.ReceiverConfig{})
	via := "=http://" + bystander.Addr.String()
	w.Serve("HTTPS_PROXY"+via, "https_proxy"+via, "HTTP_PROXY"+via, "ALL_PROXY"+via).Send(shop.URL("/")).Want(200)
	if bystander.Counts().Connections != 0 {
		t.Error("the proxy was used")
	}
}

func TestBucketsRunDry(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve("POSTERN_ACCOUNT_RATE=1/h", "POSTERN_ACCOUNT_BURST=2")
	for range 5 {
		s.Send("https://localhost/", `"account":"ann"`).WantProblem(403, policy.ReservedName)
	}
	s.Send(shop.URL("/"), `"account":"ann"`).Want(200)
	s.Send(shop.URL("/"), `"account":" ann "`, `"org":"other"`).Want(200)
	reply := s.Send(shop.URL("/"), `"account":"ann"`, `"org":"third"`)
	if problem := reply.WantProblem(429, proxy.RateLimited); !problem.Retryable ||
		len(reply.Header.Get("Retry-After")) != 4 {
		t.Errorf("got %v %s", reply.Header, reply.Body)
	}
	s.Send(shop.URL("/")).Want(200)
}

func TestBadInputNamesTheField(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	w.WriteFile("outside", h.Secret)
	w.WriteFile("keys/shop", "\uFEFF"+h.Secret+"\r\n")
	h.Must(t, syscall.Symlink("../outside", w.Dir+"/keys/link"))
	s := w.Serve("POSTERN_KEYS_DIR="+w.Dir+"/keys", "POSTERN_MAX_BODY=1 KiB")
	url := shop.URL("/HIDDEN?q=HIDDEN")
	draft := func(fields ...string) string { return h.Draft(url, fields...) }

	for body, want := range map[string]string{
		``:                                 "no body",
		`[]`:                               "JSON object",
		`{"secret":HIDDEN}`:                "at byte 11",
		`{"url":"x"`:                       "ends too early",
		draft(`"URL":"x"`):                 `"url": is given more than once`,
		draft(`"contentType":"a/b"`):       `"contentType"`,
		draft() + `{}`:                     "more text",
		draft("\"org\":\"\xff\""):          "UTF-8",
		draft(`"paylaod":1`):               `"paylaod"`,
		draft(`"org":7`):                   "org: ",
		draft(`"org":" "`):                 "org: ",
		draft(`"account":"a\nb"`):          "account: ",
		draft(`"url"`):                     "url: ",
		draft(`"payload"`):                 "payload: ",
		draft(`"body":"HIDDEN"`):           "payload, body: ",
		draft(`"id":"a.b"`):                "id: ",
		draft(`"scheme":"md5"`):            "scheme: ",
		draft(`"scheme":"sent"`):           "endpoint_id: ",
		draft(`"scheme":"screenshare"`):    "id: ",
		draft(`"content_type":"json"`):     "content_type: ",
		draft(`"header_prefix":"a b-"`):    "header_prefix: ",
		draft(`"secret"`):                  "secret: ",
		draft(`"secret":"whsec_HIDDEN!"`):  "secret: ",
		draft(`"key":"shop"`):              "secret, key: ",
		draft(`"secret"`, `"key":"link"`):  "key: ",
		draft(`"secret"`, `"key":"."`):     "key: ",
		draft(`"headers":{"Host":"x"}`):    "headers: Host",
		draft(`"headers":{"cookie":"x"}`):  "headers: Cookie",
		draft(`"headers":{"a":"","A":""}`): "headers: ",
		draft(`"headers":{"X-A":1}`):       "headers",
		draft(`"headers":{"X-A":null}`):    `headers: "X-A" is null`,

		draft(`"secret"`, `"key":"HIDDEN"`):                                                    "key: ",
		draft(`"secret"`, `"key":"../outside"`):                                                "key: ",
		draft(`"secret"`, `"key":"`+w.Dir+`/outside"`):                                         "key: ",
		draft(`"headers":{"X-A":"HIDDEN\r\nX-B: 1"}`):                                          "headers: the value of X-A",
		draft(`"headers":{"X-A: HIDDEN\r\nX-B":"1"}`):                                          "headers: a name",
		draft(`"headers":{"webhook-signature":"x"}`):                                           "headers: Webhook-Signature",
		draft(`"scheme":"screenshare"`, `"payload":{"id":"a"}`, `"id":"b"`):                    "id: differs",
		draft(`"payload":` + strings.Repeat("[", 513) + `"HIDDEN"` + strings.Repeat("]", 513)): "nests too deeply",
	} {
		if problem := s.Post("/v1/send", body).
			WantProblem(400, proxy.InvalidRequest); !strings.Contains(problem.Detail, want) ||
			strings.Contains(problem.Detail, "HIDDEN") {
			t.Errorf("%.150s: %q does not say %q", body, problem.Detail, want)
		}
	}
	s.Post("/v1/send?org=acme", draft()).WantProblem(400, proxy.InvalidRequest)
	s.Get("/v1/send").WantProblem(405, proxy.InvalidRequest)
	for _, path := range []string{"/HIDDEN", "//v1/send", "/v1/endpoints//disable"} {
		s.Post(path, draft()).WantProblem(404, wire.NotFound)
	}
	for _, size := range []int{1025, 100_000} {
		problem := s.Send(url, `"payload"`, `"body":"`+strings.Repeat("x", size)+`"`).WantProblem(413, wire.TooLarge)
		if !strings.Contains(problem.Detail, "body") {
			t.Errorf("%q names no field", problem.Detail)
		}
	}
	if shop.Counts().Requests != 0 {
		t.Error("bad input was sent")
	}

	s.Send(url, `"payload"`, `"body":"`+strings.Repeat(`\u003c`, 1024)+`"`).Want(200)
	s.Post("/v1/send",
		"\uFEFF"+draft(`"secret"`, `"key":" shop"`, `"scheme":"Standard "`, `"payload":"HIDDEN"`)+"\r\n").
		Want(200)
	verifyStandard(t, h.Secret, last(shop.Requests()))
	s.Stop()
	if logs := s.Stdout() + s.Stderr(); strings.Contains(logs, "HIDDEN") || strings.Contains(logs, h.Secret[6:]) {
		t.Errorf("the logs give something away:\n%s", logs)
	}
}

func TestAClientThatWritesAllBeforeItReadsSeesItsRefusal(t *testing.T) {
	t.Parallel()
	s := h.NewWorld(t).Serve(proxyOn)
	body := strings.Repeat("x", 32<<20)
	for listener, want := range map[string]int{"api": 413, "proxy": 400} {
		conn, err := net.Dial("tcp", s.Listener(listener))
		h.Must(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "POST /v1/send HTTP/1.1\r\nHost: localhost\r\nPostern-Typo: 1\r\nContent-Length: "+
			"%d\r\n\r\n%s", len(body), body)
		h.Must(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		h.Must(t, err)
		h.Must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s: got %s", listener, response.Status)
		}
	}
}

func TestAnEchoingReceiverCannotPutSecretsInLogs(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	echo := w.Receiver("echo", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		if r.URL.Query().Has("after") {
			_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		}
		_, _ = io.WriteString(conn, r.RequestURI+"\r\n\r\n")
	}})
	s := w.Serve()
	problem := s.Send(echo.URL("/HIDDEN")).WantProblem(502, proxy.ConnectionFailed)
	s.Send(echo.URL("/HIDDEN?after")).Want(200)
	s.Stop()
	if told := problem.Detail + s.Stdout() + s.Stderr(); strings.Contains(told, "HIDDEN") {
		t.Errorf("the path got out: %s", told)
	}
}

func TestALineAndACountForEachOutcome(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve("POSTERN_METRICS_LISTEN=127.0.0.1:0")
	s.Send(shop.URL("/"), `"org":"tenant\"name"`, `"id":"evt_1"`).Want(200)
	s.Send("https://nowhere."+lab.Domain).WantProblem(502, proxy.DNSNotFound)
	s.Send("http://"+shop.Host).WantProblem(403, policy.SchemeNotHTTPS)
	s.Post("/v1/send", "{").Want(400)

	if metrics := s.Get("/metrics").
		Body; strings.Contains(metrics, "tenant") || strings.Contains(metrics, lab.Domain) ||
		s.Metric(`postern_attempts_total{code="dns_not_found",kind="send"}`) != 1 {
		t.Errorf("metrics:\n%s", metrics)
	}
	s.URL = "http://" + s.Listener("metrics")
	s.Get("/metrics").Want(200)
	s.Get("/readyz").Want(200)
	s.Send(shop.URL("/")).Want(404)

	s.Stop()
	lines := slices.DeleteFunc(s.Audit(), func(line audit.Record) bool {
		return line.Kind != "send" && line.Kind != "call"
	})
	var codes []proxy.Code
	for _, line := range lines {
		codes = append(codes, line.Code)
	}
	if !slices.Equal(codes, []proxy.Code{
		proxy.Delivered, proxy.DNSNotFound, policy.SchemeNotHTTPS, proxy.InvalidRequest,
	}) {
		t.Fatalf("codes: %v", codes)
	}
	if line := lines[0]; line.Org != `tenant"name` || line.EventID != "evt_1" || line.Address != shop.Public ||
		line.Status != 204 {
		t.Errorf("line: %+v", line)
	}
}

func TestSIGTERMLetsTheWireFinish(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	answer := make(chan struct{})
	slow := w.Receiver("slow", lab.ReceiverConfig{Handler: func(http.ResponseWriter, *http.Request) { <-answer }})
	s := w.Serve("POSTERN_CONCURRENCY=1", "POSTERN_TIMEOUT=1m", "POSTERN_SLOT_WAIT=1m")
	replies := make(chan h.Reply)
	for range 2 {
		go func() { replies <- s.Send(slow.URL("/")) }()
	}
	h.Eventually(t, "one sends and one waits", func() bool {
		return slow.Counts().Active == 1 && s.Metric("postern_slot_waiters") == 1
	})

	s.Signal(syscall.SIGTERM)
	(<-replies).WantProblem(503, proxy.Unavailable)
	s.Get("/readyz").Want(503)
	close(answer)
	(<-replies).Want(200)
	if status := s.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestDevOriginsOpenOnlyThemselves(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	s := w.Serve("POSTERN_ALLOW_CIDRS=", "POSTERN_DEV_ORIGINS=HTTP://LocalHost:"+port+"/")
	s.Await(`policy relaxed: http://localhost:` + port)
	s.Send("http://localhost:" + port + "/in").Want(200)
	s.Send("http://127.0.0.1:"+port+"/in").WantProblem(403, policy.SchemeNotHTTPS)
}

func TestNoSettingOpensPosternItself(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	w.DNS.Set("self."+lab.Domain, h.Loopback(1))
	h.Binary(t) // Its build could outlast the hold on the port.
	port := h.FreePort(t)
	address := "127.0.0.1:" + port
	s := w.Serve("POSTERN_LISTEN="+address, "POSTERN_DEV_ORIGINS=http://"+address, "POSTERN_ALLOW_PORTS="+port)
	for _, url := range []string{"http://" + address + "/v1/send", "https://self." + lab.Domain + ":" + port} {
		if problem := s.Send(url).WantProblem(403, policy.AddressDenied); problem.Attempt.Rule != "own_listener" {
			t.Errorf("%s: %+v", url, problem)
		}
	}
}
