package wire

import (
	"bytes"
	"encoding/json"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func wantInvalid(t *testing.T, err error) {
	t.Helper()
	if problem := AsProblem(err); problem.Code != "invalid_request" || len(problem.Detail) > 1024 {
		t.Fatalf("want a short invalid_request, got %+v", problem)
	}
}

// What passes is one JSON document, and its payload is the caller's own bytes.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"url":"https://a.org","org":"a","secret":"s","payload":{"n": [1, "\u00e9"]},"headers":{"X-A":"b"}}`))
	f.Add([]byte("\uFEFF {\"body\":\"text\",\"ID\":null}\r\n"))
	f.Add([]byte(`{"org":1} {}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var got, want Draft
		if err := Decode(body, &got, false); err != nil {
			wantInvalid(t, err)
			return
		}
		err := json.Unmarshal(bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))), &want)
		if err != nil || !utf8.Valid(body) || !reflect.DeepEqual(got, want) || !bytes.Contains(body, got.Payload) {
			t.Fatalf("%q read as %+v; the library says %+v, %v", body, got, want, err)
		}
	})
}

// No parameter of a query that passes is dropped, or can read as "no filter".
func FuzzParseQuery(f *testing.F) {
	for _, raw := range []string{"org=acme&limit=+5", "org=%20", "org=a&org=b", "org=a;limit=1", "%6frg=%ff&"} {
		f.Add(raw)
	}
	known := []string{"org", "limit"}
	f.Fuzz(func(t *testing.T, raw string) {
		query, err := ParseQuery(raw, known)
		if err != nil {
			wantInvalid(t, err)
			return
		}
		pairs := strings.FieldsFunc(raw, func(r rune) bool { return r == '&' })
		for _, pair := range pairs {
			name, _, _ := strings.Cut(pair, "=")
			name, _ = url.QueryUnescape(name)
			value := query.Get(name)
			if len(query) != len(pairs) || !slices.Contains(known, name) || strings.TrimSpace(value) == "" ||
				!utf8.ValidString(value) || strings.Contains(value, "\x00") {
				t.Fatalf("%q read as %q", raw, query)
			}
		}
	})
}
