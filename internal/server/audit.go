package server

import (
	"cmp"
	"context"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/proxy"
)

func (s *Server) openAudit(ctx context.Context) error {
	signingKey, err := audit.ParsePrivateKey(string(s.Settings.AuditSigningKey))
	if err != nil {
		return config.Invalid("AUDIT_SIGNING_KEY", err)
	}
	path, copied := s.Settings.AuditOutput()
	s.audit, err = audit.Open(audit.Config{
		Path: path, AlsoStdout: copied, Stdout: s.Stdout, Logger: s.Logger,
		Key: string(s.Settings.AuditKey), SigningKey: signingKey, Release: cmp.Or(s.Version, "unknown"),
		RotateSize: int64(s.Settings.AuditRotateSize), Retention: s.Settings.AuditKeptFor(),
	})
	if err != nil {
		return config.Invalid("AUDIT_LOG", err)
	}
	s.metrics.WatchAudit(s.audit.Ready)
	s.closers = append(s.closers, func(context.Context) error { return s.audit.Close() })
	s.audit.Start(s.countStart(ctx))
	return nil
}

// countStart returns the database's id and the number of this start, or nothing without a database.
func (s *Server) countStart(ctx context.Context) (database string, number int64) {
	if s.store == nil {
		return "", 0
	}
	history, err := s.store.CountStart(ctx, s.audit.Instance())
	if err != nil { // A full disk must not stop the start.
		s.Logger.Warn("noting the start in the database failed", "error", err)
		return "", 0
	}
	return history.Database, history.Starts
}

// recordStart returns once the attempt's first line is in the log, so that nothing leaves unrecorded.
func (s *Server) recordStart(attempt proxy.Attempt) error {
	return s.audit.WriteAndWait(audit.OfStart(&attempt))
}

// observe gives a finished attempt to the log, the metrics, the console and the tracer.
func (s *Server) observe(ctx context.Context, attempt proxy.Attempt) {
	s.audit.Write(audit.OfAttempt(&attempt))
	if attempt.Kind == "delivery" && attempt.Deferred() && !attempt.Address.IsValid() {
		return // Its line only closes its start. The dispatcher counts what it puts back.
	}
	s.metrics.Attempt(&attempt)
	s.slots.Attempt(&attempt)
	s.activity.Attempt(&attempt)
	if attempt.Code == proxy.Unavailable && ctx.Err() == nil { // A caller that leaves is no outage.
		s.activity.Stalled(&attempt)
	}
	s.tracer.Attempt(&attempt)
}

func (s *Server) recordCall(record audit.Record) {
	record.PolicyDigest = s.pipeline.Policy().Digest()
	s.audit.Write(record)
	if record.Code != audit.OK {
		s.metrics.RefusedCall(record.CallerName, record.Code)
		s.activity.Call(&record)
	}
}

func (s *Server) callLog() ingress.Log {
	return ingress.Log{Write: s.recordCall, Ready: s.audit.Ready, WriteAndWait: func(record audit.Record) error {
		record.PolicyDigest = s.pipeline.Policy().Digest()
		return s.audit.WriteAndWait(record)
	}}
}

func (s *Server) recordDisabling(e *store.Endpoint) {
	s.audit.Write(audit.Record{
		Time: time.Now().UTC(), Kind: audit.KindDisabling, Org: e.Org, Account: e.Account, EndpointID: e.ID,
		Code: proxy.Code(e.DisabledReason),
	})
}
