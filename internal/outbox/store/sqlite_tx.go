package store

import "context"

// turn is a lock whose wait can be given up.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) end() { <-t }

func (e *sqlite) begin(ctx context.Context, _ []string) (transaction, error) {
	if err := e.writing.take(ctx); err != nil {
		return nil, err
	}
	tx := &sqliteTx{sqliteSession: sqliteSession{ctx, e.writer}, engine: e}
	if err := tx.sqliteSession.exec("BEGIN IMMEDIATE", nil); err != nil {
		tx.rollback()
		return nil, err
	}
	return tx, nil
}

type sqliteTx struct {
	sqliteSession
	engine *sqlite
	wrote  bool
}

func (tx *sqliteTx) exec(statement string, args []any) error {
	tx.wrote = true
	return tx.sqliteSession.exec(statement, args)
}

func (tx *sqliteTx) execForRow(_ int64, statement string, args []any) error {
	return tx.exec(statement, args)
}

func (tx *sqliteTx) commit() (err error) {
	if tx.wrote && !usesReserve(tx.ctx) {
		err = tx.engine.keepReserve(tx.ctx)
	}
	if err == nil {
		err = tx.exec("COMMIT", nil)
	}
	if err != nil {
		tx.rollback()
		return err
	}
	tx.engine.writing.end()
	return nil
}

func (tx *sqliteTx) rollback() {
	tx.ctx = context.WithoutCancel(tx.ctx)
	_ = tx.exec("ROLLBACK", nil) // After some errors SQLite has rolled back already.
	tx.engine.writing.end()
}
