package server

import (
	"errors"
	"net/http"

	"github.com/postern/postern/internal/wire"
)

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
