// Package forward is the forward proxy: a plain POST leaves as signed HTTPS and,
// where the operator allows it, CONNECT opens a checked tunnel.
package forward

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/wire"
)

// Config is what the proxy works with.
type Config struct {
	Guard    auth.Guard
	Intake   *ingress.Intake
	Composer egress.Composer
	Pipeline *egress.Pipeline
	// Headers pass through, in both directions.
	Headers []string

	Connect    bool
	MaxTunnels int
	TunnelIdle time.Duration
	// TunnelGrace is how long open tunnels may go on at shutdown.
	TunnelGrace time.Duration

	// RecordCall gets each request that failed without an attempt, and
	// RecordTunnel the end of each tunnel.
	RecordCall, RecordTunnel func(audit.Record)
}

// Handler serves the proxy's listener.
type Handler struct {
	Config

	mu      sync.Mutex
	open    int
	closing bool
	tunnels sync.WaitGroup
	cut     context.Context //nolint:containedctx // It stands for the life of the tunnels.
	cutAll  context.CancelFunc
}

// New fails only for a header that may not pass through.
func New(config Config) (*Handler, error) {
	var err error
	if config.Headers, err = passable(config.Headers); err != nil {
		return nil, err
	}
	h := &Handler{Config: config}
	h.cut, h.cutAll = context.WithCancel(context.Background()) //nolint:gosec // CloseTunnels calls it.
	return h, nil
}

// exchange is one request under way.
type exchange struct {
	*Handler
	ingress.Call
	w http.ResponseWriter
	r *http.Request
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Handler: h, w: w, r: r, Call: ingress.BeginCall("proxy", r, h.RecordCall)}
	misdirected := x.inherit()
	user, err := x.admit()
	switch err = cmp.Or(err, misdirected); {
	case err != nil:
	case r.Method == http.MethodPost:
		err = x.post()
	case r.Method == http.MethodConnect && x.wrapsPlainHTTP():
		err = x.unwrap()
	case r.Method == http.MethodConnect && h.Connect:
		err = x.connect(user)
	case r.Method == http.MethodConnect:
		err = x.wrongMethod("CONNECT is off, as a tunnel cannot be signed; " +
			"post to http://host/path, which leaves as HTTPS, or set POSTERN_PROXY_CONNECT=true")
	default:
		err = x.wrongMethod("the forward proxy sends webhooks, and so takes only POST")
	}
	if err != nil {
		x.refuse(wire.AsProblem(err))
	}
}

// admit returns the proxy user's name. Here Host names the receiver, so a page
// that has pointed its own name at loopback is known only by what browsers add
// to every POST.
func (x *exchange) admit() (user string, err error) {
	user, password := credentials(x.r.Header.Get("Proxy-Authorization"))
	switch {
	case x.Guard.HasToken() && !x.Guard.IsToken(password):
		return "", x.challenge("the token is missing or wrong; give the value of POSTERN_TOKEN as the proxy's password")
	case !x.Guard.HasToken() && len(x.r.Header["Origin"])+len(x.r.Header["Sec-Fetch-Site"]) > 0:
		return "", wire.Problemf(wire.CallerRefused, "the request has Origin or Sec-Fetch-Site, "+
			"as one from a browser does; leave them out, or set POSTERN_TOKEN")
	}
	return strings.TrimSpace(user), nil
}

func credentials(authorization string) (user, password string) {
	scheme, encoded, _ := strings.Cut(authorization, " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if !strings.EqualFold(scheme, "Basic") || err != nil {
		return "", ""
	}
	user, password, _ = strings.Cut(string(decoded), ":")
	return user, password
}

// challenge answers 407, which some clients wait for before they name themselves.
func (x *exchange) challenge(detail string) error {
	x.w.Header().Set("Proxy-Authenticate", `Basic realm="postern", charset="UTF-8"`)
	return withStatus(wire.Problemf(wire.Unauthorized, "%s", detail), http.StatusProxyAuthRequired)
}

func (x *exchange) wrongMethod(detail string) error {
	x.w.Header().Set("Allow", http.MethodPost)
	if x.Connect {
		x.w.Header().Add("Allow", http.MethodConnect)
	}
	return withStatus(wire.Invalidf("%s", detail), http.StatusMethodNotAllowed)
}

func withStatus(problem *wire.Problem, status int) *wire.Problem {
	problem.Status, problem.Title = status, http.StatusText(status)
	return problem
}

func (x *exchange) refuse(problem *wire.Problem) {
	x.End(0, problem)
	if x.r.Method == http.MethodConnect {
		// What follows may be bytes that were meant for the tunnel.
		x.w.Header().Set("Connection", "close")
	}
	x.w.Header().Set("Postern-Code", string(problem.Code))
	x.w.Header().Set("Proxy-Status", refusalStatus(problem))
	problem.Write(x.w)
	ingress.Drain(x.w, x.r)
}
