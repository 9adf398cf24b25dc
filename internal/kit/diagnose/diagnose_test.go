package diagnose_test

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/kit/diagnose"
	"github.com/postern/postern/signer"
)

const (
	key    = "thirty-two bytes of a shared key"
	bare   = "dGhpcnR5LXR3byBieXRlcyBvZiBhIHNoYXJlZCBrZXk="
	secret = "whsec_" + bare
	body   = `{"b":"Zoë <a/b>, c:","a":[1.50,{}]}`
	now    = "1790305200"
)

func mac(key, text string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(text))
	return h.Sum(nil)
}

func standardHeader(timestamp, signature string) http.Header {
	return http.Header{"Webhook-Id": {"evt_1"}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {signature}}
}

func v1(key, text string) string { return "v1," + base64.StdEncoding.EncodeToString(mac(key, text)) }

func standard(key, timestamp, body string) http.Header {
	return standardHeader(timestamp, v1(key, "evt_1."+timestamp+"."+body))
}

func stripe(key string) http.Header {
	return http.Header{"Stripe-Signature": {"t=" + now + ",v1=" + hex.EncodeToString(mac(key, now+"."+body))}}
}

func TestEachMistakeIsNamed(t *testing.T) {
	right, signed := standard(key, now, body), "evt_1."+now+"."+body
	// What Node's Buffer.from(secret, "base64") gives.
	decodedWhole, _ := base64.RawURLEncoding.DecodeString(secret[:48])
	for name, c := range map[string]struct {
		scheme       signer.Scheme
		secret, body string
		header       http.Header
		want         diagnose.Mistake
		detail       string
	}{
		"none":         {header: right},
		"300 s behind": {header: standard(key, "1790304900", body)},
		"300 s ahead":  {header: standard(key, "1790305500", body)},
		"301 s behind": {
			header: standard(key, "1790304899", body), want: diagnose.ClockSkew, detail: "5m1s behind",
		},
		"301 s ahead": {
			header: standard(key, "1790305501", body), want: diagnose.ClockSkew, detail: "5m1s ahead",
		},
		"milliseconds": {header: standard(key, now+"123", body), want: diagnose.Milliseconds},
		"milliseconds sent": {
			header: standardHeader(now+"123", v1(key, signed)), want: diagnose.Milliseconds, detail: "sent in milli",
		},
		"milliseconds signed": {
			header: standardHeader(now, v1(key, "evt_1."+now+"000."+body)), want: diagnose.Milliseconds,
			detail: "signed in milli",
		},
		"prefix kept":        {header: standard(secret, now, body), want: diagnose.PrefixKept},
		"prefix decoded too": {header: standard(string(decodedWhole), now, body), want: diagnose.PrefixKept},
		"prefix dropped": {
			scheme: signer.Stripe, header: stripe(bare), want: diagnose.PrefixDropped, detail: "sender",
		},
		"prefix lost here": {secret: bare, header: right, want: diagnose.PrefixDropped, detail: "given here"},
		"not decoded":      {header: standard(bare, now, body), want: diagnose.SecretNotDecoded},
		"decoded": {
			scheme: signer.Stripe, header: stripe(key), want: diagnose.SecretDecoded, detail: "base64",
		},
		"decoded from hex": {
			scheme: signer.Stripe, secret: "whsec_" + hex.EncodeToString([]byte(key)), header: stripe(key),
			want: diagnose.SecretDecoded, detail: "hex",
		},
		"newline in the secret": {scheme: signer.Stripe, header: stripe(secret + "\n"), want: diagnose.SecretNewline},
		"newline gained":        {header: right, body: body + "\n", want: diagnose.FinalNewline, detail: "gained"},
		"CRLF gained":           {header: right, body: body + "\r\n", want: diagnose.FinalNewline, detail: "gained"},
		"newline lost":          {header: standard(key, now, body+"\n"), want: diagnose.FinalNewline, detail: "lost"},
		"newline, and old":      {header: standard(key, "1", body), body: body + "\n", want: diagnose.FinalNewline},
		"byte order mark":       {header: right, body: "\uFEFF" + body, want: diagnose.BodyResaved},
		"line endings":          {header: standard(key, now, "a\nb"), body: "a\r\nb", want: diagnose.BodyResaved},
		"pretty-printed": {
			header: right, body: "{\n  \"b\": \"Zo\\u00eb <a/b>, c:\",\n  \"a\": [1.50, {}]\n}\n",
			want: diagnose.BodyReserialised,
		},
		"signed by Python": {
			header: standard(key, now, `{"b": "Zo\u00eb <a/b>, c:", "a": [1.50, {}]}`), want: diagnose.BodyReserialised,
		},
		"signed by PHP": {
			header: standard(key, now, `{"b":"Zo\u00eb <a\/b>, c:","a":[1.50,{}]}`), want: diagnose.BodyReserialised,
		},
		"signed by Go": {
			header: standard(key, now, `{"a":[1.50,{}],"b":"Zoë \u003ca/b\u003e, c:"}`),
			want:   diagnose.BodyReserialised, detail: "sorted",
		},
		"signed indented": {
			header: standard(key, now, "{\n  \"a\": 1\n}"), body: `{"a":1}`, want: diagnose.BodyReserialised,
			detail: "two spaces",
		},
		"another scheme": {header: stripe(secret), want: diagnose.OtherScheme, detail: "stripe scheme"},
		"another scheme's text": {
			header: standardHeader(now, v1(key, body)), want: diagnose.OtherScheme, detail: "body alone",
		},
		"another prefix": {
			header: http.Header{"Svix-Id": {"evt_1"}, "Svix-Timestamp": {now}, "Svix-Signature": {v1(key, signed)}},
			want:   diagnose.HeaderPrefix, detail: "Svix-",
		},
		"hex for base64": {
			header: standardHeader(now, "v1,"+hex.EncodeToString(mac(key, signed))), want: diagnose.Encoding,
		},
		"no tag":         {header: standardHeader(now, v1(key, signed)[3:]), want: diagnose.Encoding},
		"no headers":     {header: http.Header{}, want: diagnose.BadHeader},
		"another secret": {header: standard("other", now, body), want: diagnose.Unexplained},
		"another value":  {header: right, body: strings.Replace(body, "1.50", "2.50", 1), want: diagnose.Unexplained},
		"deep JSON": {
			header: right, body: strings.Repeat("[", 9000) + strings.Repeat("]", 9000), want: diagnose.Unexplained,
		},
	} {
		got, err := diagnose.Explain(diagnose.Case{
			Scheme:  cmp.Or(c.scheme, signer.Standard),
			Secrets: []string{signer.NewSecret(signer.Standard), cmp.Or(c.secret, secret)}, Header: c.header,
			Body: []byte(cmp.Or(c.body, body)), Now: time.Unix(1790305200, 0),
		})
		fits := c.want != diagnose.Unexplained && c.want != diagnose.BadHeader
		if err != nil || got.Mistake != c.want || got.Valid != (c.want == "") || (got.Secret == 2) != fits ||
			!strings.Contains(got.Detail, c.detail) || strings.Contains(got.Detail, bare) {
			t.Errorf("%s: got %+v, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestEverySchemeIsToldFromEveryOther(t *testing.T) {
	m := signer.Message{
		ID: "evt_1", EndpointID: "5d0c7e1a-93b4-4f62-8a17-c2e90b6d4f38", Time: time.Now(), Body: []byte(body),
	}
	for _, used := range signer.Schemes() {
		secret, header := signer.NewSecret(used), http.Header{}
		sign, err := signer.New(used, "", secret)
		if err != nil || sign.Sign(header, m) != nil {
			t.Fatal(used, err)
		}
		for _, expected := range signer.Schemes() {
			got, err := diagnose.Explain(diagnose.Case{
				Scheme: expected, Secrets: []string{secret}, Header: header, Body: m.Body, Now: m.Time,
			})
			if err != nil || got.Valid != (used == expected) ||
				!got.Valid && !strings.Contains(got.Detail, "in the "+string(used)+" scheme, not") {
				t.Errorf("%s read as %s: %+v, %v", used, expected, got, err)
			}
		}
	}
}

func TestCapturesAsPeopleSaveThem(t *testing.T) {
	for raw, want := range map[string]string{
		"POST /in HTTP/1.1\r\nA: b\r\nContent-Length: 4\r\n\r\nx\n\ny":          "x\n\ny",
		"\uFEFF\r\n\nPOST /in HTTP/2 \n  a :  b \ncontent-length: 2\n \nxy\r\n": "xy",
		"Z: z\rA: b\n\nxy":                                                    "xy",
		":method: POST\nA: b\n\nxy\n":                                         "xy\n",
		"A: b\nContent-Length: 2\n\nxy and more":                              "xy and more",
		"A: b\nContent-Length: 9\n\nxy":                                       "xy",
		"A: b\nContent-Length: -1\n\nxy":                                      "xy",
		"A: b\r\nTransfer-Encoding: Chunked\r\n\r\n1\r\nx\r\n1\r\ny\r\n0\r\n": "xy",
	} {
		header, body, err := diagnose.ParseRequest([]byte(raw))
		if err != nil || header.Get("A") != "b" || string(body) != want {
			t.Errorf("%q: got %v, %q, %v", raw, header, body, err)
		}
	}
	for raw, want := range map[string]string{
		"":                                   "no empty line",
		"A: b\nxy":                           "no empty line",
		"\nA: b\nnot one\n\nxy":              "line 3",
		"POST / HTTP/1.1\n\nxy":              "no header",
		"\xff\xfeA\x00":                      "UTF-16",
		"Transfer-Encoding: chunked\n\n{}\n": "chunks",
	} {
		if _, _, err := diagnose.ParseRequest([]byte(raw)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", raw, err, want)
		}
	}
}
