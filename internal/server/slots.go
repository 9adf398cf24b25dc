package server

import (
	"context"

	"github.com/postern/postern/internal/telemetry"
)

func (s *Server) watchSlots(ctx context.Context) error {
	s.runUntilClosed(ctx, func(ctx context.Context) { s.slots.Watch(ctx, s.backlog, s.Logger) })
	return nil
}

// backlog is empty without a database, and while that does not answer.
func (s *Server) backlog(ctx context.Context) telemetry.Backlog {
	if s.outbox == nil {
		return telemetry.Backlog{}
	}
	stats, _ := s.outbox.Stats(ctx)
	return telemetry.Backlog{Waiting: stats.Backlog, OldestDue: stats.OldestDue}
}
