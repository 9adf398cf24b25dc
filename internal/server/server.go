// Package server puts Postern's parts together and runs them.
package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/egress/authority"
	"github.com/postern/postern/internal/egress/operator"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/ingress/console"
	"github.com/postern/postern/internal/ingress/forward"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/telemetry"
)

// Options are all that a Server takes from outside.
type Options struct {
	Settings *config.Settings
	Version  string
	// Stdout gets the audit log, unless that is a file.
	Stdout io.Writer
	Logger *slog.Logger
	// Reloads, if set, asks for the policy to be loaded again.
	Reloads <-chan os.Signal
	// Dial stands in for the network in the demo and in tests.
	Dial func(context.Context, netip.AddrPort) (net.Conn, error)
}

// Server is a running Postern.
type Server struct {
	Options

	// ballast is never touched, and so takes no memory. With so small a heap the
	// collector would run twenty times a second; GOGC would also swell a large one.
	ballast []byte

	intake   *ingress.Intake
	composer egress.Composer
	metrics  *telemetry.Metrics
	slots    *telemetry.SlotMonitor
	audit    *audit.Log
	pipeline *egress.Pipeline
	forward  *forward.Handler
	activity console.Activity
	// maxTunnels is 0 where there can be neither tunnels nor fetches.
	maxTunnels int
	// sessionKey signs the console's sessions, unless there is a token to do so.
	sessionKey string
	// These are nil where a setting turns them off.
	store         *store.Store
	outbox        *outbox.Outbox
	portal        http.Handler
	tracer        *telemetry.Tracer
	authz, notify *operator.Service
	tls           *auth.ServerTLS
	jwts          *auth.JWTs
	revocations   authority.Revocations

	// A listener that is off is nil. listeners has those that are on.
	apiListener, metricsListener, proxyListener, portalListener, captureListener *listener

	listeners      []*listener
	captureSockets captureSockets
	// closers run last to first, after the listeners have closed.
	closers  []func(context.Context) error
	stopping atomic.Bool
	failed   chan error
}

// Start returns once the server is listening.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{
		Options: options, intake: ingress.NewIntake(), metrics: telemetry.NewMetrics(options.Version),
		failed:   make(chan error, 1),
		slots:    telemetry.NewSlotMonitor(int(options.Settings.Concurrency), config.MaxConcurrency),
		composer: egress.Composer{Keys: egress.Keys(options.Settings.KeysDir), MaxBody: int(options.Settings.MaxBody)},
	}
	if s.Settings.LocalCaller == auth.OnlyCaller {
		s.metrics.OmitCallers() // Other namespaces' pods may reach an injected sidecar's metrics.
	}
	s.ballast = make([]byte, 6<<20) // First, as memory that has been used would be cleared, and so touched.
	for _, step := range []func(context.Context) error{
		s.requireGuards, s.prepareCallers, s.boundTunnels, s.openListeners, s.startTracing, s.reachApplication, s.openStore,
		s.openAudit, s.buildPipeline, s.buildForward, s.watchPolicy, s.startOutbox, s.buildPortal, s.startInbox,
		s.watchSlots, s.watchCertificates,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.Shutdown(ctx))
		}
	}
	for _, name := range s.Settings.Ignored {
		s.Logger.Warn("not a setting; ignored", "variable", name)
	}
	// A migration leaves megabytes in a pool, which would double the heap that the
	// first traffic may grow to. A pool is emptied by the second collection.
	runtime.GC()
	debug.FreeOSMemory()
	s.serve(s.proxyListener, s.forward)
	s.serveCapture(ctx)
	s.serve(s.portalListener, s.portal)
	s.serve(s.metricsListener, s.healthRoutes(s.metricsRoute()))
	s.serve(s.apiListener, s.healthRoutes(s.consoleRoutes(s.svixRoutes(s.apiRoutes()))))
	return s, nil
}

func (s *Server) startTracing(ctx context.Context) (err error) {
	s.tracer, err = telemetry.StartTracer(ctx, s.Version, s.Logger)
	s.onClose(s.tracer.Close)
	return err
}

func (s *Server) onClose(closer func()) {
	s.closers = append(s.closers, func(context.Context) error {
		closer()
		return nil
	})
}

// runUntilClosed runs a loop in the background, and ends it at shutdown.
func (s *Server) runUntilClosed(ctx context.Context, loop func(context.Context)) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	s.onClose(func() {
		stop()
		running.Wait()
	})
}

// Addr returns the address of the API.
func (s *Server) Addr() net.Addr { return s.apiListener.socket.Addr() }

// ProxyAddr returns the address of the forward proxy, which must be on.
func (s *Server) ProxyAddr() net.Addr { return s.proxyListener.socket.Addr() }

// Failed yields the error of a listener that has stopped by itself.
func (s *Server) Failed() <-chan error { return s.failed }

// DrainTime is long enough for Shutdown to let every attempt on the wire finish.
func (s *Server) DrainTime() time.Duration { return longestAttempt + 5*time.Second }

// Shutdown refuses new work, lets attempts on the wire finish while ctx lasts,
// gives their callers the answers, and closes everything.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stopping.Store(true)
	var errs []error
	if s.pipeline != nil {
		errs = append(errs, s.pipeline.Shutdown(ctx))
	}
	if s.forward != nil {
		s.forward.CloseTunnels(ctx)
	}
	// What is left takes no time unless something is stuck, so it has a limit of its own.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	for _, l := range s.listeners {
		l.close(ctx)
	}
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer(ctx))
	}
	return errors.Join(errs...)
}
