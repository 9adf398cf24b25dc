package storage

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/outbox/store"
)

// Move copies the SQLite outbox in POSTERN_DATA_DIR into PostgreSQL, and then
// renames the file, so that no server sends its deliveries a second time.
// The settings must name PostgreSQL and the key.
func Move(ctx context.Context, settings *config.Outbox) (moved []store.Moved, keptAs string, err error) {
	if _, err := os.Stat(settings.SQLitePath()); err != nil {
		return nil, "", config.Invalid("DATA_DIR", fmt.Errorf("has no outbox to move: %w", err))
	}
	from, err := openSQLite(ctx, settings)
	if err != nil {
		return nil, "", err
	}
	to, err := openPostgres(ctx, settings, store.OpenPostgres)
	if err == nil {
		moved, err = store.Move(ctx, from, to)
		err = errors.Join(err, to.Close())
	}
	if err := errors.Join(err, from.Close()); err != nil {
		return nil, "", err
	}
	keptAs = settings.SQLitePath() + ".moved"
	return moved, keptAs, os.Rename(settings.SQLitePath(), keptAs)
}
