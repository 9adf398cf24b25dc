package e2e_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/internal/kit/probe"
	"github.com/postern/postern/internal/kit/receiver"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/signer"
)

// listening is a running "postern listen".
type listening struct {
	*h.Process
	origin string
}

func startListen(w *h.World, secret string, flags ...string) listening {
	w.T.Helper()
	cmd := w.Command(w.T.Context(), nil,
		append([]string{"listen", "--secret-stdin", "--listen=127.0.0.1:0"}, flags...)...)
	cmd.Stdin = strings.NewReader(secret + "\n")
	process := h.Launch(w.T, cmd)
	return listening{process, process.Await(`listening on (\S+) `)}
}

type receiptLine struct{ Outcome, ID, Type, Body, Mistake string }

func (l listening) receipts() []receiptLine { return h.Lines[receiptLine](l.T, l.Stdout()) }

// runProbe returns the checks, and their results as in "pass pass fail".
func runProbe(w *h.World, env []string, secret, url string, flags ...string) ([]probe.Check, string) {
	w.T.Helper()
	result := w.Run(env, secret, append([]string{"probe", "--json", "--secret-stdin", url}, flags...)...)
	reports := h.Lines[probe.Report](w.T, result.Stdout)
	if len(reports) != 1 {
		w.T.Fatalf("got %+v", result)
	}
	var results []string
	for _, check := range reports[0].Checks {
		results = append(results, string(check.Result))
	}
	if missed := slices.Contains(results, "fail"); reports[0].Passed == missed ||
		result.Status != map[bool]int{true: 1}[missed] {
		w.T.Errorf("the verdict is not that of the checks: %+v", result)
	}
	return reports[0].Checks, strings.Join(results, " ")
}

func TestProbePassesListenInEveryScheme(t *testing.T) {
	t.Parallel()
	for _, scheme := range signer.Schemes() {
		t.Run(string(scheme), func(t *testing.T) {
			w, secret := h.NewWorld(t), signer.NewSecret(scheme)
			listenFlags, probeFlags := []string{
				"--json", "--scheme", string(scheme),
			}, []string{"--scheme", string(scheme), "--challenge"}
			known := secret
			want, outcomes := "pass pass pass pass pass pass", "accepted duplicate rejected rejected rejected challenge"
			switch scheme {
			case signer.Screenshare:
				listenFlags, probeFlags = append(listenFlags, `--partner-id=a"b`), append(probeFlags[:2], `--org=a"b`)
			case signer.GitHub:
				want, outcomes = "pass pass pass pass skip pass", "accepted duplicate rejected rejected challenge"
			case signer.Ed25519:
				key, err := signer.New(scheme, "", secret)
				h.Must(t, err)
				known = key.PublicKey()
			}
			l := startListen(w, known, listenFlags...)
			if checks, got := runProbe(w, []string{"POSTERN_DEV_ORIGINS=" + l.origin}, secret, l.origin,
				probeFlags...); got != want {
				t.Errorf("got %+v", checks)
			}
			var got []string
			for _, receipt := range l.receipts() {
				got = append(got, receipt.Outcome)
			}
			if strings.Join(got, " ") != outcomes {
				t.Errorf("listen printed %s", l.Stdout())
			}
			l.Stop()
		})
	}
}

// flawed returns a receiver of the standard scheme that has the named flaw alone.
func flawed(t *testing.T, flaw string) http.HandlerFunc {
	key, err := signer.New(signer.Standard, "", h.Secret)
	h.Must(t, err)
	var seen sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var event struct {
			Type string
			Data json.RawMessage
		}
		_ = json.Unmarshal(body, &event)
		if flaw == "verifies JSON written anew" {
			body, _ = json.Marshal(json.RawMessage(body))
		}
		now := time.Now()
		m, err := key.Verify(r.Header, body, now)
		switch flaw {
		case "ignores the signature":
			if now.Sub(m.Time) <= signer.Tolerance {
				err = nil
			}
		case "ignores the timestamp":
			_, err = key.Verify(r.Header, body, m.Time)
		}
		_, again := seen.LoadOrStore(m.ID, true)
		switch {
		case err != nil && flaw == "rejects with 500":
			w.WriteHeader(http.StatusInternalServerError)
		case err != nil, flaw == "rejects everything":
			w.WriteHeader(http.StatusUnauthorized)
		case again && flaw == "refuses a duplicate":
			w.WriteHeader(http.StatusConflict)
		case event.Type != "webhook.verification":
		case flaw == "echoes another challenge":
			_, _ = io.WriteString(w, `{"challenge":"other"}`)
		case flaw == "pads the challenge":
			_, _ = io.WriteString(w, string(event.Data)+strings.Repeat(" ", 1024))
		default:
			_, _ = w.Write(event.Data)
		}
	}
}

func TestProbeFailsReceiversThatAreWrongInOneWay(t *testing.T) {
	t.Parallel()
	for flaw, want := range map[string]string{
		"none":                       "pass pass pass pass pass pass",
		"refuses a duplicate":        "pass fail pass pass pass pass",
		"ignores the signature":      "pass pass fail fail pass pass",
		"ignores the timestamp":      "pass pass pass pass fail pass",
		"echoes another challenge":   "pass pass pass pass pass fail",
		"pads the challenge":         "pass pass pass pass pass fail",
		"rejects with 500":           "pass pass fail fail fail pass",
		"verifies JSON written anew": "fail skip skip skip skip skip",
		"rejects everything":         "fail skip skip skip skip skip",
	} {
		t.Run(flaw, func(t *testing.T) {
			w := h.NewWorld(t)
			shop := w.Receiver("shop", lab.ReceiverConfig{Handler: flawed(t, flaw)})
			if checks, got := runProbe(w, nil, h.Secret, shop.URL("/in"), "--challenge"); got != want {
				t.Errorf("got %+v, want %s", checks, want)
			}
		})
	}
}

func TestProbeNeverCountsARefusalAsAPass(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	correct, err := receiver.New(receiver.Config{Secrets: []string{h.Secret}})
	h.Must(t, err)
	shop := w.Receiver("shop", lab.ReceiverConfig{Handler: correct.ServeHTTP})

	checks, got := runProbe(w, []string{"POSTERN_ALLOW_CIDRS="}, h.Secret, shop.URL("/in"))
	if got != "fail skip skip skip skip skip" || checks[0].Code != policy.AddressDenied || shop.Counts().
		Connections > 0 {
		t.Errorf("with the address denied: %+v", checks)
	}
	// The bucket runs out just before the forgeries.
	headers := w.WriteFile("headers", "Authorization: Bearer open\n")
	checks, got = runProbe(w, []string{"POSTERN_ORG_RATE=1/h", "POSTERN_ORG_BURST=2"}, h.Secret, shop.URL("/in"),
		"--headers", headers)
	if got != "pass pass fail fail fail skip" || shop.Requests()[0].Header.Get("Authorization") != "Bearer open" {
		t.Errorf("with an empty bucket: %+v", checks)
	}
}

func TestSecretsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	args := []string{
		"sign", "--secret-stdin", "--scheme=stripe", "--id=evt_1", "--timestamp=1", "--body", w.WriteFile("body", "{}"),
	}
	want := w.Run(nil, "one\ntwo", args...)
	for _, saved := range []string{"\uFEFFone\r\ntwo\r\n", "one\rtwo\r", "\n one \n\n\ttwo\n\n"} {
		if got := w.Run(nil, saved, args...); got != want || strings.Count(got.Stdout, "v1=") != 2 {
			t.Errorf("%q: got %+v, want %+v", saved, got, want)
		}
	}
	for saved, cause := range map[string]string{
		"\xff\xfeo\x00": "not UTF-8", strings.Repeat("a\n", 9): "at most 8", strings.Repeat("a", 1<<17): "64 KiB",
	} {
		if got := w.Run(nil, saved, args...); got.Status != 2 || !strings.Contains(got.Stderr, cause) {
			t.Errorf("got %+v, want %q", got, cause)
		}
	}
}

func TestListenPrintsEventsAsTextAndNamesMistakes(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	l := startListen(w, h.Secret, "--max-body=1KiB")
	s := w.Serve("POSTERN_DEV_ORIGINS=" + l.origin)
	s.Send(l.origin+"/hidden?token=hidden", `"id":"evt_1"`, `"payload"`, `"body":"Zoë\u001b[2J\u009b\u202e\r\nnext"`).
		Want(http.StatusOK)
	s.Send(l.origin, `"payload":"`+strings.Repeat("a", 1024)+`"`).Want(http.StatusBadGateway)
	answer := s.Send(l.origin, `"scheme":"stripe"`).Want(http.StatusBadGateway)

	printed := l.Stdout() + l.Stderr()
	for _, want := range []string{
		"204 accepted   evt_1\n" + `  Zoë\x1b[2J\u009b\u202e\r` + "\n  next\n",
		"413 rejected  the body is larger than 1024 bytes",
		"401 rejected  the request is signed in the stripe scheme",
	} {
		if !strings.Contains(printed, want) {
			t.Errorf("no %q in:\n%s", want, printed)
		}
	}
	if strings.Contains(printed, "hidden") || strings.Contains(answer.Body, "stripe") {
		t.Errorf("a path was printed, or the sender was told the mistake:\n%s\n%s", printed, answer.Body)
	}
}
