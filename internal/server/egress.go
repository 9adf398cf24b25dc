package server

import (
	"context"
	"time"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/egress/authority"
	"github.com/postern/postern/internal/egress/redislimit"
	"github.com/postern/postern/internal/ingress/forward"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
)

func (s *Server) buildPipeline(context.Context) (err error) {
	if s.store != nil {
		s.revocations = s.store.Revocations().Authorize
	}
	s.pipeline, err = egress.New(s.Settings, egress.Hooks{
		Authorize: authority.New(s.revocations, s.authz).Authorize, Limiter: s.shareBuckets,
		Ready: s.audit.Ready, Announce: s.recordStart, Observe: s.observe, Dial: s.Dial, Listeners: s.boundAddrs(),
	})
	if err != nil {
		return err
	}
	s.metrics.WatchProxy(s.pipeline.Stats)
	return s.pipeline.Rulebook().GuardsListeners(s.Settings) // The file may have changed since requireGuards.
}

func (s *Server) shareBuckets(
	local *ratelimit.Limiter, limits func(org, account string) ratelimit.Limits,
) (proxy.Limiter, error) {
	if s.Settings.RedisURL == "" {
		return local, nil
	}
	roots, err := s.Settings.RootCAs()
	if err != nil {
		return nil, err
	}
	shared, err := redislimit.New(string(s.Settings.RedisURL), roots, local, limits, s.Logger)
	if err != nil {
		return nil, config.Invalid("REDIS_URL", err)
	}
	s.onClose(shared.Close)
	s.metrics.Flag("postern_redis_degraded", "1 while Redis does not answer, and this replica uses its own buckets.",
		shared.Degraded)
	return shared, nil
}

func (s *Server) buildForward(context.Context) (err error) {
	var revoked func(context.Context) func(proxy.Sender) bool
	if s.store != nil {
		revoked = s.store.Revocations().Snapshot
	}
	s.forward, err = forward.New(forward.Config{
		Guard:  s.proxyGuard(),
		Intake: s.intake, Composer: s.composer, Pipeline: s.pipeline, Headers: s.Settings.ProxyHeaders,
		Fetch: bool(s.Settings.ProxyFetch), Connect: bool(s.Settings.ProxyConnect), MaxTunnels: s.maxTunnels,
		TunnelIdle: time.Duration(s.Settings.ProxyTunnelIdle), TunnelGrace: time.Duration(s.Settings.Timeout),
		Revoked: revoked, RecordCall: s.recordCall, RecordTunnel: s.audit.Write,
	})
	if err != nil {
		return config.Invalid("PROXY_HEADERS", err)
	}
	s.metrics.WatchTunnels(s.forward.OpenTunnels)
	return nil
}
