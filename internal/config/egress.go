package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Switch is on or off.
type Switch bool

// UnmarshalText reads "true" or "false", and their usual synonyms.
func (s *Switch) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "true", "yes", "on", "1":
		*s = true
	case "false", "no", "off", "0":
		*s = false
	default:
		return fmt.Errorf("%q is neither true nor false", text)
	}
	return nil
}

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
