// Package proxy makes one guarded attempt to deliver a webhook:
//
//	URL policy > authority > DNS > address policy > buckets > slot > sign > send
//
// Every way out of a [Proxy] goes through these steps and through one dialer,
// which is only ever given an address that the policy has just allowed.
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/budget"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy/internal/pool"
	"github.com/postern/postern/proxy/internal/slots"
	"github.com/postern/postern/ratelimit"
	"github.com/postern/postern/resolver"
)

// Errors that the functions of a [Config] may wrap.
var (
	// ErrRevoked ends an attempt as [Revoked].
	ErrRevoked = errors.New("revoked")
	// ErrForbidden ends an attempt as [policy.Forbidden].
	ErrForbidden = errors.New("forbidden")
	// ErrUnavailable, from Dial, marks a fault on this side, such as an
	// upstream proxy that is down. The attempt ends as [Unavailable].
	ErrUnavailable = errors.New("unavailable")
)

// Resolver is what a Proxy needs of a [resolver.Resolver].
type Resolver interface {
	Resolve(ctx context.Context, host string) (resolver.Answer, error)
}

// Limiter is what a Proxy needs of a [ratelimit.Limiter].
type Limiter interface {
	Take(ctx context.Context, org, account string) ratelimit.Decision
	Refund(ctx context.Context, org, account string)
}

// Confirm takes a last look for a cancellation while the slot is held, so it
// must be quick. After a slow Announce it is asked again.
// An error other than [ErrRevoked] and [ErrForbidden] means "not now".
type Confirm func(ctx context.Context) error

// Config holds what varies. Policy, Resolver and Limiter are required. The text
// of an error from any of its functions reaches logs and callers.
type Config struct {
	// Policy returns the policy in force. It is asked again before signing.
	Policy   func() *policy.Policy
	Resolver Resolver
	Limiter  Limiter

	// Authorize is asked before DNS whether the sender may send. An error other than
	// [ErrRevoked] and [ErrForbidden] means "not now". The Confirm may be nil.
	Authorize func(ctx context.Context, sender Sender) (Confirm, error)
	// Ready makes attempts [Unavailable] while it returns an error.
	Ready func() error
	// Announce is told of an attempt before its first byte may leave, and must
	// bound its own wait. An error makes the attempt [Unavailable].
	// Either way Observe is then told of the outcome, under the same [Attempt.ID].
	Announce func(attempt Attempt) error
	// Observe is told of each attempt and refusal before its caller is.
	Observe func(ctx context.Context, attempt Attempt)
	// Secret returns the secret that the key of a route's credential names. It is asked for each fetch.
	Secret func(key string) (string, error)

	// Dial connects to a checked address. The default is plain TCP.
	Dial func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
	// ClientCertificates are shown to receivers that ask for one, but never by a fetch.
	ClientCertificates []tls.Certificate

	// Timeout covers an attempt from dial to last byte. The default is 8 s.
	Timeout time.Duration
	// Concurrency is the most attempts on the wire. The default is 3. The
	// Proxy keeps 32 idle connections for each, and at least 128.
	Concurrency int
	// SlotWait is the longest wait for a slot. The default is 10 s.
	SlotWait time.Duration
}

// Proxy is safe for concurrent use.
type Proxy struct {
	config Config
	slots  *slots.Scheduler
	pool   *pool.Pool
	// fetches have connections of their own, which never stand for the sender of webhooks or push its warm ones out.
	fetches *pool.Pool

	sentBodies, backgroundBodies bodyBudget
	queries                      *budget.Budget
	// waitingSends counts the attempts that wait for a slot while their callers wait for them.
	waitingSends atomic.Int64

	// closing ends every wait, and aborting what is on the wire.
	closing, aborting context.Context //nolint:containedctx // They stand for the Proxy's life.
	beginClosing      context.CancelFunc
	abort             context.CancelFunc
	admitting         sync.RWMutex
	running           sync.WaitGroup
}

// New returns a Proxy. Call [Proxy.Shutdown] to close its connections.
func New(config Config) (*Proxy, error) {
	if config.Policy == nil || config.Resolver == nil || config.Limiter == nil {
		return nil, errors.New("proxy: Policy, Resolver and Limiter are required")
	}
	if config.Timeout < 0 || config.Concurrency < 0 || config.SlotWait < 0 {
		return nil, errors.New("proxy: Timeout, Concurrency and SlotWait must not be negative")
	}
	config.Timeout = cmp.Or(config.Timeout, 8*time.Second)
	config.Concurrency = cmp.Or(config.Concurrency, 3)
	config.SlotWait = cmp.Or(config.SlotWait, 10*time.Second)
	if config.Dial == nil {
		config.Dial = dialTCP
	}

	maxIdle := max(128, 32*config.Concurrency)
	p := &Proxy{
		config: config,
		slots:  slots.New(config.Concurrency, config.Timeout),
		pool: pool.New(config.Dial, &tls.Config{
			MinVersion:         tls.VersionTLS12,
			RootCAs:            config.RootCAs,
			Certificates:       config.ClientCertificates,
			ClientSessionCache: tls.NewLRUClientSessionCache(maxIdle),
		}, maxIdle),
		fetches: pool.New(config.Dial, &tls.Config{
			MinVersion: tls.VersionTLS12, RootCAs: config.RootCAs, ClientSessionCache: tls.NewLRUClientSessionCache(maxIdle),
		}, maxIdle),
		sentBodies:       bodyBudget{budget.New(sentBytes), sentOverhead},
		backgroundBodies: bodyBudget{budget.New(backgroundBytes), backgroundOverhead},
		queries:          budget.New(maxQueries),
	}
	p.closing, p.beginClosing = context.WithCancel(context.Background())
	p.aborting, p.abort = context.WithCancel(context.Background()) //nolint:gosec // Shutdown calls it.
	return p, nil
}

func dialTCP(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "tcp", addr.String())
}

// Shutdown refuses new attempts, ends those that are waiting as [Unavailable],
// and lets those on the wire finish. If ctx ends first, they are cut off as
// Unavailable too, and its error is returned.
func (p *Proxy) Shutdown(ctx context.Context) error {
	p.admitting.Lock()
	p.beginClosing()
	p.admitting.Unlock()

	inTime := context.AfterFunc(ctx, p.abort)
	p.slots.Close()
	p.running.Wait()
	p.pool.Close()
	p.fetches.Close()
	if !inTime() {
		return ctx.Err()
	}
	return nil
}

// admit counts one more attempt for Shutdown to wait for, unless it has begun.
func (p *Proxy) admit() bool {
	p.admitting.RLock()
	defer p.admitting.RUnlock()
	if p.closing.Err() != nil {
		return false
	}
	p.running.Add(1)
	return true
}
