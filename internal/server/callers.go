package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/egress/issuer"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/policy"
)

// prepareCallers sets up what callers are known by, besides the policy.
func (s *Server) prepareCallers(ctx context.Context) (err error) {
	// Without a secret that the replicas share, a console's session holds in one process.
	s.sessionKey = cmp.Or(string(s.Settings.MasterKey), rand.Text())
	s.tls, err = auth.NewServerTLS(&s.Settings.Callers)
	if err != nil {
		return err
	}
	if s.tls != nil {
		s.runUntilClosed(ctx, func(ctx context.Context) { s.tls.Watch(ctx, s.announceTLS) })
	}
	if s.Settings.JWTIssuer == "" {
		return nil
	}
	source, isFile, err := issuer.Keys(s.Settings)
	if err != nil {
		return err
	}
	keys := auth.NewIssuerKeys(source, s.Logger)
	// An issuer that is down must not keep callers with other credentials out.
	if isFile {
		if err := keys.Load(ctx); err != nil {
			return config.Invalid("JWT_KEYS", err)
		}
	}
	s.jwts = auth.NewJWTs(s.Settings.Callers, keys)
	s.runUntilClosed(ctx, keys.Watch)
	return nil
}

func (s *Server) announceTLS(err error) {
	if err != nil {
		s.Logger.Error("TLS files not reloaded; the old ones stay", "error", err)
	} else {
		s.Logger.Info("TLS files loaded")
	}
}

func (s *Server) watchCertificates(context.Context) error {
	outbound, err := s.Settings.OutboundCertificates()
	s.metrics.WatchCertificates(func() (inForce []telemetry.Certificate) {
		for _, certificate := range slices.Concat(s.tls.Certificates(), outbound) {
			inForce = append(inForce, telemetry.Certificate(certificate))
		}
		return inForce
	})
	return err
}

// requireGuards comes first, so that a start which must fail has opened and changed nothing.
func (s *Server) requireGuards(context.Context) error {
	hasLocalTraffic := s.Settings.LocalCaller != "" || s.Settings.CaptureListen.On()
	if !hasLocalTraffic && (s.Settings.Token != "" || s.Settings.RequireLocalListeners() == nil) {
		return nil
	}
	rulebook, err := egress.Load(s.Settings)
	if err != nil {
		return err
	}
	return cmp.Or(rulebook.GuardsListeners(s.Settings), rulebook.CheckLocalCaller(s.Settings))
}

func (s *Server) guardOf(listen config.Listen) auth.Guard {
	return auth.Guard{
		Directory:  func() *auth.Directory { return s.pipeline.Rulebook().Callers },
		SessionKey: func() string { return cmp.Or(string(s.pipeline.Rulebook().Token), s.sessionKey) },
		JWTs:       s.jwts, Revoked: s.callerRevoked, Unix: listen.Network == "unix",
	}
}

func (s *Server) proxyGuard() auth.Guard {
	guard := s.guardOf(s.Settings.ProxyListen)
	guard.Proxy = true
	return guard
}

func (s *Server) callerRevoked(ctx context.Context, caller string) bool {
	return s.store != nil && s.store.Revocations().StopsCaller(ctx, caller)
}

// warnOfIdleIdentities tells of identities that no setting lets anyone prove.
func (s *Server) warnOfIdleIdentities() {
	for name, caller := range s.pipeline.Rulebook().Declared {
		if !caller.HasIdentity() && name != s.Settings.InboxCaller && name != s.pipeline.Rulebook().Callers.Local() {
			s.Logger.Warn("a caller has no token_sha256, certificates or jwt_subjects, so it cannot call", "caller", name)
		}
		if len(caller.Certificates) > 0 && s.Settings.TLSClientCAFile == "" {
			s.Logger.Warn("a caller has certificates, which need POSTERN_TLS_CLIENT_CA_FILE", "caller", name)
		}
		if len(caller.JWTSubjects) > 0 && s.jwts == nil {
			s.Logger.Warn("a caller has jwt_subjects, which need POSTERN_JWT_ISSUER", "caller", name)
		}
	}
}

// warnOfLocalCaller says why all captured traffic would be refused, which a TLS or DNS client cannot be told.
func (s *Server) warnOfLocalCaller() {
	rulebook := s.pipeline.Rulebook()
	if err := rulebook.CheckLocalCaller(s.Settings); err != nil {
		s.Logger.Warn("local calls without a credential, and captured traffic, are refused", "cause", err)
		return
	}
	if rulebook.Callers.Local() == auth.OnlyCaller {
		s.Logger.Warn("the policy has no caller for this application, so nothing leaves; " +
			"in a pod, add its service account to a caller's jwt_subjects")
		return
	}
	caller := rulebook.Callers.Named(rulebook.Callers.Local())
	err := cmp.Or(caller.MayLookUp(), caller.MayActFor(policy.Tenant{Org: caller.Name()}))
	if err != nil && s.Settings.CaptureListen.On() {
		s.Logger.Warn("captured traffic is refused", "cause", err)
	}
}
