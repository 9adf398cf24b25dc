package server

import (
	"net/http"

	"github.com/postern/postern/internal/ingress/console"
)

// consoleRoutes puts /ui in front of next.
func (s *Server) consoleRoutes(next http.Handler) http.Handler {

	return console.Mount(console.Config{
		Guard:    s.guardOf(s.Settings.Listen),
		Pipeline: s.pipeline, Outbox: s.outbox, Activity: &s.activity, Record: s.recordCall, Version: s.Version,
	}, next)
}
