package audit

import (
	"bytes"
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
	// to fullBytes, for what was already on the wire. What a restore needs may
	// go on to reservedBytes.
	busyBytes     = 2 << 20
	crowdedBytes  = 3 << 20
	fullBytes     = 8 << 20
	reservedBytes = 9 << 20
	// maxUnencoded is how many records may wait to be encoded together, which is far quicker
	// than one by one, since the encoder then stays in the processor's cache.
	maxUnencoded = 64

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
	// Release is Postern's version. [Log.Start] requires it.
	Release string
}

// Log is safe for concurrent use. Callers only ever add to a queue, which one
// goroutine seals and writes.
type Log struct {
	instance, release string
	// crashed is set if the file's last process did not stop cleanly.
	crashed bool
	// wake asks for a write soon, and hurry for one now.
	wake, hurry   chan struct{}
	closing, done chan struct{}
	beginClosing  sync.Once
	closeErr      error

	mu sync.Mutex
	// queued waits for the writer, and taken is in its hands.
	queued, taken pending
	// unencoded are the latest records of queued.
	unencoded []Record
	scratch   bytes.Buffer
	started   bool
	failed    error
}

// Open continues the chain in a file, or starts one. The caller must close the Log.
func Open(config Config) (*Log, error) {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	l := &Log{
		release: config.Release, wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1),
		closing: make(chan struct{}), done: make(chan struct{}),
	}
	w, err := newWriter(l, config)
	if err != nil {
		return nil, err
	}
	go w.run()
	return l, nil
}

// Instance names the machine and the chain.
func (l *Log) Instance() string { return l.instance }

// Start writes a server's first line, and makes [Log.Close] write its last. The line says which
// start of which database this is, if there is one, so that a restore can tell that a start is missing.
func (l *Log) Start(database string, number int64) {
	records := []Record{note(Started, database, number)}
	records[0].Release = l.release
	if l.crashed {
		records = append(records, note(UncleanStop, "", 0))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, record := range records {
		l.add(&record)
	}
	l.started, l.queued.hasStart = true, true
	raise(l.wake)
}

// Write adds a line, and never waits for the output. A line that finds no room
// is counted, and the count is written as soon as anything can be.
func (l *Log) Write(record Record) {
	l.mu.Lock()
	l.add(&record)
	l.mu.Unlock()
	raise(l.wake)
}

// WriteAndWait is Write, but returns nil only once the operating system has the line. It waits
// for two seconds at most. After an error the line is still written if the log recovers.
func (l *Log) WriteAndWait(record Record) error {
	l.mu.Lock()
	written := l.queued.sharedReceipt()
	l.add(&record)
	err := l.ready()
	l.mu.Unlock()
	raise(l.hurry)
	if err != nil {
		return err
	}
	<-written.done
	return written.err
}

func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// queueLimitFor returns how many bytes may be waiting before a line is only counted.
func queueLimitFor(r *Record) int {
	switch {
	case r.Code == OK && r.Change() != NoChange, r.Kind == KindDisabling, r.Kind == KindLog:
		return reservedBytes
	case r.AttemptID != "", r.Address.IsValid(), r.Code == OK, r.Kind == KindPolicy:
		return fullBytes
	}
	return crowdedBytes
}

// add queues a line, with the lock held.
func (l *Log) add(record *Record) {
	if l.queued.since.IsZero() {
		l.queued.since = time.Now()
	}
	l.unencoded = append(l.unencoded, *record)
	if len(l.unencoded) == maxUnencoded {
		l.encodeQueued()
	}
}

// encodeQueued counts the lines that find no room. Nobody who waits is then told that a line was written.
func (l *Log) encodeQueued() {
	for i := range l.unencoded {
		record := &l.unencoded[i]
		record.Instance = l.instance
		object := record.encodeIn(&l.scratch)
		if len(object) == 0 || len(object) > maxRecordBytes || l.waitingBytes()+len(object) > queueLimitFor(record) {
			l.queued.lost++
			l.queued.tell(errStalled)
			continue
		}
		l.queued.objects = append(append(l.queued.objects, object...), '\n')
	}
	clear(l.unencoded)
	l.unencoded = l.unencoded[:0]
}

func (l *Log) waitingBytes() int { return len(l.taken.objects) + len(l.queued.objects) }

var errStalled = errors.New("the audit log has stalled, and nothing leaves unrecorded; " +
	"check the disk or the reader of POSTERN_AUDIT_LOG")

// Ready reports an error from a failed or stalled write until one succeeds.
func (l *Log) Ready() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ready()
}

func (l *Log) ready() error {
	oldest := cmp.Or(l.taken.since, l.queued.since)
	switch {
	case l.failed != nil:
		return l.failed
	case l.waitingBytes() > busyBytes, !oldest.IsZero() && time.Since(oldest) > stallLimit:
		return errStalled
	}
	return nil
}

// Flush waits until no line does, or until [Log.Ready] fails. It is for moments
// when nothing else writes, such as the start.
func (l *Log) Flush() error {
	for ; ; time.Sleep(groupPause) {
		l.mu.Lock()
		idle := l.queued.since.IsZero() && l.taken.since.IsZero()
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
func (l *Log) take(buffer []byte) pending {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.taken.tell(nil) // The writer takes more only when it has written all that it had.
	l.encodeQueued()
	l.taken, l.queued = l.queued, pending{objects: buffer}
	return l.taken
}

func (l *Log) hasStarted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started
}

// settle records how a write went, tells those who wait for it, and reports whether it is news.
func (l *Log) settle(err error) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed = (err == nil) != (l.failed == nil)
	if err == nil {
		l.taken.tell(nil)
		l.taken, l.failed = pending{}, nil
		return changed
	}
	l.failed = fmt.Errorf("the audit log cannot be written (%w), and nothing leaves unrecorded; "+
		"check POSTERN_AUDIT_LOG", err)
	l.taken.tell(l.failed)
	l.queued.tell(l.failed)
	return changed
}
