package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Upstream returns the URL of POSTERN_UPSTREAM_PROXY, or nil. The error does not
// quote it, since it may hold a password.
func (s *Settings) Upstream() (*url.URL, error) {
	if s.UpstreamProxy == "" {
		return nil, nil
	}
	at, err := url.Parse(string(s.UpstreamProxy))
	ok := err == nil && (at.Scheme == "http" || at.Scheme == "https") && at.Hostname() != "" &&
		strings.TrimPrefix(at.Path, "/")+at.RawQuery+at.Fragment == ""
	if ok && at.Port() != "" {
		_, err = ParsePort(at.Port())
	}
	if !ok || err != nil {
		return nil, Invalid("UPSTREAM_PROXY",
			errors.New("must be http:// or https://, a host and a port, with any user and password percent-encoded"))
	}
	return at, nil
}

// RootCAs returns the system's roots together with those of POSTERN_CA_FILE, or
// nil, which stands for the system's alone.
func (s *Settings) RootCAs() (*x509.CertPool, error) {
	if s.CAFile == "" {
		return nil, nil
	}
	pem, err := ReadText(s.CAFile)
	if err != nil {
		return nil, Invalid("CA_FILE", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("reading the system's roots: %w", err)
	}
	if !roots.AppendCertsFromPEM([]byte(pem)) {
		return nil, Invalid("CA_FILE", fmt.Errorf("%s holds no PEM certificate", s.CAFile))
	}
	return roots, nil
}

// ClientCertificates returns the certificate to show to receivers, if there is one.
func (s *Settings) ClientCertificates() ([]tls.Certificate, error) {
	if s.ClientCertFile == "" {
		return nil, nil
	}
	chain, err := ReadText(s.ClientCertFile)
	if err != nil {
		return nil, Invalid("CLIENT_CERT_FILE", err)
	}
	key, err := ReadText(s.ClientKeyFile)
	if err != nil {
		return nil, Invalid("CLIENT_KEY_FILE", err)
	}
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	if err != nil {
		return nil, Invalid("CLIENT_CERT_FILE",
			fmt.Errorf("and POSTERN_CLIENT_KEY_FILE are not a certificate and its key in PEM: %w", err))
	}
	return []tls.Certificate{pair}, nil
}
