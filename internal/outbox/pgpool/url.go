package pgpool

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const connectTimeout = 5 * time.Second

// These stand in for messages that could quote a part of the password.
var (
	errPassword = errors.New("the URL cannot be read; percent-encode any special character in its password")
	errOptions  = errors.New("the URL's options must each be name=value; percent-encode any & or = in a value")
)

// parse reads a URL, and fills in what it leaves unsaid.
func parse(url string, connections int32) (*pgxpool.Config, error) {
	_, options, _ := strings.Cut(url, "?")
	config, err := pgxpool.ParseConfig(url)
	if unreadable, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		unreadable.ConnString = "the URL" // The library cannot always hide the password in it.
	}
	switch {
	case err == nil:
	case hasStrayAt(url):
		return nil, errPassword
	case slices.ContainsFunc(strings.Split(options, "&"), func(o string) bool {
		return o != "" && strings.Count(o, "=") != 1
	}):
		return nil, errOptions
	default:
		return nil, err
	}

	if !strings.Contains(options, "pool_max_conns=") {
		config.MaxConns = connections
	}
	config.MaxConns = max(config.MaxConns, 2) // A migration needs two at once.
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	// Left alone, the library takes the first host that answers, even a standby.
	if config.ConnConfig.ValidateConnect == nil && !strings.Contains(options, "target_session_attrs=") {
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config, nil
}

// hasStrayAt reports whether the password seems to run on into the host or the database's name.
func hasStrayAt(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	authority, path, _ := strings.Cut(rest, "/")
	path, _, _ = strings.Cut(path, "?")
	return strings.Count(authority, "@") > 1 || strings.Contains(path, "@")
}

// nextHostFirst returns config with its first host moved to the end.
func nextHostFirst(config *pgxpool.Config) *pgxpool.Config {
	config = config.Copy()
	c := config.ConnConfig
	// A host may be there twice: with TLS, and without.
	var others, first []*pgconn.FallbackConfig
	for _, way := range slices.Insert(c.Fallbacks, 0,
		&pgconn.FallbackConfig{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}) {
		if way.Host == c.Host && way.Port == c.Port {
			first = append(first, way)
		} else {
			others = append(others, way)
		}
	}
	ways := slices.Concat(others, first)
	c.Host, c.Port, c.TLSConfig, c.Fallbacks = ways[0].Host, ways[0].Port, ways[0].TLSConfig, ways[1:]
	return config
}
