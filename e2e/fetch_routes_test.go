package e2e_test

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

const asBilling = "Proxy-Authorization: Bearer billing"

func TestARouteAddsACredentialThatIsInNoLogOrAnswer(t *testing.T) {
	t.Parallel()
	const secret = "sk_live_HIDDEN"
	w := h.NewWorld(t)
	bank := w.Receiver("bank", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		given := r.Header.Get("Authorization")
		w.Header().Set("X-Echo", given)
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to+strings.TrimPrefix(given, "Bearer ")+".postern-lab/", http.StatusFound)
			return
		}
		if r.URL.Path == "/packed" {
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			defer packer.Close()
			fmt.Fprint(packer, given)
			return
		}
		fmt.Fprint(w, "your key is ", given[:10])
		_ = http.NewResponseController(w).Flush()
		fmt.Fprint(w, given[10:], ", in ", r.Header.Get("Accept-Encoding"))
	}})
	w.WriteFile("keys/bank", "\uFEFF"+secret+"\r\n")
	rules := "callers:\n" + callerLine("crm", "can: [fetch, tunnel]") + callerLine("sender", "can: send") +
		callerLine("billing", "can: [fetch, tunnel, send], routes: [{host: bank.postern-lab, "+
			`credential: {header: Authorization, prefix: "Bearer ", key: bank}}]`)
	s := servePolicy(w, rules, proxyOn, fetchOn, connectOn, "POSTERN_KEYS_DIR=keys", "POSTERN_TOKEN=root")
	billing, url := fetcher(w, s, "acme", "billing"), plainURL(bank, "/")
	billing.Header = http.Header{"Authorization": {"Bearer placeholder", "twice"}, "Connection": {"Authorization"}}
	var seen strings.Builder
	note := func(reply h.Reply) h.Reply {
		fmt.Fprintln(&seen, reply.Header, reply.Body)
		return reply
	}
	arrives := func(want string) {
		t.Helper()
		if got := strings.Join(last(bank.Requests()).Header["Authorization"], ","); got != want {
			t.Errorf("the host got %q, want %q", got, want)
		}
	}

	if reply := note(billing.Get(url)).Want(200); reply.Body != "your key is Bearer **************, in identity" {
		t.Errorf("got %q", reply.Body)
	}
	arrives("Bearer " + secret)
	if line := fetchLines(s, 1)[0]; line.Key != "bank" {
		t.Errorf("the line is %+v", line)
	}
	note(billing.Get(url + "?to=/")).Want(302)
	note(billing.Get(url+"?to=ftp://")).WantProblem(502, proxy.RedirectRefused)
	note(billing.Get(url+"packed")).WantProblem(502, proxy.BadStatus)
	note(billing.Try("HEAD", url+"packed", "")).Want(200)
	note(billing.Try("TRACE", url, "")).WantProblem(403, policy.RequestNotAllowed)
	openTunnel(t, s, strings.Trim(url[len("http:"):], "/"), "acme", "billing", 403)

	// Neither another caller nor a send gets it.
	crm := fetcher(w, s, "acme", "crm")
	crm.Header.Set("Authorization", "Bearer its-own")
	note(crm.Get(url + "packed")).Want(200)
	arrives("Bearer its-own")
	note(s.As("billing").Send(bank.URL("/?to=/")))
	arrives("")
	note(s.As("billing").Send(bank.URL("/"), `"secret"`, `"key":"bank"`)).WantProblem(403, policy.Forbidden)
	fetcher(w, s, "acme", "sender").Get(url).WantProblem(403, policy.Forbidden)

	// The file is read for each fetch, and nothing leaves without it.
	w.ReplaceFile("keys/bank", secret+"_2")
	note(billing.Get(url)).Want(200)
	arrives("Bearer " + secret + "_2")
	before := bank.Counts().Requests
	for _, broken := range []string{"", secret + "\x00"} {
		w.ReplaceFile("keys/bank", broken)
		note(billing.Get(url)).WantProblem(503, proxy.Unavailable)
	}
	reload(w, s, "callers: {}\nroutes: [{host: a.postern-lab, credential: {header: X-Key, key: HIDDEN}}]")
	s.Await("until their credential can be read.*a.postern-lab.*no such file")
	reload(w, s, rules)
	for _, page := range []string{"/metrics", "/ui", "/ui/refusals"} {
		note(s.As("root").Get(page)).Want(200)
	}
	w.ReplaceFile("keys/bank", secret)
	printed := w.Run(s.Settings(), "", "policy").Stdout + w.Run(s.Settings(), "", "policy", "--json").Stdout
	s.Stop()
	if all := seen.String() + printed + s.Stdout() + s.Stderr(); strings.Contains(strings.ToUpper(all), "HIDDEN") ||
		bank.Counts().Requests != before || !strings.Contains(printed, `Authorization from key "bank"`) {
		t.Errorf("%d requests left without the credential, or it is in this:\n%s", bank.Counts().Requests-before, all)
	}
}

func TestARouteOpensItsHostToItsCallersFetchesAndTunnelsAlone(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	answer := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "TLS: ", r.TLS != nil) }
	inner, innerPort := streamingHost(w, "db.corp.internal", true, answer)
	plain, plainPort := streamingHost(w, "plain."+lab.Domain, false, answer)
	private := w.Receiver("private", lab.ReceiverConfig{})
	raw := newRawTarget(t, w)
	route := func(host, port, more string) string {
		return fmt.Sprintf("{host: %q, cidrs: 127.0.0.1, ports: %s%s}, ", host, port, more)
	}
	rules := func(opaque string) string {
		return "routes: [{host: private.postern-lab, cidrs: 127.0.0.1}]\ncallers:\n" +
			callerLine("crm", "can: [fetch, tunnel]") +
			callerLine("billing", "can: [fetch, tunnel, send, publish, manage], routes: ["+
				route("*.corp.internal", innerPort, "")+
				route("plain."+lab.Domain, plainPort, ", plain_http: true")+route(rawHost, raw.port, opaque)+"]")
	}
	s := servePolicy(w, rules(", opaque: true"), proxyOn, fetchOn, connectOn, "POSTERN_ALLOW_CIDRS=",
		"POSTERN_PORTAL_LISTEN=127.0.0.1:0")
	billing, crm, api := fetcher(w, s, "acme", "billing"), fetcher(w, s, "acme", "crm"), s.As("billing")
	signed := fetcher(w, s, "acme", "billing")
	signed.Header = http.Header{"Postern-Org": {"acme"}, "Postern-Secret": {h.Secret}}
	customer := portalCustomer(t, api)

	crm.Get(plainURL(private, "/")).Want(204)
	for origin, want := range map[string]string{inner: "TLS: true", plain: "TLS: false"} {
		if got := billing.Get(origin).Want(200).Body; got != want {
			t.Errorf("%s: %s", origin, got)
		}
		crm.Get(origin).WantProblem(403, policy.PortNotAllowed)
	}
	for origin, code := range map[string]proxy.Code{
		inner: policy.PortNotAllowed, "http://db.corp.internal": policy.ReservedName, plain: policy.PortNotAllowed,
		plainURL(private, ""): policy.AddressDenied,
	} {
		url := strings.Replace(origin, "http", "https", 1)
		signed.Post(origin, "{}").WantProblem(403, code)
		api.Send(url).WantProblem(403, code)
		api.Post("/v1/endpoints", h.NewEndpoint(url)).WantProblem(403, code)
		customer.post("/endpoints/new", "name", "a", "url", url).want(http.StatusForbidden)
		if stored := api.Post("/v1/deliveries", h.Draft(url)); stored.Status != http.StatusForbidden {
			h.Eventually(t, "the stored delivery is refused", func() bool {
				lines := auditLinesOf(s, "delivery")
				return len(lines) > 0 && lines[0].Code == code
			})
		}
	}
	api.Send(plain).WantProblem(403, policy.SchemeNotHTTPS)
	if got := private.Counts().Requests; got != 1 {
		t.Errorf("the private host got %d requests, and one was a fetch", got)
	}

	// As in SSH, the server speaks first.
	openTunnel(t, s, rawHost+":"+raw.port, "acme", "crm", 403)
	client := openTunnel(t, s, rawHost+":"+raw.port, "acme", "billing", 200)
	_, err := io.WriteString(raw.next(), "SSH-2.0\n")
	h.Must(t, err)
	wantLine(t, bufio.NewReader(client), "SSH-2.0\n")
	reload(w, s, rules(""))
	h.Eventually(t, "the tunnel is closed", func() bool {
		ends := auditLinesOf(s, "tunnel_end")
		return len(ends) == 1 && ends[0].Code == policy.RequestNotAllowed
	})
}

func TestNoSpellingOfARequestGetsRoundARoute(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	var reached atomic.Int64
	origin, port := streamingHost(w, "bank."+lab.Domain, true, func(_ http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		if r.Method != http.MethodGet || !strings.HasPrefix(path.Clean(r.URL.Path)+"/", "/v1/charges/") ||
			r.URL.Query().Has("_method") || r.Header.Get("X-Http-Method-Override")+r.Header.Get("Upgrade") != "" ||
			!strings.HasPrefix(r.Host, "bank."+lab.Domain+":") {
			t.Errorf("the host got %s %s%s with %v", r.Method, r.Host, r.RequestURI, r.Header)
		}
	})
	s := servePolicy(w, "callers:\n"+callerLine("billing", "can: fetch, routes: [{host: bank.postern-lab, ports: "+port+
		`, methods: GET, paths: ["/v1/charges/*"]}]`), append(h.NoBuckets, proxyOn, fetchOn)...)
	random := rand.New(rand.NewPCG(22, 4))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	const requests = 400
	for range requests {
		c := talkToProxy(t, s)
		c.write(head(pick("GET", "GET", "GET", "GET", "get", "POST", "GET\t", "*"),
			pick(origin, strings.ToUpper(origin), strings.Replace(origin, "lab:", "lab.:", 1))+"/v1/charges/"+
				pick("a", "a", "a", "..", "%2e%2E", ".%2e", "a/../..", "..%2f", `..\`, "..;", "a#/../..")+
				pick("", "/refunds", "?_method=PUT"),
			asBilling, pick("A: b", "A: b", "X-HTTP-Method-Override: PUT", "Connection: Upgrade\r\nUpgrade: h2c")))
		response, err := http.ReadResponse(c.reader, nil)
		h.Must(t, err)
		_, _ = response.Body.Close(), c.Close()
	}
	s.Stop()
	if lines := len(auditLinesOf(s, "fetch", "call")); reached.Load() < 10 || lines != requests {
		t.Errorf("of %d requests, %d reached the host and %d have a line", requests, reached.Load(), lines)
	}
}

func TestABrokenRequestIsRefusedAndOnRecord(t *testing.T) {
	t.Parallel()
	s := h.NewWorld(t).Serve(proxyOn, fetchOn, "POSTERN_DATABASE_URL=off")
	const url = "http://shop.postern-lab/HIDDEN"
	for i, c := range []struct {
		request, host string
		status        int
	}{
		{"HIDDEN\r\n\r\n", "", 400},
		{head("GET", url, "Content-Length: 1", "Content-Length: 2"), "", 400},
		{head("GET", url, slices.Repeat([]string{"X-Many: fields"}, 300)...), "", 431},
		{head("GET", url, "Postern-Org: other"), "shop.postern-lab", 400},
		{head(strings.Repeat("HIDDEN", 9), url), "shop.postern-lab", 400},
		{head("GET", "ftp://shop.postern-lab/HIDDEN"), "shop.postern-lab", 403},
	} {
		client := talkToProxy(t, s)
		client.ask("200", "OPTIONS * HTTP/1.1", "Host: any") // It need not be the first on its connection.
		client.write(c.request)
		client.answer(c.status)
		h.Eventually(t, "it has a line", func() bool { return len(auditLinesOf(s, "call", "fetch")) == i+1 })
		if line := last(auditLinesOf(s, "call", "fetch")); line.Host != c.host || line.Caller != client.LocalAddr().String() {
			t.Errorf("%.60q: the line is %+v", c.request, line)
		}
	}
	if strings.Contains(s.Stdout()+s.Stderr(), "HIDDEN") {
		t.Error(s.Stdout(), s.Stderr())
	}
}

func TestTheToolsKnowRoutes(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	origin, port := streamingHost(w, "api.corp.internal", true, lab.Status(204))
	rules := func(limits string) string {
		return "callers:\n" + callerLine("billing", "can: fetch, mode: report, allow_hosts: other.postern-lab, "+
			"routes: [{host: '*.corp.internal', ports: "+port+", "+limits+"}]")
	}
	s := servePolicy(w, rules("methods: [GET, POST], paths: /a"), proxyOn, fetchOn, "POSTERN_TOKEN=root")
	billing := fetcher(w, s, "acme", "billing")
	billing.Get(origin + "/a").Want(204)
	billing.Post(origin+"/a", "").Want(204)
	billing.Get(origin+"/b").WantProblem(403, policy.RequestNotAllowed)
	fetchLines(s, 3)
	log := w.WriteFile("log", s.Stdout())
	says := func(status int, want string, args ...string) string {
		t.Helper()
		got := w.Run(s.Settings(), "", args...)
		if got.Status != status || !regexp.MustCompile(want).MatchString(got.Stdout+got.Stderr) {
			t.Errorf("%v: got %+v, want %s", args, got, want)
		}
		return got.Stdout
	}

	says(0, `rule +callers.billing.allow_hosts`, "check", "--caller", "billing", "--method", " get", origin+"/a")
	says(1, `request_not_allowed(?s:.*)rule +callers.billing.routes:\*.corp.internal`,
		"check", "--caller", "billing", "--method", "GET", "--offline", origin+"/b")
	secure := strings.Replace(origin, "http", "https", 1)
	says(0, "no tunnel", "check", "--caller", "billing", "--method", "CONNECT", "--expect", "request_not_allowed", secure)
	says(1, "port_not_allowed", "check", "--caller", "billing", secure+"/a")
	says(2, "--method: must be one word", "check", "--method", "GET POST", secure)
	says(0, `(?s)the route of caller "billing" to \*.corp.internal allows a reserved name, port `+port+
		`.*routes +\*.corp.internal; methods GET, POST; paths /a`, "policy")
	says(0, `FETCHES\n.* 0 +0 +0 +2\n`, "audit", "report", log)

	replay := func(status int, want, rules string) {
		t.Helper()
		says(status, want, "audit", "replay", "--policy", w.WriteFile("new.yaml", rules), log)
	}
	replay(0, "of 3 attempts, 0 would be refused, 0 allowed and 0 unknown", rules("paths: /a, methods: [post, get]"))
	replay(1, `POST .* fetched -> refused \(request_not_allowed`, rules("methods: GET"))
	replay(1, "(?s)the log has no path.* 3 unknown", rules("paths: /b"))
	suggested := says(0, "- api.corp.internal", "policy", "suggest", log)
	replay(0, "0 would be refused", suggested)

	question := fmt.Sprintf(`{"url":%q,"caller":"billing","method":"PUT"}`, origin+"/a")
	if got := h.Decode[wire.Verdict](s.As("root").Post("/v1/check", question)); got.Code != policy.RequestNotAllowed {
		t.Errorf("/v1/check: %+v", got)
	}
	console := consoleVisit(t, s.URL)
	console.post("/ui/sign-in", "token", "root")
	console.get("/ui/refusals").want(http.StatusOK, "GET api.corp.internal", "callers.billing.routes:*.corp.internal")
	console.post("/ui/refusals", "url", origin+"/a", "caller", "billing", "method", "get").
		want(http.StatusOK, ">allowed<")
}
