package store

import (
	"context"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"

	"github.com/postern/postern/internal/outbox/pgpool"
)

const (
	postgresWriters, postgresConnections = 4, 10
	// databaseNow is the database's clock, as times are stored.
	databaseNow = "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint"
)

// postgres is shared by any number of replicas. Advisory locks order their
// writes, and leases divide the deliveries between them.
type postgres struct {
	pool *pgpool.Pool
	// skew is the database's clock less ours, as last measured.
	skew atomic.Int64

	// renewing keeps a renewal from undoing a release, or making it skip its row.
	renewing sync.RWMutex

	leasing sync.Mutex
	leases  map[int64]int64 // seq to token
	stop    context.CancelFunc
	renewer sync.WaitGroup
}

// OpenPostgres connects, and creates or migrates the tables. Replicas may do so
// at the same moment.
func OpenPostgres(ctx context.Context, url string, key MasterKey, others ...MasterKey) (*Store, error) {
	return openPostgres(ctx, url, opening{keys: key.asSource, others: others})
}

// JoinPostgres connects, and neither creates nor migrates the tables.
func JoinPostgres(ctx context.Context, url string, key MasterKey, others ...MasterKey) (*Store, error) {
	return openPostgres(ctx, url, opening{keys: key.asSource, others: others, joins: true})
}

func (k MasterKey) asSource(bool) (MasterKey, error) { return k, nil }

func openPostgres(ctx context.Context, url string, how opening) (_ *Store, err error) {
	pool, err := pgpool.Open(ctx, url, postgresConnections)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			pool.Close()
		}
	}()
	e := &postgres{pool: pool, leases: map[int64]int64{}}
	s := &Store{engine: e, shared: true}

	// Without the limit on idling: this transaction only waits for the migration.
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, lockID("migrations")); err != nil {
			return err
		}
		db := pool.DB()
		defer db.Close()
		s.sealer, err = prepare(ctx, db, goose.DialectPostgres, "postgres", how)
		return err
	})
	if err != nil {
		return nil, err
	}
	r := Reader{session: e.read(ctx)}
	s.replica = first(rows(&r, column[int64], `SELECT nextval('replicas')`))
	if rows(&r, e.setClock, `SELECT `+databaseNow); r.err != nil {
		return nil, r.err
	}

	var renewing context.Context
	renewing, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.renewer.Go(func() { e.renewLeases(renewing) })
	s.startWriters(postgresWriters)
	return s, nil
}

func lockID(name string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("postern:" + name)) // A hash never fails.
	return int64(hash.Sum64() >> 1)
}

// setClock reads a row that holds the database's time.
func (e *postgres) setClock(scan scanner) (int64, error) {
	now, err := column[int64](scan)
	if err == nil {
		e.skew.Store(int64(time.Until(time.UnixMicro(now))))
	}
	return now, err
}

func (e *postgres) now() time.Time { return time.Now().Add(time.Duration(e.skew.Load())) }

func (e *postgres) read(ctx context.Context) session { return postgresSession{ctx, e.pool} }

func (e *postgres) peek(ctx context.Context) session { return e.read(ctx) }

// lookUp leaves the planner no choice, by the OFFSET. With few rows it would merge the tables, and
// keep walking them as they grow.
func (*postgres) lookUp(table, alias, condition string) string {
	return " CROSS JOIN LATERAL (SELECT * FROM " + table + " " + alias + " WHERE " + condition + " OFFSET 0) " + alias
}

// compact leaves it to autovacuum.
func (*postgres) compact(context.Context) (bool, error) { return false, nil }

// makeRoom cannot: the disk is the server's.
func (*postgres) makeRoom(error) bool { return false }

func (e *postgres) close() error {
	e.stop()
	e.renewer.Wait()
	e.pool.Close()
	return nil
}

func (e *postgres) begin(ctx context.Context, locks []string) (transaction, error) {
	ids := make([]int64, len(locks))
	for i, name := range locks {
		ids[i] = lockID(name)
	}
	slices.Sort(ids) // One order in every replica, so that none deadlocks.

	begun, err := e.pool.Transaction(ctx)
	if err != nil {
		return nil, err
	}
	tx := &postgresTx{Tx: begun}
	begun.Queue(`SELECT count(pg_advisory_xact_lock(id)) FROM unnest($1::bigint[]) AS id`, slices.Compact(ids))
	r := Reader{session: tx}
	if rows(&r, e.setClock, `SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint`); r.err != nil {
		tx.rollback()
		return nil, r.err
	}
	return tx, nil
}

type postgresTx struct {
	*pgpool.Tx
	rows gathering
}

func (tx *postgresTx) execForRow(seq int64, statement string, args []any) error {
	if !tx.rows.admits(seq) {
		tx.queueRows()
	}
	return tx.rows.add(seq, statement, args)
}

func (tx *postgresTx) queueRows() {
	for _, s := range tx.rows.statements {
		s.queue(tx.Tx)
	}
	tx.rows = gathering{}
}

func (tx *postgresTx) exec(statement string, args []any) error {
	tx.queueRows()
	tx.Queue(numbered(statement), args...)
	return nil
}

func (tx *postgresTx) query(statement string, args []any, each func(scanner) error) error {
	tx.queueRows()
	return tx.Query(numbered(statement), args, func(found pgx.Rows) error { return eachRow(found, each) })
}

func (tx *postgresTx) commit() error {
	tx.queueRows()
	return tx.Commit()
}

func (tx *postgresTx) rollback() { tx.Rollback() }

type postgresSession struct {
	ctx  context.Context //nolint:containedctx // A session lasts one call.
	pool *pgpool.Pool
}

func (s postgresSession) query(statement string, args []any, each func(scanner) error) error {
	return s.pool.Query(s.ctx, numbered(statement), args, func(found pgx.Rows) error { return eachRow(found, each) })
}

func eachRow(found pgx.Rows, each func(scanner) error) error {
	for found.Next() {
		if err := each(found.Scan); err != nil {
			return err
		}
	}
	return found.Err()
}

// numbered rewrites a statement's arguments as PostgreSQL spells them.
func numbered(statement string) string {
	statement = strings.ReplaceAll(statement, "FROM (...)", "FROM unnest(?::bigint[]) AS value")
	parts := strings.Split(strings.ReplaceAll(statement, "IN (...)", "= ANY(?)"), "?")
	var rewritten strings.Builder
	for i, part := range parts {
		if i > 0 {
			rewritten.WriteString("$" + strconv.Itoa(i))
		}
		rewritten.WriteString(part)
	}
	return rewritten.String()
}
