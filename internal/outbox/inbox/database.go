package inbox

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/postern/postern/internal/outbox/pgpool"
)

// database is the application's. No state is left in a session, so a pooler may stand between.
type database struct {
	url  string
	pool *pgxpool.Pool
	// beginning starts each transaction.
	beginning string
	// urlHasPath means that the URL says where the table is.
	urlHasPath bool
}

// connect opens nothing yet.
func connect(url string) (*database, error) {
	target, err := pgpool.Parse(url, 1)
	if err != nil {
		return nil, err
	}
	target.MaxConns, target.MinConns = 1, 0
	conn := target.ConnConfig
	conn.DefaultQueryExecMode, conn.RuntimeParams["client_encoding"] = pgx.QueryExecModeExec, "UTF8"
	settings := pgpool.Plain()
	settings["idle_in_transaction_session_timeout"] = "15s" // It ends the turn of a replica that is frozen.
	settings["row_security"] = "on"
	if target.SearchPath != "" {
		settings["search_path"] = target.SearchPath
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), target.Config)
	return &database{
		url: url, pool: pool,
		// Such a database holds any bytes, and one row that is not UTF-8 would fail the query for all.
		beginning: settings.Begin() +
			`; SELECT set_config('client_encoding', 'SQL_ASCII', true) WHERE getdatabaseencoding() = 'SQL_ASCII'`,
		urlHasPath: target.SearchPath != "" || strings.Contains(conn.RuntimeParams["options"], "search_path"),
	}, err
}

// begin starts a transaction in which postern_inbox is the right table, and shows all its rows.
// It looks each time, since the application's migrations may change either.
func (db *database) begin(ctx context.Context) (pgx.Tx, error) {
	tx, err := db.pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: db.beginning})
	if err != nil {
		return nil, pgpool.HidePassword(db.url, err)
	}
	if err := db.checkTable(ctx, tx); err != nil {
		_ = tx.Rollback(ctx) // If it fails, the connection is closed.
		return nil, err
	}
	return tx, nil
}

// table is a postern_inbox in any schema, as the role sees it.
type table struct {
	Schema, Role                string
	OnPath, Granted, HidingRows bool
}

// findTables puts the one that the name stands for first. Row-level security hides nothing if, for
// each of the three commands, a policy lets every row through and no restrictive one holds any back.
const findTables = `
	SELECT nspname::text, quote_ident(current_user), pg_table_is_visible(c.oid),
		has_any_column_privilege(c.oid, 'SELECT') AND has_any_column_privilege(c.oid, 'UPDATE')
			AND has_table_privilege(c.oid, 'DELETE'),
		row_security_active(c.oid) AND EXISTS (
			SELECT FROM unnest('{r,w,d}'::text[]) AS command WHERE (
				SELECT bool_or(polpermissive AND passes) AND bool_and(polpermissive OR passes)
				FROM pg_policy, LATERAL (SELECT coalesce(pg_get_expr(polqual, polrelid) = 'true', NOT polpermissive)) AS p (passes)
				WHERE polrelid = c.oid AND polcmd::text IN (command, '*') AND EXISTS (
					SELECT FROM unnest(polroles) AS role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
			) IS NOT TRUE)
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relname = 'postern_inbox' AND relpersistence <> 't' ORDER BY 3 DESC, nspname`

func (db *database) checkTable(ctx context.Context, tx pgx.Tx) error {
	found, _ := tx.Query(ctx, findTables)
	tables, err := pgx.CollectRows(found, pgx.RowToStructByPos[table])
	if err != nil {
		return err
	}
	if len(tables) == 0 {
		return errors.New("it has no table postern_inbox; run the statements that postern inbox sql prints")
	}
	var readable []string
	for _, t := range tables {
		if t.Granted {
			readable = append(readable, t.Schema)
		}
	}
	slices.Sort(readable)
	switch t := tables[0]; {
	case !t.OnPath:
		return setupErrorf("postern_inbox is in the schema %s, which is not on the search_path or which the role %s "+
			"may not use; add schema=%[1]s to the URL, or grant USAGE on it", t.Schema, t.Role)
	case len(readable) > 1 && !db.urlHasPath:
		return setupErrorf("there is a postern_inbox in each of the schemas %s; "+
			"add schema=NAME to the URL, for the one that the application writes to", strings.Join(readable, ", "))
	case !t.Granted:
		return setupErrorf("the role lacks rights; run GRANT SELECT, UPDATE, DELETE ON %s TO %s",
			pgx.Identifier{t.Schema, "postern_inbox"}.Sanitize(), t.Role)
	case t.HidingRows:
		return setupErrorf("row-level security may hide rows of postern_inbox; run CREATE POLICY postern ON %s TO %s "+
			"USING (true), and keep restrictive policies off that role", pgx.Identifier{t.Schema, "postern_inbox"}.Sanitize(), t.Role)
	}
	return nil
}

// setupError is one that waiting does not mend.
type setupError struct{ error }

func setupErrorf(format string, args ...any) error { return setupError{fmt.Errorf(format, args...)} }

// checkSetup reads rows as a round does. It passes over a server that is away, and a database or a
// table that is not there yet: the application that makes them may be waiting for its sidecar.
func (db *database) checkSetup() error {
	ctx, cancel := context.WithTimeout(context.Background(), setupTimeout)
	defer cancel()
	tx, err := db.begin(ctx)
	if err == nil {
		_, err = oldestRows(ctx, tx, []string{}, 0)
		_ = tx.Rollback(ctx) // If it fails, the connection is closed.
	}
	if !isLasting(err) {
		return nil
	}
	return err
}

// lastingRefusal has the classes of bad values, of credentials, and of names or rights, and the code for a
// setting that no client may change. PgBouncer has one code for everything, so its words must tell.
var lastingRefusal = regexp.MustCompile(`^(22|28|42|55P02)|startup parameter|authentication failed`)

func isLasting(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return lastingRefusal.MatchString(refusal.Code + " " + refusal.Message)
	}
	// A server that is there, and is not what the URL asks for: it lacks TLS, say, or takes no writes.
	// While another of the URL's hosts is away, a failover may be under way.
	isAway := errors.As(err, new(net.Error)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed)
	isUnfit := errors.As(err, new(*pgconn.ConnectError)) && !isAway
	// The error has that of each address, and a host's other address is often out of reach.
	isUntrusted := errors.As(err, new(x509.UnknownAuthorityError)) || errors.As(err, new(x509.HostnameError))
	return isUnfit || isUntrusted || errors.As(err, new(setupError)) || errors.Is(err, pgpool.ErrPassword)
}
