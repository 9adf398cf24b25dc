package audit_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/postern/postern/internal/audit"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

const key = "a key for tests"

func delivery(n int) audit.Record {
	addr := netip.MustParseAddr("203.0.113.7")
	return audit.Record{
		Time: time.Now().UTC(), Kind: "send", Org: "acme", EventID: fmt.Sprint("evt_", n), Scheme: "https",
		Host: "shop.postern-lab", Port: 443, Addresses: []netip.Addr{addr}, Address: addr,
		Code: proxy.Delivered, Status: 204,
	}
}

func chain(t *testing.T, key string, count int) []string {
	t.Helper()
	var out bytes.Buffer
	log, err := audit.Open(audit.Config{Path: "-", Stdout: &out, Key: key})
	h.Must(t, err)
	for n := range count {
		log.Write(delivery(n))
	}
	h.Must(t, log.Close())
	return slices.Collect(strings.Lines(out.String()))
}

func verifyText(want audit.Expectation, lines ...string) (audit.Result, error) {
	return audit.Verify(audit.Input{Paths: []string{"-"}, Stdin: strings.NewReader(strings.Join(lines, ""))}, want)
}

// reseal follows the manual's account of the format, and not the package's code.
func reseal(line, key string) string {
	covered := line[:strings.LastIndex(line, `,"h`)]
	if key == "" {
		return fmt.Sprintf("%s,\"hash\":\"%x\"}\n", covered, sha256.Sum256([]byte(covered)))
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(covered))
	return fmt.Sprintf("%s,\"hmac\":\"%x\"}\n", covered, mac.Sum(nil))
}

func TestEachKindOfTamperingIsFound(t *testing.T) {
	for _, key := range []string{"", key} {
		lines, other := chain(t, key, 8), chain(t, key, 8)
		sound, err := verifyText(audit.Expectation{Key: key}, lines...)
		if err != nil || !sound.OK || sound.Lines != 8 || reseal(lines[3], key) != lines[3] {
			t.Fatalf("got %+v, %v", sound, err)
		}
		edited := strings.Replace(lines[3], "acme", "else", 1)
		splice := func(from, to int, with ...string) []string {
			return slices.Replace(slices.Clone(lines), from, to, with...)
		}
		for name, c := range map[string]struct {
			lines []string
			kind  string
			line  int64
		}{
			"a field edited": {splice(3, 4, edited), audit.Edited, 4},
			"the last line edited": {
				splice(7, 8, strings.TrimSpace(strings.Replace(lines[7], "204", "500", 1))), audit.Edited, 8,
			},
			"edited and resealed":      {splice(3, 4, reseal(edited, key)), audit.Edited, 5},
			"a line of another log":    {splice(3, 4, other[3]), audit.Edited, 4},
			"a line cut short":         {splice(3, 4, lines[3][:50]+"\n"), audit.Edited, 4},
			"text put in":              {splice(3, 3, "{}\n"), audit.Edited, 4},
			"a huge line put in":       {splice(3, 3, strings.Repeat("x", 1<<20)+"\n"), audit.Edited, 4},
			"text put after the end":   {splice(8, 8, "all is well"), audit.Edited, 9},
			"a line removed":           {splice(3, 4), audit.Removed, 4},
			"the first lines removed":  {splice(0, 2), audit.Removed, 1},
			"two lines swapped":        {splice(3, 5, lines[4], lines[3]), audit.Reordered, 4},
			"the first two swapped":    {splice(0, 2, lines[1], lines[0]), audit.Reordered, 1},
			"a line moved to the end":  {append(splice(3, 4), lines[3]), audit.Reordered, 4},
			"a line repeated":          {splice(4, 4, lines[3]), audit.Reordered, 5},
			"the tail cut":             {lines[:6], audit.Cut, 6},
			"the tail cut mid-line":    {splice(6, 8, lines[6][:50]), audit.Cut, 6},
			"the tail made a new log":  {splice(4, 8, other...), audit.Restarted, 5},
			"the whole log made again": {other, audit.Cut, 8},
		} {
			got, err := verifyText(audit.Expectation{Key: key, Heads: []string{sound.Head}}, c.lines...)
			if err != nil || got.OK || got.Fault.Kind != c.kind || got.Fault.Line != c.line {
				t.Errorf("key %q, %s: got %+v, %v", key, name, got.Fault, err)
			}
		}
	}
}

func TestAnyChangedByteIsFoundOnItsLine(t *testing.T) {
	lines := chain(t, key, 5)
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(0, len(lines)-1).Draw(t, "line")
		line := []byte(lines[n])
		line[rapid.IntRange(0, len(line)-2).Draw(t, "byte")] ^= rapid.ByteMin(1).Draw(t, "flip")
		got, err := verifyText(audit.Expectation{Key: key},
			slices.Replace(slices.Clone(lines), n, n+1, string(line))...)
		want := audit.Edited
		if !utf8.Valid(line) {
			want = audit.Unreadable
		}
		if err != nil || got.OK || got.Fault.Kind != want || got.Lines != int64(n) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestAKeyedLogCannotBeForgedWithoutTheKey(t *testing.T) {
	for name, forged := range map[string][]string{"no key": chain(t, "", 3), "another key": chain(t, "a guess", 3)} {
		if got, err := verifyText(audit.Expectation{Key: key}, forged...); err != nil || got.OK || got.Fault.Line != 1 {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if _, err := verifyText(audit.Expectation{}, chain(t, key, 1)...); err == nil ||
		!strings.Contains(err.Error(), "POSTERN_AUDIT_KEY") {
		t.Errorf("without the key: %v", err)
	}
}

func TestPartialTakesExcerptsAndRestartsButNoGap(t *testing.T) {
	first, second := chain(t, "", 5), chain(t, "", 5)
	got, err := verifyText(audit.Expectation{Partial: true}, slices.Concat(first[2:], second)...)
	if err != nil || !got.OK || got.Lines != 8 || len(got.Remarks) != 1 || got.Remarks[0].Line != 4 {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err = verifyText(audit.Expectation{Partial: true}, slices.Concat(first[:2], first[3:], second)...)
	if err != nil || got.OK || got.Fault.Kind != audit.Removed {
		t.Errorf("got %+v, %v", got.Fault, err)
	}
}

// The files stand for logs that users already have. Never change them.
func TestVersion1StillVerifies(t *testing.T) {
	for path, key := range map[string]string{"testdata/v1.jsonl": "", "testdata/v1-keyed.jsonl": key} {
		content, err := os.ReadFile(path)
		h.Must(t, err)
		text := string(content)
		for _, saved := range []string{
			text, strings.TrimSpace(text), "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n",
		} {
			if got, err := verifyText(audit.Expectation{Key: key}, saved); err != nil || !got.OK ||
				got.Lines != int64(strings.Count(text, "\n")) {
				t.Errorf("%s: got %+v, %v", path, got, err)
			}
		}
	}
}

func TestACompressedFileIsNoSignOfTampering(t *testing.T) {
	result, err := audit.Verify(audit.Input{Paths: []string{"-"}, Stdin: strings.NewReader("\x1f\x8b\x08\x00")},
		audit.Expectation{})
	if err == nil || !strings.Contains(err.Error(), "zcat") {
		t.Errorf("%+v, %v", result, err)
	}
}
