package store

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	postgresWriters = 4
	// databaseNow is the database's clock, as times are stored.
	databaseNow = "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint"
)

// postgres is shared by any number of replicas. Advisory locks order their
// writes, and leases divide the deliveries between them.
type postgres struct {
	pool *pgxpool.Pool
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
func OpenPostgres(ctx context.Context, url string, key MasterKey) (_ *Store, err error) {
	pool, err := newPool(ctx, url)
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
		db := stdlib.OpenDBFromPool(pool)
		defer db.Close()
		s.sealer, err = prepare(ctx, db, goose.DialectPostgres, "postgres", func(bool) (MasterKey, error) {
			return key, nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	var now int64
	if err := pool.QueryRow(ctx, `SELECT nextval('replicas'), `+databaseNow).Scan(&s.replica, &now); err != nil {
		return nil, err
	}
	e.setClock(now)

	var renewing context.Context
	renewing, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.renewer.Go(func() { e.renewLeases(renewing) })
	s.startWriters(postgresWriters)
	return s, nil
}

func newPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The library's error quotes the URL, and cannot always hide its password.
		return nil, errors.New("the URL cannot be read; percent-encode any special character in its password")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 10
	}
	config.MaxConns = max(config.MaxConns, 2) // A start needs two at once.
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	// Every query has its index, but a queue's table is empty one minute and huge
	// the next, and a plan that was cached in between would scan it whole.
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
			SET jit = off; SET plan_cache_mode = force_generic_plan`)
		return err
	}
	return pgxpool.NewWithConfig(ctx, config)
}

func lockID(name string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("postern:" + name)) // A hash never fails.
	return int64(hash.Sum64() >> 1)
}

func (e *postgres) setClock(databaseMicros int64) {
	e.skew.Store(int64(time.Until(time.UnixMicro(databaseMicros))))
}

func (e *postgres) now() time.Time { return time.Now().Add(time.Duration(e.skew.Load())) }

func (e *postgres) read(ctx context.Context) session { return postgresSession{ctx, e.pool} }

func (e *postgres) peek(ctx context.Context) session { return e.read(ctx) }

// compact leaves it to autovacuum.
func (*postgres) compact(context.Context) (bool, error) { return false, nil }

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

	conn, err := e.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	tx := &postgresTx{ctx: ctx, conn: conn}
	tx.pending.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	// A replica that is paused must not keep its locks, and 202 means on disk.
	tx.pending.Queue(`SELECT set_config('idle_in_transaction_session_timeout', '3s', true),
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`)
	tx.pending.Queue(`SELECT count(pg_advisory_xact_lock(id)) FROM unnest($1::bigint[]) AS id`, slices.Compact(ids))
	err = tx.query(`SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint`, nil, func(scan scanner) error {
		now, err := column[int64](scan)
		if err == nil {
			e.setClock(now)
		}
		return err
	})
	if err != nil {
		tx.rollback()
		return nil, err
	}
	return tx, nil
}

// postgresTx sends its statements in batches: one round trip for each query,
// and one for the commit.
type postgresTx struct {
	ctx     context.Context //nolint:containedctx // A transaction lasts one call.
	conn    *pgxpool.Conn
	pending pgx.Batch
}

func (tx *postgresTx) exec(statement string, args []any) error {
	tx.pending.Queue(numbered(statement), args...)
	return nil
}

func (tx *postgresTx) query(statement string, args []any, each func(scanner) error) error {
	tx.pending.Queue(numbered(statement), args...).Query(func(found pgx.Rows) error { return eachRow(found, each) })
	return tx.flush()
}

func (tx *postgresTx) flush() error {
	batch := tx.pending
	tx.pending = pgx.Batch{}
	return tx.conn.SendBatch(tx.ctx, &batch).Close()
}

func (tx *postgresTx) commit() error {
	defer tx.conn.Release()
	tx.pending.Queue(`COMMIT`)
	return tx.flush()
}

// rollback relies on the pool, which closes a connection left in a transaction.
func (tx *postgresTx) rollback() { tx.conn.Release() }

type postgresSession struct {
	ctx  context.Context //nolint:containedctx // A session lasts one call.
	pool *pgxpool.Pool
}

func (s postgresSession) query(statement string, args []any, each func(scanner) error) error {
	found, err := s.pool.Query(s.ctx, numbered(statement), args...)
	if err != nil {
		return err
	}
	defer found.Close()
	return eachRow(found, each)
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
