package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/postern/postern/proxy"
)

const (
	// groupPause is the least time before a write that nobody waits for, so that a busy log makes few.
	groupPause = 2 * time.Millisecond
	// tickEvery paces retries and the care of files, and restEvery does once nothing is left to sync or sign.
	tickEvery, restEvery = 250 * time.Millisecond, 5 * time.Second
	// chunkBytes is about the most that is sealed ahead of the output.
	chunkBytes = 64 << 10
)

// writer is the state of the one goroutine that writes.
type writer struct {
	log    *Log
	logger *slog.Logger
	sealer *sealer
	signer signer
	out    io.Writer
	files  *files // nil unless out is a regular file
	close  func() error

	head link
	// batch is what was last taken from the queue, and unsealed the rest of it.
	batch    pending
	unsealed []byte
	// unsent outlives a failed write, so that half a line gets its other half.
	unsent []byte
}

func newWriter(l *Log, config Config) (*writer, error) {
	w := &writer{log: l, logger: config.Logger, sealer: newSealer(config.Key), signer: signer{key: config.SigningKey}}
	end, err := w.open(config)
	if err != nil {
		return nil, err
	}
	if config.AlsoStdout {
		w.out = &tee{first: w.out, second: config.Stdout}
	}
	w.head, l.instance = end.head, instanceAfter(end.instance)
	l.crashed = end.running
	if end.tornBytes > 0 {
		l.Write(note(TornLine, "", end.tornBytes))
	}
	return w, nil
}

func (w *writer) open(config Config) (end ending, err error) {
	if config.Path == "-" {
		w.out, w.close = config.Stdout, func() error { return nil }
		return ending{head: origin}, nil
	}
	if info, err := os.Stat(config.Path); err == nil && !info.Mode().IsRegular() {
		// Without O_NONBLOCK, a pipe that has no reader would hang the start.
		stream, err := os.OpenFile(config.Path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		w.out, w.close = stream, stream.Close
		return ending{head: origin}, err
	}
	w.files, end, err = openFiles(config, w.sealer, w.log.Write)
	w.out, w.close = w.files, w.files.close
	return end, err
}

func (w *writer) run() {
	defer close(w.log.done)
	tick, pause := time.NewTimer(tickEvery), time.NewTimer(groupPause)
	defer tick.Stop()
	defer pause.Stop()
	var err error
	for paused, resting := false, false; ; {
		wake, hurry := w.log.wake, w.log.hurry
		if err != nil { // Retry at the pace of the ticks.
			wake, hurry = nil, nil
		} else if paused {
			wake = nil
		}
		ticked := false
		select {
		case <-w.log.closing:
			if w.files != nil && resting {
				w.files.noticeMove()
			}
			w.finish()
			return
		case <-hurry:
			runtime.Gosched() // Attempts that shared a DNS answer come together, and so can share a write too.
		case <-wake:
		case <-pause.C:
			paused = false
			continue
		case <-tick.C:
			ticked = true
		}
		if !ticked {
			paused = true
			pause.Reset(groupPause)
		}
		var tendErr error
		if w.files != nil && (ticked || resting) { // During a rest the file may have been moved.
			tendErr = w.files.tend()
		}
		err = errors.Join(tendErr, w.flush())
		if ticked || resting {
			resting = ticked && err == nil && !w.signer.owes() && (w.files == nil || w.files.isSynced())
			tick.Reset(w.untilTick(resting))
		}
		switch changed := w.log.settle(err); {
		case changed && err != nil:
			w.logger.Error("the audit log cannot be written; nothing is sent until it can", "error", err)
		case changed:
			w.logger.Info("the audit log is written again")
		}
	}
}

// untilTick lets an idle process sleep. At rest, only old files are left to care for.
func (w *writer) untilTick(resting bool) time.Duration {
	switch {
	case !resting:
		return tickEvery
	case w.files == nil:
		return math.MaxInt64
	}
	return max(tickEvery, min(restEvery, w.files.Retention/10))
}

func (w *writer) finish() {
	// The first flush may only complete a batch that had failed.
	err := w.flush()
	if err == nil {
		err = w.flush()
	}
	w.log.settle(err)
	if err == nil {
		if w.log.hasStarted() {
			w.seal(w.encodeNote(Stopped, 0))
		}
		err = w.sign()
	}
	err = errors.Join(err, w.close())
	if err != nil {
		w.log.closeErr = fmt.Errorf("the audit log's last lines may be lost: %w", err)
		return
	}
	w.logger.Info("audit log closed", "seq", w.head.seq, "head", string(w.head.sum[:]))
}

// flush writes the batch in hand or, with none, the next.
func (w *writer) flush() error {
	if len(w.unsealed)+len(w.unsent) == 0 {
		w.takeBatch()
	}
	for {
		// A start is signed in the write that it goes out with, so that no crash explains an unsigned one.
		if w.batch.hasStart && len(w.unsent) > 0 || w.signer.due() {
			w.addCheckpoint()
		}
		if err := w.send(); err != nil {
			return err
		}
		if err := w.turnFile(); err != nil {
			return err
		}
		for len(w.unsealed) > 0 && len(w.unsent) < chunkBytes {
			var object []byte
			object, w.unsealed, _ = bytes.Cut(w.unsealed, []byte("\n"))
			w.seal(object)
		}
		if len(w.unsent) == 0 {
			return nil
		}
	}
}

func (w *writer) seal(object []byte) {
	w.unsent, w.head = w.sealer.seal(w.unsent, w.head, object)
	w.signer.wrote(w.batch.since)
}

func (w *writer) send() error {
	if len(w.unsent) == 0 {
		return nil
	}
	n, err := w.out.Write(w.unsent)
	w.unsent = w.unsent[:copy(w.unsent, w.unsent[n:])]
	return err
}

// addCheckpoint seals one, if any line lacks it.
func (w *writer) addCheckpoint() {
	if w.signer.owes() {
		w.unsent, w.head = w.sealer.seal(w.unsent, w.head, new(w.signer.checkpoint(w.log.instance, w.head)).encode())
	}
}

func (w *writer) sign() error {
	w.addCheckpoint()
	return w.send()
}

func (w *writer) encodeNote(code proxy.Code, count int64) []byte {
	record := note(code, "", count)
	if code == Rotated {
		record.Release = w.log.release
	}
	record.Instance = w.log.instance
	return record.encode()
}

func (w *writer) takeBatch() {
	buffer := w.batch.objects[:0]
	if cap(buffer) > 4*chunkBytes {
		buffer = nil // Gives back what a burst took.
	}
	w.batch = w.log.take(buffer)
	if w.batch.lost > 0 {
		w.batch.objects = append(append(w.batch.objects, w.encodeNote(LinesLost, w.batch.lost)...), '\n')
	}
	w.unsealed = w.batch.objects
}

// turnFile starts the next file if that is due. Nothing is unsent at this point.
func (w *writer) turnFile() error {
	if w.files == nil {
		return nil
	}
	if w.files.due() {
		if err := w.sign(); err != nil {
			return err
		}
		if err := w.files.rotate(w.head); err != nil {
			return err
		}
	}
	if w.files.size == 0 && w.head != origin {
		w.logger.Info("audit log rotated", "seq", w.head.seq, "head", string(w.head.sum[:]))
		w.seal(w.encodeNote(Rotated, 0))
	}
	return nil
}
