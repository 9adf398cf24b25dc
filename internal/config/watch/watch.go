// Package watch follows files that may change while Postern runs. It reads them again and again, which,
// unlike a watch on one file, also sees a Kubernetes ConfigMap swap the link above it.
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// Every is how often [Files.Poll] should be called.
const Every = 500 * time.Millisecond

// startPatience is how long a start waits for a writer to finish.
const startPatience = 10 * time.Second

// ErrBeingWritten means that a program still has a file open for writing. Half of a policy can be a
// valid policy, and a laxer one.
var ErrBeingWritten = errors.New("another program has it open for writing, and it is not loaded until that has closed it")

// Files are one or more files that are read together, into a T. They are not safe for concurrent use.
type Files[T comparable] struct {
	read    func() (T, error)
	writers *writers
	// loaded was last handed out, and seen was last read.
	loaded, seen reading[T]
	// told is set once Poll has said that the present change waits for its writer.
	told bool
}

// reading is what a read gave. The error is text, so that two can be compared.
type reading[T comparable] struct {
	content T
	failure string
}

// Open returns the files, and their first content. Empty paths are passed over. Unless there is an
// error, the caller must close them.
func Open[T comparable](read func() (T, error), paths ...string) (*Files[T], T, error) {
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	f := &Files[T]{read: read, writers: watchWriters(paths)}
	// A writer may come and go during a read, so two in a row must agree.
	for deadline := time.Now().Add(startPatience); ; time.Sleep(Every / 5) {
		content, _ := read()
		busy := f.writers.busy()
		again, err := read()
		if busy != "" || again != content {
			if time.Now().Before(deadline) {
				continue
			}
			err = fmt.Errorf("%s: %w", cmp.Or(busy, strings.Join(paths, ", ")), ErrBeingWritten)
		}
		if err != nil {
			f.Close()
			return nil, again, err
		}
		f.loaded.content, f.seen.content = again, again
		return f, again, nil
	}
}

// Poll reads the files, and reports whether their content or their error has changed. A change must stand for
// two polls, since a certificate and its key are written one after the other, and since not every system
// shows who is writing. With now, as after a SIGHUP, whatever the files hold counts as a change at once.
func (f *Files[T]) Poll(now bool) (content T, changed bool, err error) {
	busyBefore := f.writers.busy()
	content, err = f.read()
	latest := reading[T]{content: content}
	if err != nil {
		latest.failure = err.Error()
	}
	settled := latest == f.seen
	f.seen = latest
	if !now && (latest == f.loaded || !settled) {
		return content, false, nil
	}
	if busy := cmp.Or(busyBefore, f.writers.busy()); busy != "" {
		changed = now || !f.told
		f.told = true
		return content, changed, fmt.Errorf("%s: %w", busy, ErrBeingWritten)
	}
	f.loaded, f.told = latest, false
	return content, true, err
}

// Follow calls load at each change and each signal, until ctx ends. It tells the error of each try, or nil.
func (f *Files[T]) Follow(ctx context.Context, signals <-chan os.Signal, load func(T) error, tell func(error)) {
	for polls := time.Tick(Every); ; {
		signalled := false
		select {
		case <-ctx.Done():
			return
		case <-signals:
			signalled = true
		case <-polls:
		}
		switch content, changed, err := f.Poll(signalled); {
		case !changed:
		case err != nil:
			tell(err)
		default:
			tell(load(content))
		}
	}
}

// Close gives back what the system was asked to watch.
func (f *Files[T]) Close() { f.writers.close() }
