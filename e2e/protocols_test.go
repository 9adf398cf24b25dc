package e2e_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// The receivers here follow the published rules, and use none of Postern's code.

func hmacSHA256(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func isRecent(timestamp string) bool {
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	return err == nil && time.Since(time.Unix(seconds, 0)).Abs() <= 300*time.Second
}

func screenshareReceiver(secret *atomic.Pointer[string]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		timestamp := r.Header.Get("X-Screenshare-Timestamp")
		var event struct {
			ID, Type  string
			PartnerID string `json:"partner_id"`
			Data      struct{ Challenge string }
		}
		switch {
		case r.Header.Get("X-Screenshare-Signature") != "v1="+
			hex.EncodeToString(hmacSHA256([]byte(*secret.Load()), timestamp+"."+string(body))),
			!isRecent(timestamp), r.UserAgent() != "Screenshare-Webhooks/1.0", json.Unmarshal(body, &event) != nil,
			event.ID != r.Header.Get("X-Screenshare-Event-Id"), event.PartnerID != "acme":
			w.WriteHeader(http.StatusUnauthorized)
		case event.Type == "webhook.verification":
			_, _ = fmt.Fprintf(w, `{"challenge": %q}`, event.Data.Challenge)
		}
	}
}

func TestAScreenshareReceiverWorksUnchanged(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	var secret atomic.Pointer[string]
	partner := w.Receiver("partner", lab.ReceiverConfig{Handler: screenshareReceiver(&secret)})
	s := w.Serve()
	e := s.CreateEndpoint(partner.URL("/in"), `"profile":"Screenshare"`)
	secret.Store(&e.Secret)
	if !regexp.MustCompile(`^whsec_[0-9a-f]{64}$`).MatchString(e.Secret) || e.Status != wire.EndpointPending ||
		len(s.Publish().Deliveries) > 0 || partner.Counts().Requests > 0 {
		t.Fatalf("%+v", e)
	}
	at := "/v1/endpoints/" + e.ID
	if e := h.Decode[wire.Endpoint](s.Post(at+"/verify", "").Want(200)); e.Status != wire.EndpointActive ||
		e.Secret != "" {
		t.Fatalf("%+v", e)
	}

	s.AwaitDelivery(s.Publish(`"id":"evt_1"`, `"data":`+awkwardPayload).Deliveries[0].ID, wire.Delivered, 1)
	envelope := `^\{"id":"evt_1","type":"order.paid","api_version":"v1","partner_id":"acme","created_at":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z","data":` +
		regexp.QuoteMeta(awkwardPayload) + `\}$`
	if got := last(partner.Requests()).Body; !regexp.MustCompile(envelope).Match(got) {
		t.Errorf("got %s", got)
	}

	bare := s.Publish(`"data"`, `"payload":{"id":"evt_2","partner_id":"acme"}`)
	s.AwaitDelivery(bare.Deliveries[0].ID, wire.Delivered, 1)
	if bare.ID != "evt_2" {
		t.Errorf("the id is %s", bare.ID)
	}
	s.Post("/v1/events", h.NewEvent(`"data"`, `"payload":{"id":"evt_3"}`, `"id":"evt_4"`)).
		WantProblem(400, proxy.InvalidRequest)
	s.Post("/v1/events", h.NewEvent(`"data"`, `"payload":{"ID":"evt_3"}`)).WantProblem(400, proxy.InvalidRequest)

	s.Post(at+"/rotate-secret", `{"overlap":"1h"}`).WantProblem(400, proxy.InvalidRequest)
	rotated := h.Decode[wire.Rotated](s.Post(at+"/rotate-secret", "").Want(200))
	s.Post(at+"/test", "").WantProblem(502, proxy.BadStatus)
	secret.Store(&rotated.Secret)
	s.Post(at+"/test", "").Want(200)
	bySchemeAlone := s.CreateEndpoint(partner.URL("/in"), `"scheme":"screenshare"`, `"secret":"`+rotated.Secret+`"`)
	s.Post("/v1/endpoints/"+bySchemeAlone.ID+"/test", "").Want(200)
}

func TestOnlyTheRightAnswerPassesTheChallenge(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	answers := []struct {
		status int
		format string
	}{
		{200, `%.0s`}, {200, `{"challenge":"other%.0s"}`}, {200, `{"challenge":"%s."}`}, {200, `%s`},
		{200, `{"Challenge":%q}`}, {201, `{"challenge":%q}`}, {200, `{"challenge":%q}` + strings.Repeat(" ", 1024)},
	}
	var turn atomic.Int64
	wrong := w.Receiver("wrong", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		var event struct{ Data struct{ Challenge string } }
		_ = json.NewDecoder(r.Body).Decode(&event)
		answer := answers[turn.Add(1)-1]
		w.WriteHeader(answer.status)
		_, _ = fmt.Fprintf(w, answer.format, event.Data.Challenge)
	}})
	s := w.Serve()
	at := "/v1/endpoints/" + s.CreateEndpoint(wrong.URL("/"), `"profile":"screenshare"`).ID
	for range answers {
		s.Post(at+"/verify", "").WantProblem(502, wire.ChallengeFailed)
	}
	s.Post(at+"/disable", "").Want(200)
	if e := h.Decode[wire.Endpoint](s.Post(at+"/enable", "").Want(200)); e.Status != wire.EndpointPending {
		t.Errorf("%+v", e)
	}
}

func TestASentReceiverWorksUnchanged(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(h.Secret, "whsec_"))
	h.Must(t, err)
	customer := w.Receiver("customer", lab.ReceiverConfig{Handler: func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		id, timestamp := r.Header.Get("x-webhook-id"), r.Header.Get("x-webhook-timestamp")
		if r.Header.Get("x-webhook-signature") != "v1,"+base64.StdEncoding.EncodeToString(hmacSHA256(key,
			id+"."+timestamp+"."+string(body))) || !isRecent(timestamp) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}})
	s := w.Serve()
	e := s.CreateEndpoint(customer.URL("/"), `"profile":"sent"`, `"secret":"`+h.Secret+`"`,
		`"event_types":["message","templates"]`, `"event_filters":{"message":["message.delivered","failed"]}`)
	if fmt.Sprint(e.RetrySchedule, e.TimeoutSeconds, e.DisableAfter) != "[1m 2m 4m] 30 10" {
		t.Errorf("%+v", e)
	}
	for eventType, want := range map[string]string{
		"message.delivered": `{"field":"message","event":"message.delivered","value":{"n":1}}`,
		"templates":         `{"field":"templates","value":{"n":1}}`,
		"message.read":      "", "message": "", "messages.delivered": "", "message.failed_over": "",
	} {
		deliveries := s.Publish(`"type":"` + eventType + `"`).Deliveries
		if (len(deliveries) == 0) != (want == "") {
			t.Fatalf("%s has %d deliveries", eventType, len(deliveries))
		}
		if want != "" {
			s.AwaitDelivery(deliveries[0].ID, wire.Delivered, 1)
			if got := last(customer.Requests()); string(got.Body) != want || got.Header.Get("x-webhook-id") != e.ID {
				t.Errorf("got %v %s", got.Header, got.Body)
			}
		}
	}
}
