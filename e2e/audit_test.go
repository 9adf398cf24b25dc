package e2e_test

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

func TestTheAuditLogChainsAcrossAKillAndRotation(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	w.DNS.Alias("front."+lab.Domain, shop.Host)
	url := strings.Replace(shop.URL("/HIDDEN?HIDDEN"), "shop", "front", 1)
	env := []string{
		"POSTERN_AUDIT_LOG=audit.jsonl", "POSTERN_AUDIT_ROTATE_SIZE=4KiB",
		"POSTERN_AUDIT_KEY_FILE=" + w.WriteFile("key", "HIDDEN\n"),
	}
	var s *h.Server
	for _, end := range []func(*h.Process){(*h.Process).Kill, (*h.Process).Stop} {
		s = w.Serve(env...)
		for range 20 {
			s.Send(url, `"payload":"HIDDEN"`, `"account":"ann"`).Want(200)
		}
		end(s.Process)
	}

	paths, err := filepath.Glob(filepath.Join(w.Dir, "audit*"))
	h.Must(t, err)
	verify := slices.Concat([]string{"audit", "verify", "--head", s.Await(`audit log closed.* head=(\w+)`)}, paths)
	if result := w.Run(env, "", verify...); result.Status != 0 || len(paths) < 3 ||
		!strings.Contains(result.Stdout, "seq 1 to") {
		t.Fatalf("%d files: %+v", len(paths), result)
	}
	text := readFile(t, paths[0])
	lines := h.Lines[audit.Record](t, text)
	first := slices.IndexFunc(lines, func(line audit.Record) bool { return line.IsAttempt() })
	if line := lines[first]; strings.Contains(text, "HIDDEN") || line.Account != "ann" ||
		!slices.Equal(line.CNAMEs, []string{shop.Host}) ||
		line.Address != shop.Public || len(line.Addresses) != 1 || line.Rule == "" ||
		line.PolicyDigest != lines[1].PolicyDigest {
		t.Errorf("the log:\n%s", text)
	}
	w.WriteFile(filepath.Base(paths[0]), strings.Replace(text, `"ann"`, `"bob"`, 1))
	if result := w.Run(env, "", verify...); result.Status != 1 ||
		!strings.HasPrefix(result.Stdout, paths[0]+":3: edited") {
		t.Errorf("after an edit: %+v", result)
	}
}

func TestNothingLeavesWhileTheAuditLogStalls(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	reader, writer, err := os.Pipe()
	h.Must(t, err)
	defer reader.Close()
	cmd := w.Command(t.Context(), h.NoBuckets, "serve")
	cmd.Stdout = writer
	s := h.Attach(h.Launch(t, cmd))
	h.Must(t, writer.Close())

	h.Eventually(t, "the pipe is full", func() bool {
		for range 10 {
			s.Send(shop.URL("/"))
		}
		return s.Metric("postern_audit_failing") == 1
	})
	before := shop.Counts().Requests
	s.Send(shop.URL("/"), `"org":"last"`).WantProblem(503, proxy.Unavailable)

	// Until the last line is out, an old one may still count as a stall.
	h.Must(t, reader.SetReadDeadline(time.Now().Add(h.Patience)))
	output, text := bufio.NewReader(reader), ""
	for line := ""; !strings.Contains(line, `"org":"last"`); text += line {
		line, err = output.ReadString('\n')
		h.Must(t, err)
	}
	h.Eventually(t, "the log recovers", func() bool { return s.Metric("postern_audit_failing") == 0 })
	s.Send(shop.URL("/")).Want(200)
	s.Stop()
	rest, err := io.ReadAll(output)
	h.Must(t, err)
	text += string(rest)
	if got := shop.Counts().Requests; got != before+1 || strings.Count(text, `"code":"delivered"`) != got ||
		w.Run(nil, text, "audit", "verify", "-").Status != 0 {
		t.Errorf("%d received, %d of them before the stall; %d logged", got, before,
			strings.Count(text, `"code":"delivered"`))
	}
}

func TestNothingLeavesIfTheAuditLogHasNoReader(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	reader, writer, err := os.Pipe()
	h.Must(t, err)
	defer writer.Close()
	h.Must(t, reader.Close())
	cmd := w.Command(t.Context(), nil, "serve")
	cmd.Stdout = writer
	problem := h.Attach(h.Launch(t, cmd)).Send(shop.URL("/")).WantProblem(503, proxy.Unavailable)
	if !strings.Contains(problem.Detail, "broken pipe") || shop.Counts().Connections != 0 {
		t.Errorf("got %+v", problem)
	}
}
