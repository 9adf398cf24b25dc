package forward

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/budget"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// Config is what the proxy works with.
type Config struct {
	Guard    auth.Guard
	Intake   *ingress.Intake
	Composer egress.Composer
	Pipeline *egress.Pipeline
	// Headers pass through, in both directions.
	Headers []string

	Fetch, Connect bool
	// MaxTunnels, TunnelIdle and TunnelGrace hold for fetches too.
	MaxTunnels int
	TunnelIdle time.Duration
	// TunnelGrace is how long open tunnels may go on at shutdown.
	TunnelGrace time.Duration

	// Revoked, unless nil, reads the revocations in force, and returns what tells whether they stop a sender.
	Revoked func(context.Context) func(proxy.Sender) bool

	// RecordCall gets each request that failed without an attempt, and
	// RecordTunnel the end of each tunnel.
	RecordCall, RecordTunnel func(audit.Record)
}

// Handler serves the proxy's listener.
type Handler struct {
	Config

	shares  *budget.Budget // of MaxTunnels
	watcher watcher

	// open and tunnels both count the tunnels and fetches under way. None begins once closing is set.
	mu      sync.Mutex
	open    int
	closing bool
	tunnels sync.WaitGroup
	cut     context.Context //nolint:containedctx // It ends when shutdown cuts them off.
	cutAll  context.CancelFunc
}

// New fails only for a header that may not pass through.
func New(config Config) (*Handler, error) {
	headers, err := passable(config.Headers)
	if err != nil {
		return nil, err
	}
	config.Headers = headers
	h := &Handler{Config: config, shares: budget.New(config.MaxTunnels)}
	h.watcher = watcher{config: &h.Config, all: map[*watched]struct{}{}}
	h.cut, h.cutAll = context.WithCancel(context.Background()) //nolint:gosec // CloseTunnels calls it.
	return h, nil
}

// exchange is one request under way.
type exchange struct {
	*Handler
	ingress.Call
	w        http.ResponseWriter
	r        *http.Request
	identity auth.Identity
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Handler: h, w: w, r: r, Call: ingress.BeginCall("proxy", r, h.RecordCall)}
	misdirected := x.inherit()
	right, serve := x.route()
	user, err := x.admit(right)
	err = cmp.Or(err, misdirected)
	if err == nil {
		err = serve(user)
	}
	if err != nil {
		x.refuse(wire.AsProblem(err))
	}
}

// RecordBroken gives a line to a request that could not be read, and so names no host or caller.
func (h *Handler) RecordBroken(from net.Addr, status int) {
	call := ingress.BeginCall("proxy", &http.Request{RemoteAddr: from.String()}, h.RecordCall)
	call.End(0, wire.Invalidf("the request is not valid HTTP, or its header is too large").WithStatus(status))
}

// route returns what serves the request, given the proxy user's name, and the right that it needs.
func (x *exchange) route() (auth.Right, func(user string) error) {
	fetches := x.Fetch || auth.IsCaptured(x.r.Context())
	switch method := x.r.Method; {
	case fetches && isFetch(x.r):
		return auth.Fetch, x.fetch
	case method == http.MethodPost:
		return auth.Send, func(string) error { return x.post() }
	case method == http.MethodConnect && x.wrapsPlainHTTP():
		return auth.Known, func(string) error { return x.unwrap() }
	case method == http.MethodConnect && x.Connect:
		return auth.Tunnel, x.connect
	case method == http.MethodConnect:
		return auth.Known, func(string) error {
			return x.wrongMethod("CONNECT is off, as a tunnel cannot be signed; " +
				"post to http://host/path, which leaves as HTTPS, or set POSTERN_PROXY_CONNECT=true")
		}
	case fetches:
		return auth.Known, func(string) error {
			return x.wrongMethod("only a POST can be signed; " +
				"for a fetch, leave out every Postern- header but Postern-Org and Postern-Account")
		}
	}
	return auth.Known, func(string) error {
		return x.wrongMethod("the forward proxy sends webhooks, and so takes only POST; " +
			"for unsigned requests of any method, set POSTERN_PROXY_FETCH=true")
	}
}

func (x *exchange) wrongMethod(detail string) error {
	x.w.Header().Set("Allow", http.MethodPost)
	if x.Connect {
		x.w.Header().Add("Allow", http.MethodConnect)
	}
	return wire.Invalidf("%s", detail).WithStatus(http.StatusMethodNotAllowed)
}

func (x *exchange) refuse(problem *wire.Problem) {
	given := x.givenURL()
	if x.r.Method == http.MethodConnect {
		given = "https://" + x.r.RequestURI
		// What follows may be bytes that were meant for the tunnel.
		x.w.Header().Set("Connection", "close")
	}
	target, _ := x.Pipeline.Policy().CheckURL(given, policy.Tenant{})
	x.Line.Host = target.Host
	x.End(0, problem)
	x.writeProblem(problem)
	ingress.Drain(x.w, x.r)
}

func (x *exchange) writeProblem(problem *wire.Problem) {
	x.w.Header().Set("Postern-Code", string(problem.Code))
	x.w.Header().Set("Proxy-Status", refusalStatus(problem))
	problem.Write(x.w)
}
