package pgpool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const connectTimeout = 5 * time.Second

// These stand in for messages that could quote a part of the password.
var (
	ErrPassword = errors.New("the URL cannot be read; percent-encode any special character in its password")
	errOptions  = errors.New("the URL's options must each be name=value; percent-encode any & or = in a value")
)

// Target is what a URL says.
type Target struct {
	*pgxpool.Config
	// SearchPath is empty if the role's own holds.
	SearchPath string
	// OutboxSchema is the one schema in which to look for the outbox, or empty.
	OutboxSchema string
}

// Parse reads a URL, and fills in what it leaves unsaid. Its errors never hold the password.
func Parse(url string, connections int32) (Target, error) {
	base, options := translate(url)
	has := func(name string) bool {
		return slices.ContainsFunc(options, func(o string) bool { return strings.HasPrefix(o, name+"=") })
	}
	config, err := pgxpool.ParseConfig(base + "?" + strings.Join(options, "&"))
	if unreadable, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		unreadable.ConnString = "the URL" // The library cannot always hide the password in it.
	}
	switch {
	case err == nil:
	case hasStrayAt(url):
		return Target{}, ErrPassword
	case slices.ContainsFunc(options, func(o string) bool { return strings.Count(o, "=") != 1 }):
		return Target{}, errOptions
	default:
		return Target{}, err
	}

	if !has("pool_max_conns") {
		config.MaxConns = connections
	}
	config.MaxConns = max(config.MaxConns, 2) // A migration needs two at once.
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "postern")
	// Left alone, the library takes the first host that answers, even a standby.
	if conn.ValidateConnect == nil && !has("target_session_attrs") {
		conn.ValidateConnect = takesWrites
	}
	target := Target{config, take(config, "search_path"), take(config, "outbox_schema")}
	if schema := take(config, "schema"); schema != "" {
		target.SearchPath = pgx.Identifier{schema}.Sanitize()
	}
	return target, nil
}

func takesWrites(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, `SELECT pg_is_in_recovery(), current_setting('transaction_read_only')`).ReadAll()
	if err != nil {
		return err
	}
	switch row := results[0].Rows[0]; {
	case string(row[0]) == "t":
		return errors.New("it is a standby, which takes no writes")
	case string(row[1]) == "on":
		return errors.New("it is read-only, as default_transaction_read_only is on for the role, " +
			"the database or the server; a managed one turns that on when its disk is full")
	}
	return nil
}

// HidePassword replaces an error from connecting to url, if it might quote a part of the password.
func HidePassword(url string, err error) error {
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting && hasStrayAt(url) {
		return ErrPassword
	}
	return err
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
