package redislimit

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/postern/postern/ratelimit"
)

//go:embed spend.lua
var spendSource string

// spendScript takes the number of its keys as the first argument.
var spendScript = redis.NewScript(-1, spendSource)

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
	keys, args := redis.Args{len(buckets)}, redis.Args{count}
	for _, b := range buckets {
		keys = keys.Add(b.key())
		args = args.Add(float64(b.limit.Rate.Count)/b.limit.Rate.Per.Seconds(), b.limit.Burst)
	}
	conn, err := l.pool.GetContext(ctx)
	if err != nil {
		return ratelimit.Decision{}, err
	}
	defer conn.Close()
	waits, err := redis.Int64s(spendScript.DoContext(ctx, conn, keys.Add(args...)...))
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
