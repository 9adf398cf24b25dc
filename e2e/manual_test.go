package e2e_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/signer"
)

// example returns the one block of a page in that language, with each fixed
// address in moves replaced by the next entry.
func example(t *testing.T, page, language string, moves ...string) string {
	t.Helper()
	blocks := regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").
		FindAllStringSubmatch(readFile(t, "../docs/"+page), -1)
	if len(blocks) != 1 {
		t.Fatalf("%s has %d examples in %s, and the test runs one", page, len(blocks), language)
	}
	for i := 0; i < len(moves); i += 2 {
		if !strings.Contains(blocks[0][1], moves[i]) {
			t.Fatalf("the %s example of %s no longer uses %s", language, page, moves[i])
		}
	}
	return strings.NewReplacer(moves...).Replace(blocks[0][1])
}

// program readies an example, and returns what prepares a run of it.
func program(w *h.World, language, source string) func(secret string) *exec.Cmd {
	w.T.Helper()
	var args []string
	switch language {
	case "go":
		args = []string{filepath.Join(w.Dir, "example")}
		if output, err := exec.CommandContext(w.T.Context(), "go", "build", "-race="+strconv.FormatBool(h.Race()),
			"-o", args[0], w.WriteFile("example.go", source)).CombinedOutput(); err != nil {
			w.T.Fatalf("%v\n%s", err, output)
		}
	case "js":
		args = []string{"node", w.WriteFile("example.mjs", source)}
	case "python":
		args = []string{"python3", w.WriteFile("example.py", source)}
	case "sh":
		args = []string{"sh", "-e", w.WriteFile("example.sh", source)}
	}
	path := filepath.Dir(h.Binary(w.T)) + string(os.PathListSeparator) + os.Getenv("PATH")
	return func(secret string) *exec.Cmd {
		ctx, cancel := context.WithTimeout(w.T.Context(), h.Patience)
		w.T.Cleanup(cancel)
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		// With so little environment, no proxy variable leads away from loopback.
		cmd.Dir, cmd.Env = w.Dir, []string{"PATH=" + path, "SECRET=" + secret, "GORACE=atexit_sleep_ms=0"}
		return cmd
	}
}

func testSenderExample(t *testing.T, language string) {
	t.Parallel()
	w := h.NewWorld(t)
	l := startListen(w, h.Secret, "--json")
	s := w.Serve("POSTERN_DEV_ORIGINS=" + l.origin)
	send := program(w, language,
		example(t, "senders.md", language, "http://127.0.0.1:8470", s.URL, "http://localhost:3000", l.origin))

	if output, err := send(h.Secret).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if got := l.receipts(); len(got) != 1 || got[0].Outcome != "accepted" || got[0].Type != "invoice.paid" {
		t.Errorf("the receiver got %+v", got)
	}
	if output, err := send(signer.NewSecret(signer.Standard)).CombinedOutput(); err == nil ||
		!strings.Contains(string(output), "bad_status") {
		t.Errorf("with the wrong secret: %v\n%s", err, output)
	}
}

// startReceiverExample returns the process and its origin.
func startReceiverExample(t *testing.T, w *h.World, language string) (*h.Process, string) {
	t.Helper()
	h.Binary(t) // Its build could outlast the hold on the port.
	port := h.FreePort(t)
	address := "127.0.0.1:" + port
	process := h.Launch(t, program(w, language, example(t, "receivers.md", language, "3000", port))(h.Secret))
	h.Eventually(t, "the example listens", func() bool {
		if process.Exited() {
			t.Fatal("the example ended")
		}
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return process, "http://" + address
}

func testReceiverExample(t *testing.T, language string) {
	t.Parallel()
	w := h.NewWorld(t)
	process, origin := startReceiverExample(t, w, language)
	env := []string{"POSTERN_DEV_ORIGINS=" + origin}

	// Two secrets, as during a rotation, of which the receiver knows the second.
	if checks, got := runProbe(w, env, signer.NewSecret(signer.Standard)+"\n"+h.Secret, origin,
		"--challenge"); got != "pass pass pass pass pass pass" {
		t.Errorf("got %+v", checks)
	}
	w.Serve(env...).Send(origin, `"id":"evt_last"`, `"payload":{"type":"invoice.paid"}`).Want(http.StatusOK)
	process.Await(`event evt_last invoice.paid\n`)
	if got := strings.Count(process.Stdout(), "\n"); got != 2 {
		t.Errorf("took %d events, want the probe's one and the last:\n%s", got, process.Stdout())
	}

	key, err := signer.New(signer.Standard, "", h.Secret)
	h.Must(t, err)
	for name, c := range map[string]struct {
		body   string
		ahead  time.Duration
		drop   string
		status int
	}{
		"no signature":      {body: "{}", drop: "Webhook-Signature", status: http.StatusUnauthorized},
		"no timestamp":      {body: "{}", drop: "Webhook-Timestamp", status: http.StatusUnauthorized},
		"a time to come":    {body: "{}", ahead: time.Hour, status: http.StatusUnauthorized},
		"no JSON":           {body: "{", status: http.StatusBadRequest},
		"one byte too many": {body: strings.Repeat(" ", 64<<10-1) + "{}", status: http.StatusRequestEntityTooLarge},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, origin, strings.NewReader(c.body))
		h.Must(t, err)
		h.Must(t, key.Sign(request.Header, signer.Message{
			ID: "evt_bad", Time: time.Now().Add(c.ahead), Body: []byte(c.body),
		}))
		request.Header.Del(c.drop)
		request.Close = true
		response, err := (&http.Client{Transport: &http.Transport{}, Timeout: h.Patience}).Do(request)
		h.Must(t, err)
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if response.StatusCode != c.status {
			t.Errorf("%s: got %d, want %d", name, response.StatusCode, c.status)
		}
	}
}

func TestManualSenderInGo(t *testing.T)   { testSenderExample(t, "go") }
func TestManualReceiverInGo(t *testing.T) { testReceiverExample(t, "go") }
