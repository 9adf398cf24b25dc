package e2e_test

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
)

func TestPortalBoundsBodiesAndSessions(t *testing.T) {
	t.Parallel()
	s := h.NewWorld(t).Serve(portalOn)
	oldest, colleague := portalCustomer(t, s), portalCustomer(t, s, `"account":"ann"`)
	oldest.post("/endpoints/new", "name", strings.Repeat("x", 64<<10)).want(http.StatusRequestEntityTooLarge)
	for range 99 {
		portalLink(s)
	}
	oldest.get("/").want(http.StatusOK)
	newest := portalCustomer(t, s)
	oldest.get("/").want(http.StatusUnauthorized, sessionIsOver, portalReturn)
	newest.get("/").want(http.StatusOK)
	colleague.get("/").want(http.StatusOK)
}

func TestPortalBoundsEachSessionsRequests(t *testing.T) {
	t.Parallel()
	s := h.NewWorld(t).Serve(portalOn)
	v, colleague := portalCustomer(t, s, `"read_only":true`), portalCustomer(t, s)
	for method, path := range map[string]string{http.MethodGet: "/event-types", http.MethodPost: "/endpoints/new"} {
		var page consolePage
		h.Eventually(t, method+" is limited", func() bool {
			for range 50 { // Without a pause, in which the bucket would refill.
				page = v.do(method, path, "")
				if page.status == http.StatusTooManyRequests {
					return true
				}
			}
			return false
		})
		page.want(http.StatusTooManyRequests, "Try again in").wantRetryAfter()
	}
	colleague.get("/").want(http.StatusOK)
}

func TestPortalBoundsTestsWhateverTheSettings(t *testing.T) {
	t.Parallel()
	w, release := h.NewWorld(t), make(chan struct{})
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}})
	s := w.Serve(portalOn, "POSTERN_VERIFY_ORG_RATE=off", "POSTERN_TIMEOUT=2m")
	path := "/endpoints/" + s.CreateEndpoint(shop.URL("/")).ID
	v, colleague := portalCustomer(t, s), portalCustomer(t, s)

	first := make(chan consolePage, 1)
	go func() { first <- v.post(path + "/test") }()
	h.Eventually(t, "the test has arrived", func() bool { return shop.Counts().Active == 1 })
	colleague.post(path+"/test").want(http.StatusTooManyRequests, "Another test is under way")
	colleague.follow(colleague.post(path+"/verify", "once", "mark")).
		want(http.StatusTooManyRequests, "Another test is under way").wantRetryAfter()
	close(release)
	(<-first).want(http.StatusOK, "was delivered")

	sent := 1
	for sent < 90 && v.post(path+"/test").status == http.StatusOK {
		sent++
	}
	if sent < 30 || sent == 90 || shop.Counts().Requests != sent {
		t.Errorf("%d tests were answered, and %d arrived", sent, shop.Counts().Requests)
	}
	colleague.post(path + "/test").want(http.StatusOK)
}

func (p consolePage) wantRetryAfter() {
	p.t.Helper()
	if seconds, err := strconv.Atoi(p.header.Get("Retry-After")); err != nil || seconds < 1 {
		p.t.Errorf("got the headers %v", p.header)
	}
}

func TestPortalBoundsPausedEndpoints(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, w *h.World, serve func(env ...string) *h.Server) {
		shop := w.Receiver("shop", lab.ReceiverConfig{})
		s := serve(portalOn, "POSTERN_ENDPOINT_QUOTA=1")
		s.CreateEndpoint(shop.URL("/"), `"org":"other"`)
		v := portalCustomer(t, s)
		add := func() consolePage { return v.post("/endpoints/new", "name", "a", "url", shop.URL("/")) }
		var path string
		for range 10 {
			path = add().want(http.StatusCreated).find(`href="(/endpoints/[0-9a-f-]{36})`)
			v.post(path + "/pause").want(http.StatusSeeOther)
		}
		add().want(http.StatusConflict, "too many paused endpoints")
		v.get("/limits").find(`(?s)with paused ones</b>[^\n]*>10</td>\s*<td[^>]*>(0)<`)
		v.post(path + "/delete").want(http.StatusSeeOther)
		v.post(add().find(`href="(/endpoints/[0-9a-f-]{36})`) + "/pause").want(http.StatusSeeOther)
		s.CreateEndpoint(shop.URL("/")) // The application is not bound.
	})
}

func TestPortalBoundsABrowsersCookies(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve(portalOn)
	v, homes := portalStranger(t, s), []string{}
	for n := range 40 {
		homes = append(homes, v.get(portalLink(s, h.Text("org", "org-"+strconv.Itoa(n))).RequestURI()).header.Get("Location"))
	}
	v.get(homes[0]).want(http.StatusUnauthorized, "not signed in")
	v.get(homes[20]).want(http.StatusOK, "org-20")
	v.get("/").want(http.StatusOK, "org-39")
	// A page that is opened from a bookmark keeps to the session that it shows.
	id := s.CreateEndpoint(shop.URL("/"), `"org":"org-39"`).ID
	pause := v.get("/endpoints/" + id + "/pause").find(`padded" method="post" action="(.*?)"`)
	v.get(portalLink(s, `"org":"newer"`).RequestURI())
	v.follow(v.post(pause)).want(http.StatusOK, "The endpoint is paused", "org-39")
	// A form that names no session could be meant for any of them.
	v.post("/sign-out").want(http.StatusUnauthorized, "was not carried out")
}

func TestPortalRecoversByTheFilterOfTheTime(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve(portalOn)
	id := s.CreateEndpoint(shop.URL("/")).ID
	path, v := "/endpoints/"+id, portalCustomer(t, s)
	v.post(path + "/pause").want(http.StatusSeeOther)
	for n := range 10 {
		s.ChangeEndpoint(id, h.Text("filter", "data.n == "+strconv.Itoa(n))).Want(http.StatusOK)
		s.Publish(`"data":{"n":` + strconv.Itoa(n) + `}`)
		s.Publish(`"data":{"n":3.5}`)
	}
	s.ChangeEndpoint(id, `"filter":null`, `"verify":true`).Want(http.StatusOK)
	v.get(path+"/resume").want(http.StatusOK, "to send: <b>7</b>") // The oldest filters are forgotten.
	v.follow(v.post(path+"/resume")).want(http.StatusOK, "verify it and then choose Recover", "unverified")
}

func TestPortalBoundsTheReadingOfFigures(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve(append(h.NoBuckets, portalOn)...)
	busy, quiet := s.CreateEndpoint(shop.URL("/")).ID, s.CreateEndpoint(shop.URL("/"), `"event_types":["rare"]`).ID
	v := portalCustomer(t, s)
	publish := func(count int, kind string) {
		for range count {
			s.Publish(h.Text("type", kind))
		}
		h.Eventually(t, "all have arrived", func() bool { return s.Metric("postern_backlog") == 0 })
	}
	publish(199, "usual")
	v.get("/endpoints/"+busy).want(http.StatusOK, "of 199 attempts in 24 hours<")
	for _, figure := range []string{"of 1 attempt in", "of 2 attempts in"} {
		publish(1, "rare")
		v.get("/endpoints/"+busy).want(http.StatusOK, "of 200 attempts in 24 hours, as of a minute ago at most")
		v.get("/endpoints/"+quiet).want(http.StatusOK, figure)
	}
	portalCustomer(t, s, `"org":"other"`).get("/endpoints/" + busy).want(http.StatusNotFound)
}

func TestPortalKeepsCredentialsFromAColleaguesServer(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve(portalOn)
	client := func(path string) string {
		return fmt.Sprintf(`"oauth2":{"token_url":%q,"client_id":"till","client_secret":"old"}`, shop.URL(path))
	}
	id, v := s.CreateEndpoint(shop.URL("/"), client("/mine")).ID, portalCustomer(t, s)
	path := "/endpoints/" + id + "/oauth2"
	was := v.get(path).find(`name="was" value="(.*?)"`)
	s.ChangeEndpoint(id, client("/theirs")).Want(http.StatusOK)
	v.post(path, "was", was, "oauth2.token_url", shop.URL("/mine"), "oauth2.client_id", "till",
		"oauth2.client_secret", "new").want(http.StatusConflict, "Token URL: somebody else has changed this")

	id = s.CreateEndpoint(shop.URL("/")).ID
	for form, typed := range map[string][]string{
		"headers": {"headers", "X-Key: mine"},
		"oauth2":  {"oauth2.token_url", shop.URL("/token"), "oauth2.client_id", "till", "oauth2.client_secret", "mine"},
		"tls":     {"tls.client_cert", "mine", "tls.client_key", "mine"},
	} {
		path = "/endpoints/" + id + "/" + form
		send := func(shown consolePage) consolePage {
			return v.post(path, append(typed, "shown_url", shown.find(`name="shown_url" value="(.*?)"`))...)
		}
		opened := v.get(path)
		s.ChangeEndpoint(id, h.Text("url", shop.URL("/moved/"+form))).Want(http.StatusOK)
		before := s.Endpoint(id)
		refused := send(opened).want(http.StatusConflict, "has changed the endpoint's URL", before.URL, "mine")
		if got := s.Endpoint(id); !reflect.DeepEqual(got, before) {
			t.Errorf("%s: got %+v, want %+v", form, got, before)
		}
		send(refused).lacks("has changed the endpoint's URL")
	}
	if got := s.Endpoint(id); len(got.HeaderNames) != 1 || got.OAuth2 == nil {
		t.Errorf("after the second sendings: got %+v", got)
	}
}
