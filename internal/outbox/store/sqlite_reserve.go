package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// The reserve is as large as the database, in whole steps and up to maxReserve. That is room to
// empty the journal into the database, and then for one step of deleting.
const reserveStep, maxReserve = 1 << 20, 64 << 20

type mayUseReserve struct{}

// WithReserve marks the writes that must work on a full disk: those that free space or stop a sender.
func WithReserve(ctx context.Context) context.Context {
	return context.WithValue(ctx, mayUseReserve{}, true)
}

func usesReserve(ctx context.Context) bool { return ctx.Value(mayUseReserve{}) != nil }

// reserve is a file that only holds space, since deleting rows takes space before it frees any.
type reserve struct {
	path string
	size int64
}

func findReserve(database string) reserve {
	r := reserve{path: database + ".reserve"}
	if info, err := os.Stat(r.path); err == nil {
		r.size = info.Size()
	}
	return r
}

// resize keeps what it could get, even if that is not all.
func (r *reserve) resize(size int64) error {
	if size == r.size {
		return nil
	}
	file, err := os.OpenFile(r.path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if size > r.size {
		_, err = io.CopyN(file, rand.Reader, size-r.size) // A file system may compress zeros away.
	} else {
		err = os.Truncate(r.path, size)
	}
	if info, statErr := file.Stat(); statErr == nil {
		r.size = info.Size()
	}
	return errors.Join(err, file.Close())
}

// keepReserve comes before each ordinary commit, so that none takes the space that is set aside.
// The caller is the writer.
func (e *sqlite) keepReserve(ctx context.Context) error {
	r := Reader{session: sqliteSession{ctx, e.writer}}
	if e.pageSize == 0 {
		e.pageSize = first(rows(&r, column[int64], "PRAGMA page_size"))
	}
	size := first(rows(&r, column[int64], "PRAGMA page_count")) * e.pageSize
	if r.err != nil {
		return r.err
	}
	if err := e.reserve.resize(min((size/reserveStep+2)*reserveStep, maxReserve)); err != nil {
		return fmt.Errorf("there is no room for its reserve: %w", err)
	}
	return nil
}

func (e *sqlite) makeRoom(failure error) bool {
	if !lacksRoom(failure) {
		return false
	}
	_ = e.writing.take(context.Background()) // Only its context makes it fail.
	defer e.writing.end()
	// Either may be enough, and the next try tells.
	_, _ = e.reserve.resize(0), e.emptyJournal()
	return true
}

// lacksRoom includes I/O errors, which is how SQLite reports a quota, or no room for the journal's index.
func lacksRoom(err error) bool {
	return sqliteCode(err) == codes.SQLITE_FULL || sqliteCode(err) == codes.SQLITE_IOERR
}

// sqliteCode returns the primary result code of an error, or 0 if it is not SQLite's.
func sqliteCode(err error) int {
	const primary = 0xff
	if failure, ok := errors.AsType[*driver.Error](err); ok {
		return failure.Code() & primary
	}
	return 0
}
