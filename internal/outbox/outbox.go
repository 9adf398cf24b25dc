// Package outbox keeps endpoints and events, and retries deliveries.
//
// It has no scheduler. It offers the pipeline the lanes that have due work, and
// the pipeline pulls each delivery shortly before its turn. Its methods return
// a [report.Problem] when the caller is at fault.
package outbox

import (
	"context"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// Pipeline is the one way out.
type Pipeline interface {
	Policy() *policy.Policy
	Check(ctx context.Context, url string, tenant policy.Tenant) proxy.Attempt
	Send(ctx context.Context, request proxy.Request) proxy.Attempt
	Offer(lane proxy.Lane, queue proxy.Queue) bool
}

// Config is what an Outbox works with.
type Config struct {
	Store    *store.Store
	Pipeline Pipeline
	Composer wire.Composer
	Logger   *slog.Logger

	Retention     time.Duration
	EndpointQuota int
	MaxBacklog    int
	// VerifyLimits are shared by verify, test and rotate-secret, and
	// ManageLimits by create, redeliver and recover.
	VerifyLimits, ManageLimits Limits

	// Notify, if set, is told of disabled endpoints and failed deliveries.
	Notify Notifiable
	// Finished is told of each delivery that reaches a final status, and Stalled
	// of each that is put off as unavailable.
	Finished func(store.Status)
	Stalled  func(*proxy.Attempt)
}

// Outbox is safe for concurrent use.
type Outbox struct {
	config         Config
	store          *store.Store
	knownEndpoints *lru.Cache[string, knownEndpoint]

	finder        *finder
	recorder      *recorder
	noticed       signal
	stallWarnings rate.Sometimes

	// life ends when Close is called.
	life    context.Context //nolint:containedctx // It stands for the Outbox's life.
	endLife context.CancelFunc
	workers sync.WaitGroup
}

// Start resumes the work that the store holds.
func Start(config Config) *Outbox {
	o := &Outbox{config: config, store: config.Store, noticed: newSignal()}
	o.knownEndpoints, _ = lru.New[string, knownEndpoint](maxKnownEndpoints) // Fails only for a size below 1.
	o.stallWarnings.Interval = 10 * time.Second
	o.life, o.endLife = context.WithCancel(context.Background())
	o.finder, o.recorder = newFinder(o), newRecorder(o)
	o.workers.Go(o.finder.watchClock)
	o.workers.Go(o.finder.sweepWhenAsked)
	o.workers.Go(o.recorder.run)
	o.workers.Go(o.keepTidy)
	if config.Notify != nil {
		o.workers.Go(o.sendNotices)
	}
	return o
}

// Close stores the results that are in, and stops. Shut the pipeline down
// first, and close the store afterwards.
func (o *Outbox) Close() {
	o.endLife()
	o.workers.Wait()
}

// Stats describes all that waits in the database.
type Stats struct {
	Backlog int
	// OldestDue is how long the most overdue delivery has been due.
	OldestDue time.Duration
}

// Stats reads the present figures.
func (o *Outbox) Stats(ctx context.Context) (stats Stats, err error) {
	err = o.store.Read(ctx, func(r *store.Reader) error {
		stats.Backlog = r.TotalBacklog()
		for _, oldest := range r.DueAfter(store.Due{}, 1) {
			stats.OldestDue = max(0, o.store.Now().Sub(oldest.At))
		}
		return nil
	})
	return stats, err
}

// signal wakes a loop. Any number of raises before it looks count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep waits for a while, or for wake, which may be nil. It reports false once
// the Outbox is closing.
func (o *Outbox) sleep(wait time.Duration, wake signal) bool {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-o.life.Done():
	}
	return o.life.Err() == nil
}

// warn logs a failure of background work, which will be tried again.
func (o *Outbox) warn(doing string, err error) {
	if err != nil && o.life.Err() == nil {
		o.config.Logger.Warn(doing+" failed", "error", err)
	}
}
