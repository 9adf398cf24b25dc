package postgres

import (
	"context"
	"database/sql"
	"hash/fnv"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/outbox/pgpool"
	"github.com/postern/postern/internal/outbox/store/engine"
)

const (
	connections = 10
	// databaseNow is the database's clock, as times are stored. As a subquery it is worked out once, not for each row.
	databaseNow = "(SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint)"
)

// Engine orders the replicas' writes with advisory locks, and divides the deliveries between them
// with leases.
type Engine struct {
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

// Opening says how to bring a database up to date.
type Opening struct {
	Migrations fs.FS
	// Joins leaves the schema as it is.
	Joins bool
	// Prepare is called while no other replica calls it.
	Prepare func(*sql.DB) error
}

func connect(ctx context.Context, url string) (*pgpool.Pool, pgpool.Target, error) {
	target, err := pgpool.Parse(url, connections)
	if err != nil {
		return nil, target, err
	}
	pool, err := pgpool.Open(ctx, target)
	return pool, target, pgpool.HidePassword(url, err)
}

// Open connects, and finds or makes the outbox's schema.
func Open(ctx context.Context, url string, how Opening) (_ *Engine, err error) {
	needs, err := readLayout(how.Migrations)
	if err != nil {
		return nil, err
	}
	pool, target, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			pool.Close()
		}
	}()
	// This transaction has no limit on idling, as it only waits for the migration.
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, lockID("migrations")); err != nil {
			return err
		}
		// The migration has another connection, so the schema must be committed before it.
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			schema, err := settle(ctx, tx, target, needs, !how.Joins)
			pool.Use(schema)
			return err
		})
		if err != nil {
			return err
		}
		db := pool.DB()
		defer db.Close()
		if err := how.Prepare(db); err != nil {
			return err
		}
		return shutOutVisitors(ctx, tx, pool.Schema(), needs)
	})
	if err != nil {
		return nil, err
	}
	e := &Engine{pool: pool, leases: map[int64]int64{}}
	if err := e.Read(ctx).Query(`SELECT `+databaseNow, nil, e.setClock); err != nil {
		return nil, err
	}
	var renewing context.Context
	renewing, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.renewer.Go(func() { e.renewLeases(renewing) })
	return e, nil
}

// Pool returns the connections.
func (e *Engine) Pool() *pgpool.Pool { return e.pool }

func lockID(name string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("postern:" + name)) // A hash never fails.
	return int64(hash.Sum64() >> 1)
}

// setClock reads a row that holds the database's time.
func (e *Engine) setClock(scan engine.Scanner) error {
	var now int64
	if err := scan(&now); err != nil {
		return err
	}
	e.skew.Store(int64(time.Until(time.UnixMicro(now))))
	return nil
}

// Now is the local time, corrected by what was last measured.
func (e *Engine) Now() time.Time { return time.Now().Add(time.Duration(e.skew.Load())) }

// Read takes a connection for each query.
func (e *Engine) Read(ctx context.Context) engine.Session { return session{ctx, e.pool} }

// Peek is the same as Read, as the pool is wide enough for both.
func (e *Engine) Peek(ctx context.Context) engine.Session { return e.Read(ctx) }

// LookUp leaves the planner no choice, by the OFFSET. With few rows it would merge the tables, and
// keep walking them as they grow.
func (*Engine) LookUp(table, alias, condition string) string {
	return " CROSS JOIN LATERAL (SELECT * FROM " + table + " " + alias + " WHERE " + condition + " OFFSET 0) " + alias
}

// Compact leaves it to autovacuum.
func (*Engine) Compact(context.Context) (bool, error) { return false, nil }

// FreeReserve cannot: the disk is the server's.
func (*Engine) FreeReserve(error) bool { return false }

// Close lets the leases run out.
func (e *Engine) Close() error {
	e.stop()
	e.renewer.Wait()
	e.pool.Close()
	return nil
}
