package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	rotateEvery = 24 * time.Hour
	syncEvery   = time.Second
	expireEvery = time.Minute
)

// files is the current file and those rotated out beside it. Only the writer
// uses it.
type files struct {
	Config
	// log adds a line to the log that these files hold.
	log func(Record)

	file        *lockedFile
	size, lines int64
	begun       time.Time
	// stale asks for a new file, and moved says that the path is free for it.
	stale, moved bool

	unsynced            bool
	syncedAt, expiredAt time.Time
	// syncing holds a token while a sync runs beside the writer, which must not
	// wait for one.
	syncing    chan struct{}
	syncFailed chan error
	background sync.WaitGroup
}

// openFiles returns the files, and how the chain in them ends.
func openFiles(config Config, seals *sealer, log func(Record)) (*files, ending, error) {
	// Rotation must rename the file, and not a link to it.
	if target, err := filepath.EvalSymlinks(config.Path); err == nil {
		config.Path = target
	}
	f := &files{Config: config, log: log, syncing: make(chan struct{}, 1), syncFailed: make(chan error, 1)}
	var err error
	f.file, err = openLocked(f.Path)
	if err != nil {
		return nil, ending{}, err
	}
	end, err := f.resume(seals)
	if err != nil {
		_ = f.file.Close()
	}
	return f, end, err
}

// lockedFile keeps other processes from writing to the same log.
type lockedFile struct {
	*os.File
	lock *flock.Flock
}

func openLocked(path string) (*lockedFile, error) {
	// NFS gives an exclusive lock only on a file that is open for writing.
	lock := flock.New(path, flock.SetFlag(os.O_RDWR|os.O_CREATE))
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, fmt.Errorf("%s is locked; each process needs a file of its own", path))
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &lockedFile{file, lock}, nil
}

func (f *lockedFile) Close() error { return errors.Join(f.File.Close(), f.lock.Close()) }

func (f *files) Write(lines []byte) (int, error) {
	if f.size == 0 {
		f.begun = time.Now()
	}
	n, err := f.file.Write(lines)
	f.size, f.lines, f.unsynced = f.size+int64(n), f.lines+int64(bytes.Count(lines[:n], []byte("\n"))), true
	return n, err
}

// due leaves alone a file that holds only its first line.
func (f *files) due() bool {
	return f.stale || f.moved ||
		f.lines > 1 && (f.size >= f.RotateSize || time.Since(f.begun) >= min(rotateEvery, f.Retention))
}

// rotate names the old file after its last line, so that names sort in the
// chain's order whatever the clock does. It can be called again after a failure.
func (f *files) rotate(head link) error {
	if !f.moved {
		stem, extension := f.nameParts()
		name := fmt.Sprintf("%s-%012d-%s%s", stem, head.seq, time.Now().UTC().Format("20060102T150405Z"), extension)
		if err := os.Rename(f.Path, filepath.Join(filepath.Dir(f.Path), name)); err != nil &&
			!errors.Is(err, fs.ErrNotExist) {
			return err
		}
		f.moved = true
	}
	next, err := openLocked(f.Path)
	if err != nil {
		return err
	}
	old := f.file
	f.background.Go(func() {
		f.sync(old)
		_ = old.Close()
	})
	f.file, f.size, f.lines, f.stale, f.moved = next, 0, 0, false, false
	return nil
}

func (f *files) nameParts() (stem, extension string) {
	extension = filepath.Ext(f.Path)
	return strings.TrimSuffix(filepath.Base(f.Path), extension), extension
}

// rotatedPart matches what rotation adds to a file's name: its last seq, and the time.
const rotatedPart = `-(\d{12,})-\d{8}T\d{6}Z`

var rotatedName = regexp.MustCompile(rotatedPart + `(\.[^.]*)?$`)

// lastSeqIn reads the name of a rotated file, and returns 0 for any other.
func lastSeqIn(name string) (seq uint64) {
	if match := rotatedName.FindStringSubmatch(name); match != nil {
		seq, _ = strconv.ParseUint(match[1], 10, 64) // Only a name that Postern never gave has too many digits.
	}
	return seq
}

// rotated lists the old files, oldest first.
func (f *files) rotated() ([]string, error) {
	stem, extension := f.nameParts()
	ours, err := regexp.Compile(`^` + regexp.QuoteMeta(stem) + rotatedPart + regexp.QuoteMeta(extension) + `$`)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Dir(f.Path))
	var paths []string
	for _, entry := range entries {
		if ours.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(filepath.Dir(f.Path), entry.Name()))
		}
	}
	return paths, err
}

// noticeMove asks for a new file if this one has left its path. Lines written to a file that was removed
// would be lost without a sign.
func (f *files) noticeMove() {
	open, openErr := f.file.Stat()
	named, err := os.Stat(f.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && openErr == nil && !os.SameFile(open, named) {
		f.moved = true
	}
}

// tend does what is due by the clock, and returns the error of an earlier sync.
func (f *files) tend() error {
	f.noticeMove()
	if time.Since(f.expiredAt) >= min(expireEvery, f.Retention) {
		f.expiredAt = time.Now()
		if err := f.expire(); err != nil {
			f.Logger.Warn("old audit files cannot be removed", "error", err)
		}
	}
	if f.unsynced && time.Since(f.syncedAt) >= syncEvery && len(f.syncing) == 0 {
		f.syncing <- struct{}{}
		f.unsynced, f.syncedAt = false, time.Now()
		file := f.file
		f.background.Go(func() {
			f.sync(file)
			<-f.syncing
		})
	}
	return f.syncError()
}

// expire stops at the first file that must stay, so that it never leaves a gap.
func (f *files) expire() error {
	paths, err := f.rotated()
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || time.Since(info.ModTime()) < f.Retention {
			return err
		}
		if err := os.Remove(path); err != nil {
			return err
		}
		f.log(note(Expired, filepath.Base(path), 0))
	}
	return err
}

func (f *files) sync(file *lockedFile) {
	// A file that rotation has closed meanwhile was synced first.
	if err := file.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
		select {
		case f.syncFailed <- err:
		default:
		}
	}
}

// isSynced reports whether all lines are on disk, and no failure waits to be told.
func (f *files) isSynced() bool { return !f.unsynced && len(f.syncing) == 0 && len(f.syncFailed) == 0 }

func (f *files) syncError() error {
	select {
	case err := <-f.syncFailed:
		return err
	default:
		return nil
	}
}

func (f *files) close() error {
	f.background.Wait()
	return errors.Join(f.syncError(), f.file.Sync(), f.file.Close())
}
