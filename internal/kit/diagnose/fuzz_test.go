package diagnose_test

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"

	"github.com/postern/postern/internal/kit/diagnose"
)

// Headers that were read, and then written as on the wire, read the same.
func FuzzParseHeaders(f *testing.F) {
	f.Add([]byte("\uFEFFPOST /in HTTP/1.1\r\n:path: /in\rwebhook-id : a\n\n Webhook-Id:b: c \nEmpty:"))
	f.Fuzz(func(t *testing.T, text []byte) {
		header, err := diagnose.ParseHeaders(text)
		if err != nil {
			return
		}
		var wire bytes.Buffer
		_ = header.Write(&wire)
		if again, err := diagnose.ParseHeaders(wire.Bytes()); err != nil || !reflect.DeepEqual(again, header) {
			t.Fatalf("%q read as %q, then as %q, %v", text, header, again, err)
		}
	})
}

// A signature covers the body, so the parser may only drop white space after it.
func FuzzParseRequest(f *testing.F) {
	f.Add([]byte("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}\n"))
	f.Add([]byte("\nTransfer-Encoding: chunked\n \n2\r\n{}\r\n0\r\n\r\n"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		header, body, err := diagnose.ParseRequest(raw)
		if err == nil && header["Transfer-Encoding"] == nil &&
			!bytes.HasSuffix(bytes.TrimSpace(raw), bytes.TrimSpace(body)) {
			t.Fatalf("%q has the body %q", raw, body)
		}
		for _, framed := range []string{
			fmt.Sprintf("Webhook-Id: a\n\n%s", raw),
			fmt.Sprintf("Content-Length: %d\r\n\r\n%s\r\n", len(raw), raw),
			fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(raw), raw),
		} {
			if _, body, err := diagnose.ParseRequest([]byte(framed)); err != nil || !bytes.Equal(body, raw) {
				t.Fatalf("%q has the body %q, %v", framed, body, err)
			}
		}
	})
}
