// Package dispatch delivers in the background what the outbox has stored.
//
// The deliveries of one endpoint form a [store.Queue]. Each commit tells the dispatcher which queues have
// become due, and the clock tells it of retries (finder.go). Such a queue gets a worker (workers.go). The
// worker waits until its queue may go, claims deliveries (worker.go), and takes each of them through the
// proxy to its record (deliver.go). The proxy knows nothing of all this: it sees attempts that ask for a slot.
//
// What cannot go now waits in one of three places. A delivery's own wait is its due time in the database, and
// an endpoint's is its pace (pace.go). Any wider wait, as for an empty bucket, is a pause (pauses.go). Between a
// 429 and the commit that makes it part of the pace, the endpoint's worker stops by itself.
package dispatch

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/egress/oauth"
	"github.com/postern/postern/internal/outbox/profile/expression"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/recent"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
	"github.com/postern/postern/signer"
)

// Pipeline is what a Dispatcher needs of the one way out.
type Pipeline interface {
	Reserve(ctx context.Context, caller string, lane proxy.Lane, most int) ([]*proxy.Reservation, error)
	Begin(request proxy.Request) *proxy.Outgoing
	oauth.Pipeline
	Policy() *policy.Policy

	IsQuick(lane proxy.Lane) bool
	RestoreQuickLanes(lanes []proxy.LaneDigest) <-chan struct{}
	QuickLaneChanges() map[proxy.LaneDigest]bool
}

// Config is what a Dispatcher works with.
type Config struct {
	Store     *store.Store
	Pipeline  Pipeline
	Keys      egress.Keys
	Logger    *slog.Logger
	Retention time.Duration
	// Slots is how many the pipeline has.
	Slots int
	// Rate, unless zero or off, is the most deliveries that start in any one of its periods.
	Rate ratelimit.Rate
	// MaxBody bounds what a transform gives.
	MaxBody int
	// StillPermits asks whether a caller may now act for a tenant, and sign with a key.
	StillPermits func(caller string, tenant policy.Tenant, key string) error
	// Notify, if set, gets the notices. NoticeSigner, if set, signs them.
	Notify       Notifiable
	NoticeSigner *signer.Signer
	// Finished is told of each delivery that reaches a final status, and Stalled of each that finds
	// something on this side unavailable. Neither may write to the store.
	Finished func(wire.Status)
	Stalled  func(*proxy.Attempt)
	// Disabled, if set, is told of each endpoint that its failures have disabled, after the commit.
	Disabled func(*store.Endpoint)
}

// Dispatcher is safe for concurrent use.
type Dispatcher struct {
	// Expressions runs every filter and transform of the process, so that all share its bounds.
	Expressions expression.Runner

	config       Config
	store        *store.Store
	tokens       *oauth.Tokens
	finder       finder
	workers      workers
	pauses       recent.Cache[store.Queue, pause]
	dispatchRate slidingWindow
	// unrecorded counts the results that wait to be stored.
	unrecorded atomic.Int32

	noticed, bulkChanged, uncompacted signal
	stallWarnings                     rate.Sometimes

	// life ends when Close is called.
	life    context.Context //nolint:containedctx // It stands for the Dispatcher's life.
	endLife context.CancelFunc
	running sync.WaitGroup
}

// Idle returns a Dispatcher that changes deliveries when it is asked to, and never sends one.
func Idle(s *store.Store, logger *slog.Logger) *Dispatcher {
	return newDispatcher(Config{Store: s, Logger: logger})
}

func newDispatcher(config Config) *Dispatcher {
	dp := &Dispatcher{
		config: config, store: config.Store, tokens: oauth.New(config.Pipeline),
		finder: finder{
			wake:       newSignal(),
			quickSweep: sweep{resumeAt: recent.New[string, store.Queue](maxResumes)},
			slowSweep:  sweep{resumeAt: recent.New[string, store.Queue](maxResumes)},
		},
		workers: workers{byQueue: map[store.Queue]*worker{}, counts: map[pool]int{}},
		pauses:  recent.New[store.Queue, pause](maxPauses), dispatchRate: slidingWindow{rate: config.Rate},
		noticed: newSignal(), bulkChanged: newSignal(), uncompacted: newSignal(),
		stallWarnings: rate.Sometimes{Interval: 10 * time.Second},
	}
	dp.life, dp.endLife = context.WithCancel(context.Background())
	return dp
}

// Start resumes the work that the store holds.
func Start(config Config) *Dispatcher {
	dp := newDispatcher(config)
	quickLanesChanged := dp.restoreQuickLanes()
	dp.store.Watch(dp.hear)
	dp.running.Go(dp.keepFinding)
	dp.running.Go(dp.keepChanging)
	dp.running.Go(dp.keepTidy)
	dp.running.Go(func() { dp.keepQuickLanes(quickLanesChanged) })
	if config.Notify != nil {
		dp.running.Go(dp.sendNotices)
	}
	return dp
}

// Close stores the results that are in, and stops. Shut the pipeline down first, and close the store afterwards.
func (dp *Dispatcher) Close() {
	dp.workers.mu.Lock() // So that no worker starts while the others are waited for.
	dp.endLife()
	dp.workers.mu.Unlock()
	dp.running.Wait()
}

// Err is not nil once Close has been called, so that a long job can end early.
func (dp *Dispatcher) Err() error { return dp.life.Err() }

// signal wakes a loop. Any number of raises before it looks count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

const forever = time.Duration(math.MaxInt64)

// sleep waits for a while, or for wake, which may be nil. It reports false once the Dispatcher is closing.
func (dp *Dispatcher) sleep(wait time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-dp.life.Done():
	}
	return dp.life.Err() == nil
}

// warn logs a failure of background work, which will be tried again.
func (dp *Dispatcher) warn(doing string, err error) {
	if err != nil && dp.life.Err() == nil {
		dp.config.Logger.Warn(doing+" failed", "error", err)
	}
}
