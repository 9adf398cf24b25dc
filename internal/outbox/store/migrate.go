package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

// A released migration is never edited: add the next one, for both databases.
//
//go:embed migrations
var migrations embed.FS

// ErrWrongKey means that the database was written under another master key.
var ErrWrongKey = errors.New("the master key is not the one that this database was written with")

// KeySource supplies the master key. It may make one only if isNew.
type KeySource func(isNew bool) (MasterKey, error)

const keyCheck = "key_check"

// prepare brings a database up to date. It changes nothing if the database is
// from a newer version, or the key is missing or wrong. The caller keeps other
// processes out meanwhile.
func prepare(ctx context.Context, db *sql.DB, dialect goose.Dialect, folder string, keys KeySource) (sealer, error) {
	files, err := fs.Sub(migrations, "migrations/"+folder)
	if err != nil {
		return sealer{}, err
	}
	provider, err := goose.NewProvider(dialect, db, files, goose.WithTableName("postern_migrations"),
		goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return sealer{}, err
	}
	current, latest, err := provider.GetVersions(ctx)
	if err != nil {
		return sealer{}, err
	}
	if current > latest {
		return sealer{}, fmt.Errorf("it is from a newer version of Postern (schema %d, and this one knows %d); "+
			"run that version, or restore a backup", current, latest)
	}

	var check []byte
	if current > 0 {
		err := db.QueryRowContext(ctx, `SELECT value FROM meta WHERE name = $1`, keyCheck).Scan(&check)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return sealer{}, err
		}
	}
	var s sealer
	if s.master, err = keys(check == nil); err != nil {
		return s, err
	}
	if check != nil && unseal(s, keyCheck, check, new(bool)) != nil {
		return s, ErrWrongKey
	}

	if _, err := provider.Up(ctx); err != nil {
		return s, err
	}
	if check == nil {
		if check, err = seal(s, keyCheck, true); err == nil {
			_, err = db.ExecContext(ctx, `INSERT INTO meta (name, value) VALUES ($1, $2)`, keyCheck, check)
		}
	}
	return s, err
}
