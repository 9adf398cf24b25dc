package auth

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/postern/postern/internal/config/policyfile"
)

// tokenDigits is how much of a token's hash names it. That tells a caller's tokens apart, and is too
// little to confirm a guess.
const tokenDigits = 8

// Credential says how a caller proved who it is. It holds no secret, so it may be logged and stored.
// The zero Credential is that of a Postern which asks for none.
type Credential struct {
	// Token is the start of a token's SHA-256, in hex.
	Token string `json:"token,omitempty"`
	// Subject is that of a JWT.
	Subject     string       `json:"subject,omitempty"`
	Certificate *Certificate `json:"certificate,omitempty"`
	// Local is set for a call from this machine that showed nothing, and so is POSTERN_LOCAL_CALLER's.
	Local bool `json:"local,omitempty"`
	// Expires is zero for a token.
	Expires time.Time `json:"expires,omitzero"`
}

// Certificate is what a policy can know a client certificate by.
type Certificate struct {
	Fingerprint string   `json:"fingerprint"`
	URIs        []string `json:"uris,omitempty"`
	DNSNames    []string `json:"dns_names,omitempty"`
	CommonName  string   `json:"common_name,omitempty"`
}

func nameOfToken(hash policyfile.TokenHash) string { return hex.EncodeToString(hash[:tokenDigits/2]) }

func credentialOf(leaf *x509.Certificate) Credential {
	sum := sha256.Sum256(leaf.Raw)
	c := &Certificate{
		Fingerprint: hex.EncodeToString(sum[:policyfile.FingerprintDigits/2]), CommonName: leaf.Subject.CommonName,
	}
	for _, uri := range leaf.URIs {
		c.URIs = append(c.URIs, uri.String())
	}
	for _, name := range leaf.DNSNames {
		c.DNSNames = append(c.DNSNames, strings.ToLower(name))
	}
	return Credential{Certificate: c, Expires: leaf.NotAfter}
}

// String is how the audit log names the credential.
func (c Credential) String() string {
	switch {
	case c.Token != "":
		return "token:" + c.Token
	case c.Subject != "":
		return "jwt:" + c.Subject
	case c.Certificate != nil:
		return "certificate:" + c.Certificate.Fingerprint
	case c.Local:
		return LocalCredential
	}
	return ""
}

// ParseCredential returns the audit log's name for a credential, given that or the hash of a token.
func ParseCredential(text string) (string, error) {
	kind, value, _ := strings.Cut(text, ":")
	hash, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(text), "token:"))
	kind = strings.ToLower(kind)
	switch {
	case err == nil && len(hash) >= tokenDigits/2:
		return Credential{Token: hex.EncodeToString(hash[:tokenDigits/2])}.String(), nil
	case kind == "jwt" && value != "":
		return Credential{Subject: value}.String(), nil
	case kind == "certificate" && value != "", kind == LocalCredential && value == "":
		return strings.ToLower(text), nil
	}
	return "", errors.New("must be a token's SHA-256, or as the audit log has it: token:…, jwt:…, certificate:… or local")
}
