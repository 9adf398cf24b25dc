package demo

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/internal/wire"
)

// privateHost is a name with an address that the policy denies.
const privateHost = "intranet"

func labURL(host string) string { return "https://" + host + "." + lab.Domain + "/webhooks" }

// openHosts starts receivers for the traffic and the visitor, and names them.
// They check no signature, as they do not know a visitor's secret.
func (s *Stage) openHosts() error {
	var flakyRequests atomic.Int64
	for _, host := range []struct {
		name, habit string
		serve       http.HandlerFunc
	}{
		{"steady", "accepts everything, and answers the challenge", accept},
		{"flaky", "fails every third request", func(w http.ResponseWriter, r *http.Request) {
			if flakyRequests.Add(1)%3 == 0 {
				http.Error(w, `{"error":"deadlock detected; try again"}`, http.StatusInternalServerError)
				return
			}
			accept(w, r)
		}},
		{"slow", "takes 3 s to answer", func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-time.After(3 * time.Second):
				accept(w, r)
			case <-r.Context().Done():
			}
		}},
		{"down", "answers 503", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
		}},
		{"gone", "answers 410, which disables an endpoint", lab.Status(http.StatusGone)},
	} {
		if _, err := s.lab.Host(host.name, lab.ReceiverConfig{
			Handler: host.serve, HTTP2: true, Forgetful: true,
		}); err != nil {
			return err
		}
		s.say("   %-38s %s", labURL(host.name), host.habit)
	}
	s.lab.DNS.Set(privateHost+"."+lab.Domain, netip.MustParseAddr("10.0.0.7"))
	s.say("   %-38s has a private address, and is refused", labURL(privateHost))
	return nil
}

func accept(w http.ResponseWriter, r *http.Request) {
	type answer struct {
		Challenge string `json:"challenge"`
	}
	var event struct{ Data, Value answer }
	_ = json.NewDecoder(r.Body).Decode(&event) // Any other body is no challenge.
	if challenge := cmp.Or(event.Data, event.Value); challenge.Challenge != "" {
		wire.WriteJSON(w, http.StatusOK, challenge)
		return
	}
	_, _ = io.WriteString(w, `{"received":true}`)
}
