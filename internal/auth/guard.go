// Package auth is the one place that decides who is calling, and what they may do.
package auth

import (
	"crypto/x509"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/postern/postern/internal/config/policyfile"
	"github.com/postern/postern/internal/wire"
)

// Guard finds the caller of each request at one listener.
type Guard struct {
	// Directory returns the callers in force.
	Directory func() *Directory
	// JWTs is nil unless there is an issuer.
	JWTs *JWTs
	// SessionKey signs the console's sessions.
	SessionKey string
	// Unix is set for a Unix socket.
	Unix bool
}

// Identity is what a credential has proved. Who that is depends on the policy in force, so what
// lasts, such as a tunnel, asks [Guard.Caller] again. The zero Identity is nobody's.
type Identity struct {
	token       policyfile.TokenHash
	subject     string
	expires     time.Time
	certificate *x509.Certificate
}

func unauthorized(format string, args ...any) error {
	return wire.Problemf(wire.Unauthorized, format, args...)
}

// Identify reads a request's credentials. token is what it gave as one, which decides unless it
// is empty. No header is believed besides.
func (g Guard) Identify(r *http.Request, token string) (Identity, error) {
	directory := g.Directory()
	if token = strings.TrimSpace(token); token == "" || directory.open {
		if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
			return Identity{certificate: r.TLS.VerifiedChains[0][0]}, nil
		}
		return Identity{}, nil
	}
	hash := HashToken(token)
	switch {
	case directory.byToken[hash] != nil:
	case g.JWTs != nil && strings.Count(token, ".") == 2:
		return g.JWTs.verify(r.Context(), token, hash)
	case directory.HasCallers():
		hash = HashToken(token + "\n") // As echo and most editors give it to sha256sum.
	}
	return Identity{token: hash}, nil
}

// Caller returns who an identity is now.
func (g Guard) Caller(id Identity) (*Caller, error) {
	directory := g.Directory()
	switch {
	case directory.open:
		return unrestricted, nil
	case directory.byToken[id.token] != nil:
		return directory.byToken[id.token], nil
	case !directory.HasCallers():
		return nil, unauthorized("the token is missing or wrong, and must be the value of POSTERN_TOKEN")
	case id.subject != "":
		if found, ok := directory.bySubject.Find(id.subject); ok {
			return found.caller, nil
		}
		return nil, unauthorized("the JWT's subject %.256q is in no caller's jwt_subjects", id.subject)
	case id.certificate != nil:
		if c := directory.ofCertificate(id.certificate); c != nil {
			return c, nil
		}
		return nil, unauthorized("the client certificate's names are in no caller's certificates, " +
			"or equally in those of two")
	}
	return nil, unauthorized("the token is missing, or its hash is in no caller's token_sha256")
}

// IsCredential reports whether a text would identify a caller, and so must go no further.
func (g Guard) IsCredential(r *http.Request, text string) bool {
	id, err := g.Identify(r, text)
	if err != nil || id.certificate != nil || g.Directory().open {
		return false
	}
	_, err = g.Caller(id)
	return err == nil
}

// Bearer returns the token of an Authorization header. A header of another scheme is returned
// whole, so that it is refused and not passed over.
func Bearer(authorization string) string {
	if scheme, token, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	if authorization == "" {
		return ""
	}
	return "not a bearer token: " + authorization
}

// AdmitAPI returns the caller of a call of the API.
func (g Guard) AdmitAPI(r *http.Request) (*Caller, error) {
	if isCrossSite(r) {
		return nil, wire.Problemf(wire.CallerRefused,
			"the request comes from a page of another site; call Postern from the application's server")
	}
	if err := g.CheckHost(r); err != nil {
		return nil, err
	}
	id, err := g.Identify(r, Bearer(r.Header.Get("Authorization")))
	if err != nil {
		return nil, err
	}
	c, err := g.Caller(id)
	if err != nil && id.subject == "" && id.certificate == nil {
		err = unauthorized(`%v; send it as "Authorization: Bearer <token>"`, err)
	}
	return c, err
}

// CheckHost stops a web page that has pointed its own name at loopback. Where callers need a
// credential there is no need: such a page does not have one.
func (g Guard) CheckHost(r *http.Request) error {
	if !g.Directory().open {
		return nil
	}
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	addr, err := netip.ParseAddr(host)
	// Clients of a Unix socket make a name up, such as "unix".
	madeUp := g.Unix && !strings.ContainsAny(host, ".:")
	if host == "localhost" || err == nil && addr.IsLoopback() || madeUp {
		return nil
	}
	return wire.Problemf(wire.CallerRefused,
		"the Host header does not name this machine; call localhost or 127.0.0.1, or set POSTERN_TOKEN")
}

// isCrossSite also covers GET, which http.CrossOriginProtection lets through.
func isCrossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	page, err := url.Parse(origin)
	return err != nil || !strings.EqualFold(page.Host, r.Host)
}
