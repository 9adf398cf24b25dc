package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

func TestAnExportLeavesOutADeliveryThatExpiresMeanwhile(t *testing.T) {
	answers := map[string]string{
		"/v1/orgs/acme": "{}", "/v1/endpoints": "{}", "/v1/events": "{}",
		"/v1/deliveries":         `{"items": [{"id": "expired"}, {"id": "kept"}]}`,
		"/v1/deliveries/expired": `{"id": "expired"}`,
		"/v1/deliveries/kept":    `{"id": "kept"}`, "/v1/deliveries/kept/payload": "text",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, found := answers[r.URL.Path]; found {
			_, _ = io.WriteString(w, answer)
		} else {
			wire.Problemf(wire.NotFound, "there is no such delivery").Write(w)
		}
	}))
	defer server.Close()

	var out bytes.Buffer
	x := export{client: &client{base: server.URL, http: server.Client()}, org: "acme", out: bufio.NewWriter(&out)}
	testenv.Must(t, errors.Join(x.run(t.Context()), x.out.Flush()))
	var got struct{ Deliveries []exportedDelivery }
	testenv.Must(t, json.Unmarshal(out.Bytes(), &got))
	if len(got.Deliveries) != 1 || got.Deliveries[0].Payload != "text" {
		t.Errorf("got %s", &out)
	}
}
