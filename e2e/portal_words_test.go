package e2e_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func TestPortalSaysWhyInACustomersWords(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}})
	s := w.Serve(portalOn, "POSTERN_MAX_BODY=1KiB", "POSTERN_MAX_BACKLOG=1")
	path := "/endpoints/" + s.CreateEndpoint(shop.URL("/"), `"retry_schedule":["1h"]`).ID
	v := portalCustomer(t, s)

	v.post(path+"/test").want(http.StatusBadGateway, "closed the connection without an answer")
	v.post(path+"/shape", "do", "preview", "data", `"`+strings.Repeat("x", 2<<10)+`"`).
		want(http.StatusRequestEntityTooLarge, "smaller sample").lacks("POSTERN_")
	v.post(path+"/headers", "headers", "content-type: text/plain").
		want(http.StatusBadRequest, "always gets application/json").lacks("content_type")

	for filter, want := range map[string]string{
		"(data.n > 1": "it ends too early", "data.n > > 1": "“>” is not expected here", "amount > 1": "“amount” is not known",
		"data.n == 'a": "check its quotes", "data.n == “a”": "type plain quotes", "1 + 'a' == 2": "do not go together",
	} {
		v.post(path+"/shape", "filter", filter).want(http.StatusBadRequest, "at column", want).lacks("Syntax error")
	}

	cancelled := s.Publish().Deliveries[0].ID
	s.AwaitDelivery(cancelled, wire.Retrying, 1)
	v.post(path + "/pause").want(http.StatusSeeOther)
	redeliver := "/deliveries/" + cancelled + "/redeliver"
	for _, action := range []string{path + "/verify", path + "/recover", redeliver} {
		v.post(action).want(http.StatusConflict, "The endpoint is paused. Resume it first.")
	}
	v.post(path+"/resume", "do", "skip").want(http.StatusSeeOther)
	s.Publish()
	v.post(redeliver).want(http.StatusConflict, "Too many deliveries are waiting").lacks("POSTERN_")
	v.post(path + "/delete").want(http.StatusSeeOther)
	v.post(redeliver).want(http.StatusConflict, "The endpoint has been deleted.")

	var lines []audit.Record
	h.Eventually(t, "each refused redelivery has its line", func() bool {
		lines = slices.DeleteFunc(s.Audit(), func(line audit.Record) bool { return !strings.HasSuffix(line.Route, "/redeliver") })
		return len(lines) == 3
	})
	for _, line := range lines {
		if line.Object != cancelled || line.Code == audit.OK {
			t.Errorf("want the refusal of %s, got %+v", cancelled, line)
		}
	}
}

func TestPagesSayHowFarARecoveryGotBeforeTheBacklogWasFull(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := newMendable(w)
	s := w.Serve(portalOn, "POSTERN_MAX_BACKLOG=1")
	for org, site := range map[string]struct {
		visitor *consoleVisitor
		base    string
	}{"a": {portalCustomer(t, s, `"org":"a"`), ""}, "b": {consoleVisit(t, s.URL), "/ui"}} {
		path := "/endpoints/" + s.CreateEndpoint(shop.URL("/"), h.Text("org", org)).ID
		s.Post("/v1"+path+"/disable", "").Want(http.StatusOK)
		s.Publish(h.Text("org", org))
		s.Publish(h.Text("org", org))
		s.Post("/v1"+path+"/enable", "").Want(http.StatusOK)
		// The count that was seen still holds, so the next press of the button goes on with the rest.
		site.visitor.post(site.base+path+"/recover", "counted", "//").
			want(http.StatusConflict, "Missed events queued: 1.", `id="problem"`, `name="counted" value="//"`)
	}
}
