package e2e_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	h "github.com/postern/postern/internal/testenv"
)

// signClaims signs claims as they are written, with an expiry added.
func signClaims(t *testing.T, algorithm jose.SignatureAlgorithm, key crypto.Signer, id, claims string) string {
	t.Helper()
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: id}}, nil)
	h.Must(t, err)
	signed, err := signer.Sign(fmt.Appendf(nil, `{"exp":%d,%s}`, time.Now().Add(time.Hour).Unix(), claims))
	h.Must(t, err)
	token, err := signed.CompactSerialize()
	h.Must(t, err)
	return token
}

// wantJWT requires that a token is refused in these words, or with none that it is taken.
func wantJWT(s *h.Server, what, token, refusal string) {
	s.T.Helper()
	got := s.As(token).Get("/openapi.json")
	if (got.Status == http.StatusOK) != (refusal == "") || !strings.Contains(got.Body, refusal) {
		s.T.Errorf("%s: %d %.250s, want %q", what, got.Status, got.Body, refusal)
	}
}

func TestKeySetsAsTheyAre(t *testing.T) {
	t.Parallel()
	w := h.NewWorld(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	h.Must(t, err)
	curved, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	h.Must(t, err)
	point, err := curved.PublicKey.Bytes()
	h.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(0x7abbccdd)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	h.Must(t, err)
	std, signByte := base64.StdEncoding.EncodeToString, []byte{0}
	negative := std(bytes.Replace(der, []byte{0x7a, 0xbb, 0xcc, 0xdd}, []byte{0xfa, 0xbb, 0xcc, 0xdd}, 1))
	plain := `"e":"AQAB","n":"` + base64.RawURLEncoding.EncodeToString(key.N.Bytes()) + `"`
	cases := map[string]struct{ members, refusal string }{
		"plain":         {plain + `,"use":"jwt-svid"`, ""},
		"padded":        {`"e":"AQAB","n":"` + base64.URLEncoding.EncodeToString(key.N.Bytes()) + `"`, ""},
		"java":          {`"e":"AQAB","n":"` + std(append(signByte, key.N.Bytes()...)) + `"`, ""},
		"negative":      {plain + `,"x5c":["` + negative + `"]`, ""},
		"thumbprint":    {plain + `,"x5t":"abc=","x5c":"odd","key_ops":["verify"]`, ""},
		"certificate":   {`"x5c":["` + std(der) + `"]`, ""},
		"only negative": {`"x5c":["` + negative + `"]`, "negative serial number"},
		"x509":          {plain + `,"use":"x509-svid"`, "x509-svid"},
		"wraps":         {plain + `,"key_ops":["wrapKey"]`, "key_ops"},
		"other":         {plain + `,"alg":"PS256"`, "PS256"},
		"broken":        {`"e":"AQAB","n":"*"`, "base64"},
	}
	keys := []json.RawMessage{fmt.Appendf(nil, `{"kty":"EC","kid":7,"crv":"P-256","x":%q,"y":%q}`,
		std(append(signByte, point[1:33]...)), std(point[33:]))}
	for id, c := range cases {
		keys = append(keys, fmt.Appendf(nil, `{"kty":"RSA","kid":%q,%s}`, id, c.members))
	}
	// No entry takes the others with it, whatever it is and however many there are.
	for entry := range strings.FieldsSeq(`"text" 7 null [] {} {"kty":[],"n":{},"x5c":[1]} {"kty":"AKP","alg":"ML-DSA-44"}`) {
		keys = append(keys, slices.Repeat([]json.RawMessage{json.RawMessage(entry)}, 40)...)
	}
	list, err := json.Marshal(keys)
	h.Must(t, err)
	file := "POSTERN_JWT_KEYS=" + w.WriteFile("jwks.json", `{"keys":`+string(list)+`}`)
	const callers = `callers: {app: {jwt_subjects: ["spiffe://*", "42"]}}`
	serve := func(env ...string) *h.Server {
		return servePolicy(w, callers, append(env, file, "POSTERN_DATA_DIR="+t.TempDir())...)
	}
	s := serve("POSTERN_JWT_ISSUER=spiffe://prod")
	const good = `"iss":"spiffe://prod","aud":"postern","sub":"spiffe://prod/a"`
	for id, c := range cases {
		wantJWT(s, id, signClaims(t, jose.RS256, key, id, good), c.refusal)
	}
	wantJWT(s, "EC", signClaims(t, jose.ES256, curved, "7", good), "")

	cognito := serve("POSTERN_JWT_ISSUER=pool", "POSTERN_JWT_AUDIENCE_CLAIM=client_id")
	scoped := serve("POSTERN_JWT_ISSUER=pool", "POSTERN_JWT_AUDIENCE_CLAIM=scope",
		"POSTERN_JWT_SUBJECT_CLAIM=client_id")
	for _, c := range []struct {
		server          *h.Server
		claims, refusal string
	}{
		{s, `"aud":["postern"],"sub":"spiffe://prod/a"`, ""},
		{s, `"aud":"postern","sub":"spiffe://production/a"`, "issuer"},
		{s, `"iss":"other","aud":"postern","sub":"spiffe://prod/a"`, "issuer"},
		{s, `"client_id":"postern","sub":"spiffe://prod/a"`, "POSTERN_JWT_AUDIENCE_CLAIM"},
		{s, good + `,"nbf":"soon"`, "claims"},
		{cognito, `"iss":"pool","client_id":"postern","sub":42`, ""},
		{cognito, `"iss":"pool","client_id":"other","sub":"42"`, "audience"},
		{cognito, `"iss":"pool","client_id":"other postern","sub":"42"`, "audience"},
		{cognito, `"iss":"pool","client_id":"postern","aud":"other","sub":"42"`, "audience"},
		{cognito, `"aud":"postern","sub":"pool/a"`, "issuer"},
		{scoped, `"iss":"pool","scope":"read postern","client_id":"42"`, ""},
		{scoped, `"iss":"pool","scope":["postern"],"sub":"42"`, "client_id"},
	} {
		wantJWT(c.server, c.claims, signClaims(t, jose.RS256, key, "plain", c.claims), c.refusal)
	}
}
