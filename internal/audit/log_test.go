package audit_test

import (
	"bytes"
	"errors"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/postern/postern/internal/audit"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/testenv/simtime"
	"github.com/postern/postern/proxy"
)

// disk takes as many bytes as it has room for, and hangs until unstall is closed.
type disk struct {
	unstall chan struct{}

	mu   sync.Mutex
	room int
	text bytes.Buffer
}

func (d *disk) Write(data []byte) (int, error) {
	if d.unstall != nil {
		<-d.unstall
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	n, _ := d.text.Write(data[:min(len(data), d.room-d.text.Len())])
	if n < len(data) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func (d *disk) grow() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room = 1 << 30
}

func openOn(t *testing.T, d *disk) *audit.Log {
	t.Helper()
	log, err := audit.Open(audit.Config{Path: "-", Stdout: d})
	h.Must(t, err)
	return log
}

func TestAFullDiskLosesNoLineAndRecovers(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		d := &disk{room: 500}
		log := openOn(t, d)
		for n := range 10 {
			log.Write(delivery(n))
			time.Sleep(time.Second)
		}
		if err := log.Ready(); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("while full: %v", err)
		}
		d.grow()
		time.Sleep(time.Second)
		h.Must(t, log.Ready())
		h.Must(t, log.Close())
		if got, err := verifyText(audit.Expectation{}, d.text.String()); err != nil || !got.OK || got.Lines != 10 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestAStallBlocksNobodyAndKeepsRoomForWhatLeft(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		d := &disk{room: 1 << 30, unstall: make(chan struct{})}
		log := openOn(t, d)
		log.Write(delivery(0))
		time.Sleep(time.Second)
		h.Must(t, log.Ready())
		time.Sleep(2 * time.Second)
		if err := log.Ready(); err == nil || !strings.Contains(err.Error(), "stalled") {
			t.Errorf("while stalled: %v", err)
		}

		const flood = 30_000
		refusal := delivery(0)
		refusal.Code, refusal.Address = proxy.Unavailable, netip.Addr{}
		for range flood {
			log.Write(refusal)
		}
		log.Write(delivery(1))
		close(d.unstall)
		time.Sleep(time.Second)
		h.Must(t, log.Ready())
		h.Must(t, log.Close())

		counts := map[proxy.Code]int64{}
		for _, line := range h.Lines[audit.Record](t, d.text.String()) {
			counts[line.Code] += max(1, line.Count)
		}
		if counts[proxy.Delivered] != 2 || counts[audit.LinesLost] == 0 ||
			counts[audit.LinesLost]+counts[proxy.Unavailable] != flood {
			t.Errorf("counts: %v", counts)
		}
		if got, err := verifyText(audit.Expectation{}, d.text.String()); err != nil || !got.OK || got.RemarkCount != 1 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestWhoeverWaitsForALineHearsThatItWasNotWritten(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		d := &disk{room: 1 << 30, unstall: make(chan struct{})}
		log, start := openOn(t, d), time.Now()
		if err := log.WriteAndWait(delivery(0)); err == nil || time.Since(start) != 2*time.Second {
			t.Errorf("in a stall, after %s: %v", time.Since(start), err)
		}
		close(d.unstall)
		time.Sleep(time.Second)
		tooLong := delivery(1)
		tooLong.Rule = strings.Repeat("x", 1<<20)
		if log.WriteAndWait(tooLong) == nil {
			t.Error("a line that is too long was said to be written")
		}
		h.Must(t, log.WriteAndWait(delivery(2)))
		h.Must(t, log.Close())
	})
}

func TestCloseSaysWhenLinesAreLost(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		stalled := &disk{unstall: make(chan struct{})}
		for _, d := range []*disk{{}, stalled} {
			log := openOn(t, d)
			log.Write(delivery(0))
			if err := log.Close(); err == nil || !strings.Contains(err.Error(), "lost") {
				t.Errorf("got %v", err)
			}
		}
		close(stalled.unstall)
		time.Sleep(time.Second)
	})
}

func BenchmarkWrite(b *testing.B) {
	log, err := audit.Open(audit.Config{
		Path: filepath.Join(b.TempDir(), "audit.jsonl"), Key: key, RotateSize: 64 << 20, Retention: time.Hour,
	})
	h.Must(b, err)
	record := delivery(0)
	for n := 1; b.Loop(); n++ {
		log.Write(record)
		if n%2000 == 0 {
			h.Must(b, log.Flush())
		}
	}
	h.Must(b, log.Close())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "lines/s")
}
