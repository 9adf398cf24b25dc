package testenv

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
)

// TokenHash returns what a policy file knows a token by.
func TokenHash(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// As returns the server as it is called with a bearer token.
func (s *Server) As(token string) *Server {
	other := *s
	other.Header = http.Header{"Authorization": {"Bearer " + token}}
	return &other
}

// ListenerTLS writes, or replaces, a certificate of ca for 127.0.0.1. It returns the settings
// that serve it, and that trust the authorities in clients.pem, at first the World's.
func (w *World) ListenerTLS(ca *lab.CA) []string {
	w.T.Helper()
	pair, err := ca.IssueWith(func(leaf *x509.Certificate) { leaf.IPAddresses = []net.IP{{127, 0, 0, 1}} })
	Must(w.T, err)
	certificate, key := PEM(w.T, *pair)
	w.WriteFile("tls.crt", certificate)
	w.WriteFile("tls.key", key)
	if _, err := os.Stat(filepath.Join(w.Dir, "clients.pem")); err != nil {
		w.WriteFile("clients.pem", string(w.CA.PEM()))
	}
	return []string{
		"POSTERN_TLS_CERT_FILE=tls.crt", "POSTERN_TLS_KEY_FILE=tls.key", "POSTERN_TLS_CLIENT_CA_FILE=clients.pem",
	}
}

// PEM returns a certificate and its key as files hold them.
func PEM(t testing.TB, pair tls.Certificate) (certificate, key string) {
	t.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// ClientCertificate returns one with names as a policy file writes them.
func ClientCertificate(t testing.TB, ca *lab.CA, names ...string) tls.Certificate {
	t.Helper()
	pair, err := ca.IssueWith(func(leaf *x509.Certificate) {
		for _, name := range names {
			if commonName, isCN := strings.CutPrefix(name, "CN="); isCN {
				leaf.Subject.CommonName = commonName
			} else if uri, err := url.Parse(name); err == nil && uri.Scheme != "" {
				leaf.URIs = append(leaf.URIs, uri)
			} else {
				leaf.DNSNames = append(leaf.DNSNames, name)
			}
		}
	})
	Must(t, err)
	return *pair
}

// OverTLS returns the server as it is called over TLS, with a client certificate or none.
func (s *Server) OverTLS(roots *x509.CertPool, certificates ...tls.Certificate) *Server {
	other := *s
	other.URL, other.Header = "https://"+s.Listener("api"), http.Header{}
	other.Client = &http.Client{Timeout: Patience, Transport: &http.Transport{
		MaxIdleConnsPerHost: 128,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, Certificates: certificates},
	}}
	s.T.Cleanup(other.Client.CloseIdleConnections)
	return &other
}
