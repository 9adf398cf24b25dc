package outbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/signer"
)

const (
	tokenURLField      = "oauth2.token_url" //nolint:gosec // A field's name.
	maxCredentialBytes = 2048
	minKeyBytes        = 12
)

// applyCredentials must run after the headers have been changed, since it checks them against oauth2.
func applyCredentials(c wire.EndpointOptions, e *store.Endpoint) error {
	before := e.OAuth2
	err := cmp.Or(
		set(c.OAuth2, &e.OAuth2, nil, func(in wire.OAuth2) (*store.OAuth2, error) { return parseOAuth2(in, before) }),
		set(c.TLS, &e.TLS, store.TLS{}, func(in wire.TLS) (store.TLS, error) { return parseTLS(in, e.TLS) }),
	)
	if c.OAuth2.Given {
		e.DropToken()
	}
	if err == nil && e.OAuth2 != nil && slices.Contains(headerNames(e), "Authorization") {
		return wire.Invalidf("the token goes into Authorization; give oauth2 or that header").In("oauth2", "headers")
	}
	return err
}

func parseOAuth2(in wire.OAuth2, before *store.OAuth2) (*store.OAuth2, error) {
	wire.Trim(&in.TokenURL, &in.ClientID, &in.ClientSecret, &in.Audience, &in.Resource)
	// A stored secret goes only to the server that it was given for.
	if in.ClientSecret == "" && before != nil && before.TokenURL == in.TokenURL {
		in.ClientSecret = before.ClientSecret
	}
	scopes := strings.Join(in.Scopes, " ")
	for _, field := range [...]struct{ name, value, ifMissing string }{
		{tokenURLField, in.TokenURL, "give the https:// URL that hands out tokens"},
		{"oauth2.client_id", in.ClientID, "give the id that the token server knows you by"},
		{"oauth2.client_secret", in.ClientSecret, "a new token URL needs it"},
		{"oauth2.scopes", scopes, ""},
		{"oauth2.audience", in.Audience, ""},
		{"oauth2.resource", in.Resource, ""},
	} {
		switch {
		case field.value == "" && field.ifMissing != "":
			return nil, wire.BadField(field.name, "is missing; %s", field.ifMissing)
		case len(field.value) > maxCredentialBytes || strings.ContainsFunc(field.value, unicode.IsControl):
			return nil, wire.BadField(field.name, "must be at most %d bytes of text on one line", maxCredentialBytes)
		}
	}
	return &store.OAuth2{
		TokenURL: in.TokenURL, ClientID: in.ClientID, ClientSecret: in.ClientSecret,
		Scopes: strings.Fields(scopes), Audience: in.Audience, Resource: in.Resource,
	}, nil
}

// newTokenURL returns the token_url that a change brings, or "".
func newTokenURL(c wire.EndpointOptions, before *store.OAuth2) string {
	if c.OAuth2.Value == nil {
		return ""
	}
	if url := strings.TrimSpace(c.OAuth2.Value.TokenURL); before == nil || url != before.TokenURL {
		return url
	}
	return ""
}

// checkTokenURL is checkTarget for a token_url, unless that is empty.
func (o *Outbox) checkTokenURL(ctx context.Context, url string, owner policy.Tenant, lookUp bool) error {
	if url == "" {
		return nil
	}
	if _, err := o.checkTarget(ctx, url, owner, lookUp); err != nil {
		return wire.AsProblem(err).Renamed(func(string) string { return tokenURLField })
	}
	return nil
}

func parseTLS(in wire.TLS, before store.TLS) (store.TLS, error) {
	parsed := pemOf(in)
	if parsed.ClientCert == "" && parsed.ClientKey == "" && in.ClientCertSHA256 != "" {
		if stored, _ := describeCertificate(before.ClientCert); stored != in.ClientCertSHA256 {
			return before, wire.BadField("tls.client_cert_sha256",
				"is not that of this endpoint's certificate; give client_cert and client_key")
		}
		parsed.ClientCert, parsed.ClientKey = before.ClientCert, before.ClientKey
	}
	if parsed.CA == "" && in.CASHA256 != "" {
		if stored, _ := describeCertificate(before.CA); stored != in.CASHA256 {
			return before, wire.BadField("tls.ca_sha256", "is not that of this endpoint's authority; give ca")
		}
		parsed.CA = before.CA
	}
	return parsed, nil
}

// pemOf drops what editors and YAML add: byte order marks, and space around lines.
func pemOf(in wire.TLS) store.TLS {
	tidy := func(text string) string {
		lines := strings.Split(strings.ReplaceAll(text, "\uFEFF", ""), "\n")
		for i := range lines {
			wire.Trim(&lines[i])
		}
		return strings.TrimSpace(strings.Join(lines, "\n"))
	}
	return store.TLS{ClientCert: tidy(in.ClientCert), ClientKey: tidy(in.ClientKey), CA: tidy(in.CA)}
}

// checkPEM is slow for a large key, so it comes before the write.
func checkPEM(c wire.EndpointOptions) error {
	if in := c.TLS.Value; in != nil {
		if err := proxy.TLS(pemOf(*in)).Validate(); err != nil {
			return wire.Invalid(err)
		}
	}
	return nil
}

// describeCertificate reads the first one in a PEM text, if there is one.
func describeCertificate(text string) (fingerprint string, expiresAt *time.Time) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			digest := sha256.Sum256(certificate.Raw)
			return hex.EncodeToString(digest[:]), &certificate.NotAfter
		}
	}
	return "", nil
}

// checkStrength is for a secret that is new. Whoever sees one request can try every short secret against it.
func checkStrength(e *store.Endpoint) error {
	if sign, err := signer.New(e.Scheme, "", e.Secret); err == nil && sign.KeyBytes() < minKeyBytes {
		return wire.BadField("secret", "is too short to be safe; give a key of %d bytes or more, "+
			"or leave it out to have one made", minKeyBytes)
	}
	return nil
}
