package server

import (
	"net/http"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/ingress/console"
)

// consoleRoutes puts /ui in front of next.
func (s *Server) consoleRoutes(next http.Handler) http.Handler {

	return console.Mount(console.Config{
		Guard:    auth.NewGuard(string(s.Settings.Token), s.Settings.Listen.Network),
		Pipeline: s.pipeline, Outbox: s.outbox, Activity: &s.activity, Record: s.recordCall, Version: s.Version,
	}, next)
}
