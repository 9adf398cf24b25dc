package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/postern/postern/internal/lab"
)

// Issuer is an OIDC issuer on loopback.
type Issuer struct {
	Receiver
	t testing.TB
	// Fetches counts the requests for its keys, which fail while Down is set.
	Fetches   atomic.Int64
	Down      atomic.Bool
	published atomic.Pointer[[]byte]
}

// StartIssuer starts one that has no keys yet. Its name is its address, as Postern looks it up
// like any service of the operator's.
func (w *World) StartIssuer() *Issuer {
	w.T.Helper()
	pair, err := w.CA.IssueWith(func(leaf *x509.Certificate) { leaf.IPAddresses = []net.IP{{127, 0, 0, 1}} })
	Must(w.T, err)
	i := &Issuer{t: w.T}
	i.Publish()
	i.Receiver = w.Receiver("issuer", lab.ReceiverConfig{Handler: i.serve, TLS: func(config *tls.Config) {
		config.GetCertificate, config.Certificates = nil, []tls.Certificate{*pair}
	}})
	return i
}

// Name is the value of POSTERN_JWT_ISSUER.
func (i *Issuer) Name() string { return "https://" + i.Addr.String() }

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	switch {
	case i.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/keys":
		i.Fetches.Add(1)
		_, _ = w.Write(i.Keys())
	default:
		_, _ = fmt.Fprintf(w, `{"issuer":"https://%s","jwks_uri":"https://%[1]s/keys"}`, r.Host) //nolint:gosec // For tests.
	}
}

// NewKey returns a signing key, which is not published.
func (i *Issuer) NewKey(id string) jose.JSONWebKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(i.t, err)
	return jose.JSONWebKey{Key: key, KeyID: id, Algorithm: string(jose.ES256)}
}

// Publish replaces the published keys.
func (i *Issuer) Publish(keys ...jose.JSONWebKey) {
	var set jose.JSONWebKeySet
	for _, key := range keys {
		set.Keys = append(set.Keys, key.Public())
	}
	document, err := json.Marshal(set)
	Must(i.t, err)
	i.published.Store(&document)
}

// Keys returns the published JWKS.
func (i *Issuer) Keys() []byte { return *i.published.Load() }

// Claims returns those of a token that Postern should accept for an hour.
func (i *Issuer) Claims(subject string) jwt.Claims {
	return jwt.Claims{
		Issuer: i.Name(), Subject: subject, Audience: jwt.Audience{"postern"},
		Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}
}

// Sign returns a JWT.
func (i *Issuer) Sign(key jose.JSONWebKey, claims jwt.Claims) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	Must(i.t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	Must(i.t, err)
	return token
}
