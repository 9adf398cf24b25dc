package signer

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

var message = Message{
	ID: "evt_1", EndpointID: "5d0c7e1a-93b4-4f62-8a17-c2e90b6d4f38", Time: time.Unix(1790305200, 0),
	Body: []byte(`{"id":"evt_1"}`),
}

func mustNew(t testing.TB, scheme Scheme, prefix string, secrets ...string) *Signer {
	t.Helper()
	s, err := New(scheme, prefix, secrets...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func signed(t testing.TB, s *Signer, m Message) http.Header {
	t.Helper()
	header := http.Header{}
	if err := s.Sign(header, m); err != nil {
		t.Fatal(err)
	}
	return header
}

func TestEverySignatureCase(t *testing.T) {
	content, err := os.ReadFile("testdata/signatures.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(content)) {
		var c struct {
			Scheme           Scheme
			Secret, ID, Body string
			EndpointID       string `json:"endpoint_id"`
			Timestamp        int64
			Headers          map[string]string
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		m := Message{ID: c.ID, EndpointID: c.EndpointID, Time: time.Unix(c.Timestamp, 0), Body: []byte(c.Body)}
		header := signed(t, mustNew(t, c.Scheme, "", c.Secret+"\r\n"), m)
		for name, want := range c.Headers {
			if got := header.Get(name); got != want {
				t.Errorf("%s: %s is %q, want %q", c.Scheme, name, got, want)
			}
		}
	}
}

func TestEverySchemeVerifiesOnlyWhatWasSigned(t *testing.T) {
	for _, scheme := range Schemes() {
		s := mustNew(t, scheme, "X-Acme-", NewSecret(scheme))
		header := signed(t, s, message)
		for name := range header {
			yields := name == "X-Acme-Event-Id" && scheme == Sent // To a sender's own.
			if s.Sets(strings.ToLower(name)) == yields || !strings.HasPrefix(name, "X-Acme-") && name != "Webhook-Id" &&
				name != "User-Agent" {
				t.Errorf("%s sets %s", scheme, name)
			}
		}
		var late error
		if scheme != GitHub {
			late = ErrTimestamp
		}
		for _, c := range []struct {
			verifier *Signer
			header   http.Header
			body     string
			skew     time.Duration
			want     error
		}{
			{s, header, "", Tolerance, nil}, {s, header, "", -Tolerance, nil},
			{s, header, "", Tolerance + time.Second, late}, {s, header, "", -Tolerance - time.Second, late},
			{s, header, " ", 0, ErrSignature}, {s, http.Header{}, "", 0, ErrHeader},
			{mustNew(t, scheme, "X-Acme-", NewSecret(scheme)), header, "", 0, ErrSignature},
		} {
			if _, err := c.verifier.Verify(c.header, []byte(string(message.Body)+c.body),
				message.Time.Add(c.skew)); !errors.Is(err, c.want) {
				t.Errorf("%s, body +%q, skew %s: got %v, want %v", scheme, c.body, c.skew, err, c.want)
			}
		}
	}
}

func TestRotationSignsWithBothOnlyWhereTheSchemeCan(t *testing.T) {
	for scheme, rotates := range map[Scheme]bool{
		Standard: true, Stripe: true, Ed25519: true, Screenshare: false, Sent: false, GitHub: false,
	} {
		fresh, old := NewSecret(scheme), NewSecret(scheme)
		header := signed(t, mustNew(t, scheme, "", fresh, old), message)
		_, freshErr := mustNew(t, scheme, "", fresh).Verify(header, message.Body, message.Time)
		_, oldErr := mustNew(t, scheme, "", old).Verify(header, message.Body, message.Time)
		if freshErr != nil || (oldErr == nil) != rotates || scheme.Rotates() != rotates {
			t.Errorf("%s: %v and %v for %v", scheme, freshErr, oldErr, header)
		}
	}
}

func TestEd25519VerifiesWithThePublicKeyAlone(t *testing.T) {
	s := mustNew(t, Ed25519, "", NewSecret(Ed25519))
	header := signed(t, s, message)
	public, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(s.PublicKey(), "whpk_"))
	signature, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(header.Get("webhook-signature"), "v1a,"))
	if !ed25519.Verify(public, []byte(`evt_1.1790305200.{"id":"evt_1"}`), signature) {
		t.Errorf("headers: %v", header)
	}
	verifier := mustNew(t, Ed25519, "", s.PublicKey())
	if _, err := verifier.Verify(header, message.Body, message.Time); err != nil ||
		verifier.Sign(http.Header{}, message) == nil {
		t.Errorf("a public key must verify and not sign: %v", err)
	}
}

func TestMalformedSecretsAreRefusedUnquoted(t *testing.T) {
	mismatched := "whsk_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 64)))
	for secret, scheme := range map[string]Scheme{
		" ": GitHub, "HIDDEN\nHIDDEN": GitHub, strings.Repeat("HIDDEN", 200): Stripe,
		"HIDDENAA": Standard, "whsec_": Standard, "whsec_HIDDEN!": Sent, NewSecret(Ed25519): Standard,
		NewSecret(Standard): Ed25519, "whsk_HIDDENAA": Ed25519, mismatched: Ed25519,
	} {
		if _, err := New(scheme, "", secret); err == nil || !strings.HasPrefix(err.Error(), "secret: ") ||
			strings.Contains(err.Error(), "HIDDEN") {
			t.Errorf("%s %.30q: %v", scheme, secret, err)
		}
	}
}

// FuzzVerify tries to get another body accepted.
func FuzzVerify(f *testing.F) {
	var signers []*Signer
	for _, scheme := range Schemes() {
		s := mustNew(f, scheme, "", NewSecret(scheme))
		signers = append(signers, s)
		f.Add("evt_1", "1790305200", signed(f, s, message).Get(s.signatureHeader))
	}
	f.Fuzz(func(t *testing.T, id, timestamp, signature string) {
		for _, s := range signers {
			header := http.Header{s.idHeader: {id}, s.timestampHeader: {timestamp}, s.signatureHeader: {signature}}
			if _, err := s.Verify(header, []byte("another body"), message.Time); err == nil {
				t.Fatalf("accepted %v", header)
			}
		}
	})
}

func TestSentNamesTheEventUnlessTheSenderDoes(t *testing.T) {
	s, err := New(Sent, "", NewSecret(Sent))
	if err != nil {
		t.Fatal(err)
	}
	message := Message{ID: "evt_1", EndpointID: "0b9c8a52-7f6e-4d3c-9b1a-2e4f6a8c0d1e"}
	for want, header := range map[string]http.Header{"evt_1": {}, "own": {"X-Webhook-Event-Id": {"own"}}} {
		if err := s.Sign(header, message); err != nil || header.Get("X-Webhook-Event-ID") != want {
			t.Errorf("got %v, %v; want %s", header, err, want)
		}
	}
}
