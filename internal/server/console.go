package server

import (
	"net/http"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/ingress/console"
)

// consoleRoutes puts /ui in front of next.
func (s *Server) consoleRoutes(next http.Handler) http.Handler {
	token := string(s.Settings.Token)
	return console.Mount(console.Config{
		Guard: auth.NewGuard(token, s.Settings.Listen.Network), Token: token,
		Pipeline: s.pipeline, Outbox: s.outbox, Activity: &s.activity, Record: s.recordCall, Version: s.Version,
	}, next)
}
