// Package auth decides who may talk to Postern.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/postern/postern/internal/wire"
)

// Guard protects one listener.
type Guard struct {
	hasToken  bool
	token     string
	tokenHash [sha256.Size]byte
	unix      bool
}

// NewGuard returns the guard of a listener on network "tcp" or "unix". token
// may be empty only if the listener is local.
func NewGuard(token, network string) Guard {
	return Guard{token: token, hasToken: token != "", tokenHash: sha256.Sum256([]byte(token)), unix: network == "unix"}
}

// HasToken reports whether callers need a token.
func (g Guard) HasToken() bool { return g.hasToken }

// IsToken compares hashes, so that its time tells nothing, not even the length.
func (g Guard) IsToken(given string) bool {
	hash := sha256.Sum256([]byte(strings.TrimSpace(given)))
	return g.hasToken && subtle.ConstantTimeCompare(hash[:], g.tokenHash[:]) == 1
}

// HasBearer reports whether a request bears the token in its Authorization header.
func (g Guard) HasBearer(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && g.IsToken(token)
}

// CheckAPI returns the problem with a call of the API, or nil.
func (g Guard) CheckAPI(r *http.Request) *wire.Problem {
	if isCrossSite(r) {
		return wire.Problemf(wire.CallerRefused, "the request comes from a page of another site; "+
			"call Postern from the application's server")
	}
	if !g.hasToken {
		return g.CheckHost(r)
	}
	if !g.HasBearer(r) {
		return wire.Problemf(wire.Unauthorized, `the token is missing or wrong; `+
			`send the value of POSTERN_TOKEN as "Authorization: Bearer <token>"`)
	}
	return nil
}

// CheckHost stops a web page that has pointed its own name at loopback. With a
// token there is no need: such a page does not have it.
func (g Guard) CheckHost(r *http.Request) *wire.Problem {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	addr, err := netip.ParseAddr(host)
	// Clients of a Unix socket make a name up, such as "unix".
	madeUp := g.unix && !strings.ContainsAny(host, ".:")
	if g.hasToken || host == "localhost" || err == nil && addr.IsLoopback() || madeUp {
		return nil
	}
	return wire.Problemf(wire.CallerRefused, "the Host header does not name this machine; "+
		"call localhost or 127.0.0.1, or set POSTERN_TOKEN")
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
