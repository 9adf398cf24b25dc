package server

import (
	"errors"
	"net/http"
	"time"

	"github.com/postern/postern/internal/ingress/api"
	"github.com/postern/postern/internal/ingress/console"
	"github.com/postern/postern/internal/ingress/svix"
	"github.com/postern/postern/internal/wire"
)

func (s *Server) apiRoutes() http.Handler {
	return api.New(api.Config{
		Guard:  s.guardOf(s.Settings.Listen),
		Intake: s.intake, Composer: s.composer, Pipeline: s.pipeline, Outbox: s.outbox,
		Metrics: s.metrics.Handler(), Log: s.callLog(), Version: s.Version, PortalLinkPrefix: s.portalLinkPrefix(),
	})
}

// svixRoutes puts /api/v1 in front of next.
func (s *Server) svixRoutes(next http.Handler) http.Handler {
	return svix.Mount(svix.Config{
		Guard: s.guardOf(s.Settings.Listen), Intake: s.intake, Outbox: s.outbox, Log: s.callLog(),
		MaxBody: s.composer.MaxBody, Retention: time.Duration(s.Settings.Retention), PortalLinkPrefix: s.portalLinkPrefix(),
	}, next)
}

// consoleRoutes puts /ui in front of next.
func (s *Server) consoleRoutes(next http.Handler) http.Handler {
	return console.Mount(console.Config{
		Guard:    s.guardOf(s.Settings.Listen),
		Pipeline: s.pipeline, Outbox: s.outbox, Activity: &s.activity, Slots: s.slots,
		Log: s.callLog(), Version: s.Version,
	}, next)
}

// healthRoutes puts the two probes, which need no token, in front of next.
//
// Readiness leaves out DNS, the database and Redis: a sidecar that is not ready
// takes its whole pod out of service.
func (s *Server) healthRoutes(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isProbe := r.URL.Path == "/healthz" || r.URL.Path == "/readyz"
		switch {
		case !isProbe || r.Method != http.MethodGet && r.Method != http.MethodHead:
			next.ServeHTTP(w, r)
		case r.URL.Path == "/readyz" && s.stopping.Load():
			wire.AsProblem(errors.New("the server is shutting down")).Write(w)
		default:
			wire.WriteJSON(w, http.StatusOK, wire.Health{Status: "ok"})
		}
	})
}

func (s *Server) metricsRoute() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.metrics.Handler())
	return mux
}
