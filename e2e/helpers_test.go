package e2e_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
)

// These helpers serve tests of every subject. Those of one subject stand beside its tests.

// awkwardPayload would change if it were decoded and encoded again.
const awkwardPayload = `{"z": 1, "a":"<b>&","n":9007199254740993,"f":1.0}`

func last[T any](list []T) T { return list[len(list)-1] }

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	h.Must(t, err)
	return string(content)
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// atOnce makes 30 calls together, and counts their statuses.
func atOnce(call func(n int) h.Reply) map[int]int {
	var mu sync.Mutex
	var group sync.WaitGroup
	statuses := map[int]int{}
	for n := range 30 {
		group.Go(func() {
			reply := call(n)
			mu.Lock()
			defer mu.Unlock()
			statuses[reply.Status]++
		})
	}
	group.Wait()
	return statuses
}

func itemsOf[T any](s *h.Server, path string) []T {
	s.T.Helper()
	return h.Decode[wire.List[T]](s.Get(path).Want(200)).Items
}

func awaitMetric(s *h.Server, series string, least float64) {
	s.T.Helper()
	h.Eventually(s.T, fmt.Sprint(series, " reaches ", least), func() bool { return s.Metric(series) >= least })
}

func auditLinesOf(s *h.Server, kinds ...string) []audit.Record {
	return slices.DeleteFunc(s.Audit(), func(line audit.Record) bool { return !slices.Contains(kinds, line.Kind) })
}

// wantRun runs a command, which must end with this status and print each of texts.
func wantRun(w *h.World, env []string, stdin string, status int, command string, texts ...string) h.Result {
	w.T.Helper()
	result := w.Run(env, stdin, strings.Fields(command)...)
	if result.Status != status || slices.ContainsFunc(texts, func(text string) bool {
		return !strings.Contains(result.Stdout+result.Stderr, text)
	}) {
		w.T.Fatalf("%s: want %d and %q, got %+v", command, status, texts, result)
	}
	return result
}

func verifyStandard(t *testing.T, secret string, got lab.Request) {
	t.Helper()
	official, err := standardwebhooks.NewWebhook(secret)
	h.Must(t, err)
	if err := official.Verify(got.Body, got.Header); err != nil {
		t.Fatalf("the official library says: %v", err)
	}
}

// callerLine is a line under "callers:" for one whose token is its name, and who acts for "acme".
func callerLine(name, more string) string {
	return fmt.Sprintf("  %s: {token_sha256: %s, orgs: [acme], %s}\n", name, h.TokenHash(name), more)
}

func servePolicy(w *h.World, text string, env ...string) *h.Server {
	return w.Serve(append(env, "POSTERN_POLICY_FILE="+w.WriteFile("policy.yaml", text))...)
}

// reload replaces the policy, and waits until the server has logged what came of it.
func reload(w *h.World, s *h.Server, text string) {
	w.T.Helper()
	outcomes := func() int {
		return strings.Count(s.Stderr(), "policy loaded") + strings.Count(s.Stderr(), "policy not reloaded")
	}
	before := outcomes()
	w.ReplaceFile("policy.yaml", text)
	s.Signal(syscall.SIGHUP)
	h.Eventually(w.T, "the policy is read again", func() bool { return outcomes() > before })
}
