//go:build linux && integration

package soak_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	h "github.com/postern/postern/internal/testenv"
)

func init() {
	startInbox = func(w *h.World) inbox {
		pool, err := pgxpool.New(w.T.Context(), h.StartPostgres(w.T).NewDatabase(w.T))
		h.Must(w.T, err)
		w.T.Cleanup(pool.Close)
		_, err = pool.Exec(w.T.Context(), w.Run(nil, "", "inbox", "sql").Stdout)
		h.Must(w.T, err)
		return postgresInbox{w.T, pool}
	}
}

type postgresInbox struct {
	t    testing.TB
	pool *pgxpool.Pool
}

func (p postgresInbox) url() string { return p.pool.Config().ConnString() }

func (p postgresInbox) insert(org, id, orderingKey string) error {
	_, err := p.pool.Exec(p.t.Context(), `INSERT INTO postern_inbox (org, type, data, id, ordering_key)
		VALUES ($1, 'order.paid', '{"n": 1}', $2, $3)`, org, id, orderingKey)
	return err
}

func (p postgresInbox) rows() (count int) {
	h.Must(p.t, p.pool.QueryRow(p.t.Context(), `SELECT count(*) FROM postern_inbox`).Scan(&count))
	return count
}
