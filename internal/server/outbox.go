package server

import (
	"context"
	"math"
	"time"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/egress/authority"
	"github.com/postern/postern/internal/egress/operator"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/server/storage"
	"github.com/postern/postern/proxy"
)

// reachApplication comes before the store, so that a bad URL creates no database.
func (s *Server) reachApplication(context.Context) (err error) {
	s.authz, err = s.service("AUTHZ_URL", s.Settings.AuthzURL, authority.AskTimeout)
	if err == nil {
		s.notify, err = s.service("NOTIFY_URL", s.Settings.NotifyURL, dispatch.NotifyTimeout)
	}
	return err
}

// service returns nil for a setting that is not set.
func (s *Server) service(setting string, url config.Secret, timeout time.Duration) (*operator.Service, error) {
	if url == "" {
		return nil, nil
	}
	roots, err := s.Settings.RootCAs()
	if err != nil {
		return nil, err
	}
	service, err := operator.New(string(url), roots, timeout)
	if err != nil {
		return nil, config.Invalid(setting, err)
	}
	s.onClose(service.Close)
	return service, nil
}

func (s *Server) openStore(ctx context.Context) (err error) {
	s.store, err = storage.Open(ctx, &s.Settings.Outbox)
	if s.store == nil {
		return err
	}
	s.closers = append(s.closers, func(context.Context) error { return s.store.Close() })
	s.store.ReportTo(s.Logger)
	if err := storage.CheckForServing(ctx, s.store, &s.Settings.Outbox, s.Logger); err != nil {
		return err
	}
	if maxAge := time.Duration(s.Settings.RevocationsMaxAge); maxAge > 0 {
		s.onClose(s.store.Revocations().OutlastOutages(maxAge))
	}
	// A full disk must not stop the start. Without the note, a rekey refuses to begin.
	if err := s.store.Serve(ctx); err != nil {
		s.Logger.Warn("noting the master key failed", "error", err)
	}
	return nil
}

func (s *Server) startOutbox(context.Context) error {
	if s.store == nil {
		return nil
	}
	settings := s.Settings
	background := dispatch.Config{
		Store: s.store, Pipeline: s.pipeline, Keys: s.composer.Keys,
		StillPermits: s.pipeline.StillPermits, Logger: s.Logger,
		Retention: time.Duration(settings.Retention), MaxBody: s.composer.MaxBody,
		Slots: int(settings.Concurrency), Rate: settings.DispatchRate,
		Finished: s.metrics.FinishedDeliveries(), Disabled: s.recordDisabling,
		Stalled: func(attempt *proxy.Attempt) {
			s.metrics.CountDeferred(attempt)
			s.activity.Stalled(attempt)
		},
	}
	if s.notify != nil {
		background.Notify = s.notify
		background.NoticeSigner, _ = settings.NoticeSigner() // The settings have been checked.
	}
	dispatcher := dispatch.Start(background)
	s.onClose(dispatcher.Close)
	s.outbox = outbox.New(outbox.Config{
		Store: s.store, Dispatcher: dispatcher, Pipeline: s.pipeline, Composer: s.composer, Logger: s.Logger,
		Stopping:      s.stopping.Load,
		HasCaller:     func(name string) bool { return s.pipeline.Rulebook().Callers.Has(name) },
		EndpointQuota: int(settings.EndpointQuota), MaxBacklog: int(settings.MaxBacklog),
		MaxUsage:     store.Usage{All: int64(settings.MaxStored), Unmatched: int64(settings.MaxUnmatched)},
		VerifyLimits: outbox.Limits{Account: settings.VerifyAccountRate, Org: settings.VerifyOrgRate},
		ManageLimits: outbox.Limits{Account: settings.ManageAccountRate, Org: settings.ManageOrgRate},
	})

	s.metrics.Flag("postern_store_failing", "1 while the latest commit has failed.", s.store.Failing)
	s.metrics.Counter("postern_unreadable_rows_total", "Stored rows that were found not to open.",
		s.store.UnreadableRows)
	s.outboxGauge("postern_backlog", "Deliveries that wait, in the whole database.", func(stats outbox.Stats) float64 {
		return float64(stats.Backlog)
	})
	s.outboxGauge("postern_oldest_due_seconds",
		"How long the most overdue delivery has been due.", func(stats outbox.Stats) float64 {
			return stats.OldestDue.Seconds()
		})
	return nil
}

// outboxGauge reads NaN while the database does not answer, and holds no scrape up.
func (s *Server) outboxGauge(name, help string, pick func(outbox.Stats) float64) {
	s.metrics.Gauge(name, help, func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		stats, err := s.outbox.Stats(ctx)
		if err != nil {
			return math.NaN()
		}
		return pick(stats)
	})
}
