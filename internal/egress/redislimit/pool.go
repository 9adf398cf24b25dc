package redislimit

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/gomodule/redigo/redis"
)

const (
	maxConnections = 32
	// maxIdle is below the times after which servers and gateways drop a silent connection.
	maxIdle = 10 * time.Second
)

var errSuspect = errors.New("the connection is from before a failure")

// newPool drops the connections that were idle at the last failure, each of which might fail in its turn.
func (s server) newPool(lastFailure func() time.Time) *redis.Pool {
	return &redis.Pool{
		DialContext: s.dial,
		MaxIdle:     maxConnections, MaxActive: maxConnections, Wait: true, IdleTimeout: maxIdle,
		TestOnBorrow: func(_ redis.Conn, lastUsed time.Time) error {
			if lastUsed.Before(lastFailure()) {
				return errSuspect
			}
			return nil
		},
	}
}

// dial names the default user where the URL has none: only then does a server that wants no password
// take one, as while a password is being introduced. Version 5 knows no users.
func (s server) dial(ctx context.Context) (redis.Conn, error) {
	if s.user == "" && s.password != "" {
		if conn, err := s.dialAs(ctx, "default"); errorCode(err) != "ERR" {
			return conn, err
		}
	}
	return s.dialAs(ctx, s.user)
}

func (s server) dialAs(ctx context.Context, user string) (redis.Conn, error) {
	options := []redis.DialOption{
		redis.DialUsername(user), redis.DialPassword(s.password),
		redis.DialDatabase(s.database), redis.DialClientName(s.clientName),
	}
	if s.tls != nil { // The library's own handshake does not end with the context.
		options = append(options, redis.DialContextFunc((&tls.Dialer{Config: s.tls}).DialContext))
	}
	return redis.DialContext(ctx, s.network, s.address, options...)
}
