package redislimit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/postern/postern/ratelimit"
)

//go:embed spend.lua
var spendSource string

var spendScript = redis.NewScript(spendSource)

// The client would log each failed dial, past the server's logger.
func init() { logging.Disable() }

// errURL does not wrap the parser's error, which quotes the URL.
var errURL = errors.New("must be redis://[user:password@]host[:port][/database], the same with rediss:// for TLS, " +
	"or unix:///path; percent-encode any of / ? # % in the password")

var errTimeout = errors.New("has a timeout that is not a duration from 1ms to 1m, as in ?timeout=500ms")

const (
	maxConnections = 32
	// defaultPatience is the longest that a send waits for Redis. Only those under
	// way when an outage begins wait that long.
	defaultPatience = 250 * time.Millisecond
)

// newClient also returns how long to wait for an answer.
func newClient(rawURL string, roots *x509.CertPool) (*redis.Client, time.Duration, error) {
	at, err := url.Parse(rawURL)
	// After a # in the password, the parser takes its start for the address.
	if err != nil || strings.Contains(rawURL, "#") || !strings.Contains(rawURL, "://") {
		return nil, 0, errURL
	}
	query, patience := at.Query(), defaultPatience
	if query.Has("timeout") {
		patience, err = time.ParseDuration(query.Get("timeout"))
		if err != nil || patience < time.Millisecond || patience > time.Minute {
			return nil, 0, errTimeout
		}
		query.Del("timeout")
		at.RawQuery = query.Encode()
	}
	options, err := redis.ParseURL(at.String())
	if err != nil {
		return nil, 0, errURL
	}
	if options.TLSConfig != nil {
		options.TLSConfig.RootCAs = roots
	}
	// The client's own limits would otherwise cut a long patience short.
	options.DialTimeout, options.ReadTimeout = cmp.Or(options.DialTimeout, patience),
		cmp.Or(options.ReadTimeout, patience)
	options.ContextTimeoutEnabled = true
	// A second try could spend twice, and a send would wait for it.
	options.MaxRetries, options.DialerRetries = -1, 1
	options.PoolSize, options.MaxActiveConns = maxConnections, maxConnections
	// Notifications would stretch the timeouts.
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(options), patience, nil
}

// bucket names one of the fleet's buckets.
type bucket struct {
	kind, owner string
	limit       ratelimit.Limit
}

// key has a fixed length, and shows no tenant's text to whoever reads Redis.
func (b bucket) key() string {
	return fmt.Sprintf("postern:%s:%x", b.kind, sha256.Sum256([]byte(b.owner)))
}

// spend takes count tokens from all of buckets or from none.
func (l *Limiter) spend(ctx context.Context, count int, buckets []bucket) (ratelimit.Decision, error) {
	// A caller that hangs up says nothing about Redis.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.patience)
	defer cancel()
	keys, args := make([]string, len(buckets)), []any{count}
	for i, b := range buckets {
		keys[i] = b.key()
		args = append(args, float64(b.limit.Rate.Count)/b.limit.Rate.Per.Seconds(), b.limit.Burst)
	}
	waits, err := spendScript.Run(ctx, l.client, keys, args...).Int64Slice()
	if err != nil {
		return ratelimit.Decision{}, err
	}
	if len(waits) != len(buckets) {
		return ratelimit.Decision{}, errors.New("the script gave too few or too many values")
	}
	decision := ratelimit.Decision{Allowed: true}
	for i, micros := range waits {
		if wait := time.Duration(micros) * time.Microsecond; wait > decision.RetryAfter {
			decision = ratelimit.Decision{Bucket: buckets[i].kind, RetryAfter: wait}
		}
	}
	return decision, nil
}
