package server

import (
	"context"
	"errors"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/config/watch"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/proxy"
)

// watchPolicy records the first policy, and keeps the one in force up to date.
func (s *Server) watchPolicy(ctx context.Context) error {
	s.announcePolicy()
	// So that even the first attempt knows of a log that cannot be written.
	if err := s.audit.Flush(); err != nil {
		s.Logger.Error(err.Error())
	}

	s.metrics.WatchPolicy(func() string { return s.pipeline.Policy().Digest() })
	count := s.metrics.PolicyReloads()
	s.metrics.Flag("postern_policy_url_failing", "1 while POSTERN_POLICY_URL cannot be read, and the old policy stays.",
		s.pipeline.PolicyURLFailing)
	s.runUntilClosed(ctx, func(ctx context.Context) {
		s.pipeline.Watch(ctx, s.Reloads, func(reload egress.Reload) {
			switch err := reload.Err; {
			case errors.Is(err, watch.ErrBeingWritten):
				s.Logger.Warn("a changed file is not loaded yet", "cause", err)
			case errors.Is(err, egress.ErrPolicyURL):
				s.Logger.Error("the policy cannot be fetched; the one in force stays", "error", err)
			case reload.OfToken:
				s.announceToken(err)
			case err != nil:
				s.Logger.Error("policy not reloaded; the old one stays", "error", err, "digest",
					s.recordPolicy(audit.PolicyInvalid))
				count(err)
			default:
				s.announcePolicy()
				count(nil)
			}
		})
	})
	return nil
}

func (s *Server) announceToken(err error) {
	if err != nil {
		s.Logger.Error("token not reloaded; the old one stays", "error", err)
	} else {
		s.Logger.Info("token loaded")
	}
}

func (s *Server) announcePolicy() {
	s.Logger.Info("policy loaded", "digest", s.recordPolicy(audit.OK))
	for _, relaxation := range s.pipeline.Rulebook().Relaxations(s.Settings) {
		s.Logger.Warn("policy relaxed: " + relaxation)
	}
	for _, fault := range s.pipeline.MissingCredentials() {
		s.Logger.Warn("fetches are refused until their credential can be read", "cause", fault)
	}
	s.warnOfIdleIdentities()
	s.warnOfLocalCaller()
}

// recordPolicy returns the digest in force.
func (s *Server) recordPolicy(code proxy.Code) string {
	digest := s.pipeline.Policy().Digest()
	s.audit.Write(audit.Record{Time: time.Now().UTC(), Kind: audit.KindPolicy, Code: code, PolicyDigest: digest})
	return digest
}
