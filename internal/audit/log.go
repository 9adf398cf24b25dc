// Package audit writes a hash-chained JSON line for every attempt and refusal,
// and reads such lines back.
package audit

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	// stallLimit is how long a line may wait before the log counts as failing.
	stallLimit = 2 * time.Second
	// With more than busyBytes waiting, the log counts as failing too. Past
	// crowdedBytes it only counts what was turned away, which keeps the rest, up
	// to fullBytes, for what was already on the wire.
	busyBytes    = 2 << 20
	crowdedBytes = 3 << 20
	fullBytes    = 8 << 20

	closeLimit = 5 * time.Second
)

// Config says where a [Log] goes.
type Config struct {
	// Path names a file, or is "-" for Stdout.
	Path   string
	Stdout io.Writer
	// AlsoStdout copies a file's lines to Stdout.
	AlsoStdout bool
	// Key, unless empty, seals the lines with HMAC.
	Key string
	// SigningKey, unless nil, signs checkpoints.
	SigningKey ed25519.PrivateKey
	// RotateSize and Retention are required for a file.
	RotateSize int64
	Retention  time.Duration
	Logger     *slog.Logger
}

// Log is safe for concurrent use. Callers only ever add to a queue, which one
// goroutine seals and writes.
type Log struct {
	instance      string
	wake          chan struct{}
	closing, done chan struct{}
	beginClosing  sync.Once
	closeErr      error

	mu    sync.Mutex
	queue []byte // JSON objects, one a line
	// queuedAt and takenAt are the ages of the oldest line in the queue and in
	// the writer's hands, or zero for none.
	queuedAt, takenAt time.Time
	takenBytes        int
	lost              int64
	failed            error
}

// Open continues the chain in a file, or starts one. The caller must close the Log.
func Open(config Config) (*Log, error) {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	l := &Log{wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{})}
	w, err := newWriter(l, config)
	if err != nil {
		return nil, err
	}
	go w.run()
	return l, nil
}

// Write adds a line, and never waits for the output. A line that finds no room
// is counted, and the count is written as soon as anything can be.
func (l *Log) Write(record Record) {
	record.Instance = l.instance
	object, room := record.encode(), fullBytes
	if record.turnedAway() {
		room = crowdedBytes
	}
	l.mu.Lock()
	if l.queuedAt.IsZero() {
		l.queuedAt = time.Now()
	}
	if len(object) == 0 || len(object) > maxRecordBytes || l.takenBytes+len(l.queue)+len(object) > room {
		l.lost++
	} else {
		l.queue = append(append(l.queue, object...), '\n')
	}
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Ready reports an error from a failed or stalled write until one succeeds.
func (l *Log) Ready() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	oldest := cmp.Or(l.takenAt, l.queuedAt)
	switch {
	case l.failed != nil:
		return fmt.Errorf("the audit log cannot be written (%w), and nothing leaves unrecorded; "+
			"check POSTERN_AUDIT_LOG", l.failed)
	case l.takenBytes+len(l.queue) > busyBytes, !oldest.IsZero() && time.Since(oldest) > stallLimit:
		return errors.New("the audit log has stalled, and nothing leaves unrecorded; " +
			"check the disk or the reader of POSTERN_AUDIT_LOG")
	}
	return nil
}

// Flush waits until no line does, or until [Log.Ready] fails. It is for moments
// when nothing else writes, such as the start.
func (l *Log) Flush() error {
	for ; ; time.Sleep(groupPause) {
		l.mu.Lock()
		idle := l.queuedAt.IsZero() && l.takenAt.IsZero()
		l.mu.Unlock()
		if err := l.Ready(); err != nil || idle {
			return err
		}
	}
}

// Close writes what waits, for five seconds at most, and says if it could not.
func (l *Log) Close() error {
	l.beginClosing.Do(func() { close(l.closing) })
	select {
	case <-l.done:
		return l.closeErr
	case <-time.After(closeLimit):
		return errors.New("the audit log has stalled, and its last lines are lost")
	}
}

// take hands the queue to the writer, in exchange for an empty buffer.
func (l *Log) take(spare []byte) (objects []byte, lost int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	objects, lost = l.queue, l.lost
	l.takenAt, l.takenBytes = l.queuedAt, len(objects)
	l.queue, l.queuedAt, l.lost = spare, time.Time{}, 0
	return objects, lost
}

// settle records how a write went, and reports whether that is news.
func (l *Log) settle(err error) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.takenAt, l.takenBytes = time.Time{}, 0
	}
	changed = (err == nil) != (l.failed == nil)
	l.failed = err
	return changed
}
