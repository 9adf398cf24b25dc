package e2e_test

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

func TestAListThatCannotBeReadNeverPassesAsRefused(t *testing.T) {
	t.Parallel()
	const allowed, refused = "https://shop.postern-lab/in", "https://10.0.0.1/in"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
		encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text + "\r\n")
		h.Must(t, err)
		return encoded
	}
	w := h.NewWorld(t)
	check := func(list string, want int) {
		t.Helper()
		if result := w.Run(nil, list, "check", "--offline", "--expect", "refused", refused,
			"-"); result.Status != want {
			t.Errorf("%q: want status %d: %+v", list, want, result)
		}
	}
	for url, want := range map[string]int{allowed: 1, refused: 0} {
		for _, list := range []string{
			utf16(unicode.LittleEndian, unicode.UseBOM, url), utf16(unicode.BigEndian, unicode.UseBOM, url),
			`"` + url + `"`, "\uFEFF'" + url + "'\r\n", "# a list\n\n  " + url + " # why\n",
		} {
			check(list, want)
		}
	}
	check(allowed+"#fragment", 0)
	for _, list := range []string{
		"# only a comment\n", utf16(unicode.LittleEndian, unicode.IgnoreBOM, allowed), "- " + allowed,
		"url\n" + refused, `["` + allowed + `"]`, `"` + allowed + `",`, "https://shop.postern-lab," + allowed,
		allowed + "\r" + allowed, allowed + "/caf\xe9", "https://caf\xe9.postern-lab/", "https://shop.postern-lab|acme",
		"urls.txt:12:" + allowed,
	} {
		check(list, 2)
	}
}

func TestAnIPv6AddressThatYAMLMisreadsIsToBeQuoted(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	for _, value := range []string{
		"\n- fd00::", "\n- [fd00::1]", " fd00::", " fd00:: # ours\r", " [::1]", " [10.0.0.0/8, ::/0]", "\n- [fd00::]/8",
	} {
		result := w.Run(nil, "", "policy", "--policy", w.WriteFile("policy.yaml", "deny_cidrs:"+value+"\n"))
		if result.Status == 0 || !strings.Contains(result.Stderr, "in quotes") {
			t.Errorf("%q: %+v", value, result)
		}
	}
}

func TestARequestThatCannotBeReadAsMeantSaysWhy(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	shop := w.Receiver("shop", lab.ReceiverConfig{})
	s := w.Serve()
	wantDetail := func(reply h.Reply, want string) {
		t.Helper()
		if got := reply.WantProblem(400, proxy.InvalidRequest).Detail; !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	const half = ": has half of a surrogate pair"
	wantDetail(s.Send(shop.URL("/"), `"payload"`, `"body":"cut \ud83d"`), "body"+half)
	wantDetail(s.Send(shop.URL("/"), `"org":"\uDE00acme"`), "org"+half)
	wantDetail(s.Send(shop.URL("/"), `"headers":{"X-Note":"\ud83d\u0041"}`), "headers"+half)
	wantDetail(s.Post("/v1/revocations", `{"account":"\ud83d"}`), "account"+half)
	wantDetail(s.Post("/v1/erasures", `{"org":"acme","event_id":"a b"}`), "event_id: must be")

	s.Send(shop.URL("/"), `"payload"`, `"body":"\ud83d\ude00 \ufffd \\ud83d"`).Want(200)
	if got := shop.Requests(); len(got) != 1 || string(got[0].Body) != "\U0001F600 \uFFFD \\ud83d" {
		t.Errorf("the receiver got %q", got)
	}

	var packed strings.Builder
	packer := gzip.NewWriter(&packed)
	_, err := io.WriteString(packer, h.Draft(shop.URL("/")))
	h.Must(t, errors.Join(err, packer.Close()))
	s.Header.Set("Content-Encoding", "gzip")
	wantDetail(s.Post("/v1/send", packed.String()), "Content-Encoding: is not supported")
}

func TestItStopsWhileNobodyReadsItsOutput(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	h.Binary(t) // Its build could outlast the hold on the port.
	address := "127.0.0.1:" + h.FreePort(t)
	// A pipe that is full from the start.
	reader, writer, err := os.Pipe()
	h.Must(t, err)
	defer reader.Close()
	defer writer.Close()
	raw, err := writer.SyscallConn()
	h.Must(t, err)
	h.Must(t, raw.Write(func(fd uintptr) bool {
		for err == nil {
			_, err = syscall.Write(int(fd), []byte{'\n'})
		}
		return true
	}))

	cmd := w.Command(t.Context(), []string{"POSTERN_LISTEN=" + address}, "serve")
	cmd.Stdout, cmd.Stderr = writer, writer
	process := h.Launch(t, cmd)
	h.Eventually(t, "it serves", func() bool {
		return w.Run([]string{"POSTERN_LISTEN=" + address}, "", "healthcheck").Status == 0
	})
	process.Signal(syscall.SIGTERM)
	if status := process.Wait(); status != 1 {
		t.Errorf("exit status %d, although audit lines were lost", status)
	}
}
