package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/config/watch"
)

// ServerTLS is the listeners' certificate and the roots of callers' certificates, as their files now have them.
type ServerTLS struct {
	files        *watch.Files[config.TLSFiles]
	current      atomic.Pointer[tls.Config]
	certificates atomic.Pointer[[]config.Certificate]
}

// NewServerTLS returns nil if the settings ask for no TLS.
func NewServerTLS(settings *config.Callers) (*ServerTLS, error) {
	if settings.TLSCertFile == "" {
		return nil, nil
	}
	files, first, err := watch.Open(settings.ReadTLS, settings.TLSCertFile, settings.TLSKeyFile, settings.TLSClientCAFile)
	if err != nil {
		return nil, err
	}
	s := &ServerTLS{files: files}
	return s, s.load(first)
}

func (s *ServerTLS) load(files config.TLSFiles) error {
	pair, roots, err := files.Parse()
	if err != nil {
		return err
	}
	next := &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, ClientCAs: roots,
		// CONNECT takes over the connection, and a resumed session would skip the certificates.
		NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
	}
	if roots != nil {
		next.ClientAuth = tls.VerifyClientCertIfGiven
	}
	s.current.Store(next)
	s.certificates.Store(new(files.Certificates()))
	return nil
}

// Certificates lists those in force. A nil ServerTLS has none.
func (s *ServerTLS) Certificates() []config.Certificate {
	if s == nil {
		return nil
	}
	return *s.certificates.Load()
}

// Watch loads the files when they change, until ctx ends. After an error the old ones stay.
func (s *ServerTLS) Watch(ctx context.Context, tell func(error)) {
	defer s.files.Close()
	s.files.Follow(ctx, nil, s.load, tell)
}

// Listener adds TLS to a socket.
func (s *ServerTLS) Listener(socket net.Listener) net.Listener {
	return tls.NewListener(socket, &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.current.Load(), nil },
	})
}

// BrowsersListener is Listener without the request for a client certificate, which a browser would put to its user.
func (s *ServerTLS) BrowsersListener(socket net.Listener) net.Listener {
	return tls.NewListener(socket, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &s.current.Load().Certificates[0], nil
		},
	})
}

type trustKey struct{}

// ConnContext is for [http.Server], and notes the roots under which a connection begins.
func (s *ServerTLS) ConnContext(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, trustKey{}, s.current.Load().ClientCAs)
}

// Handler ends a connection after one more call once its client certificate has expired, or the
// roots have changed. The caller then shakes hands again, and no call fails over a renewal.
func (s *ServerTLS) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
			roots, _ := r.Context().Value(trustKey{}).(*x509.CertPool)
			if roots != s.current.Load().ClientCAs || time.Now().After(r.TLS.VerifiedChains[0][0].NotAfter) {
				w.Header().Set("Connection", "close")
			}
		}
		next.ServeHTTP(w, r)
	})
}
