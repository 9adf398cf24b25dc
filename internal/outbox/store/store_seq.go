package store

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"
)

// A seq is a row's key: Unix microseconds, then replicaBits that tell apart the
// processes that write. So it needs no round trip, and age needs no index.
const replicaBits = 11

// NextSeq returns a seq above all that this process has given out.
func (tx *Tx) NextSeq() int64 { return tx.store.nextSeq(tx.Now) }

func (s *Store) nextSeq(now time.Time) int64 {
	for {
		last := s.lastTick.Load()
		if tick := max(last+1, now.UnixMicro()); s.lastTick.CompareAndSwap(last, tick) {
			return tick<<replicaBits | s.replica%(1<<replicaBits)
		}
	}
}

// SeqAt returns a bound that no seq given out at t or later is below.
func SeqAt(t time.Time) int64 {
	return min(max(t.UnixMicro(), 0), math.MaxInt64>>replicaBits) << replicaBits
}

func timeOf(seq int64) time.Time { return time.UnixMicro(seq >> replicaBits).UTC() }

// newID returns a public id that holds seq, and that cannot be guessed from it.
func newID(prefix string, seq int64) string {
	raw := binary.BigEndian.AppendUint64(nil, uint64(seq)) //nolint:gosec // A seq is positive.
	raw = append(raw, make([]byte, 8)...)
	_, _ = rand.Read(raw[8:]) // Documented never to fail.
	return prefix + hex.EncodeToString(raw)
}

// seqOf returns the seq inside an id, or 0, which no row has.
func seqOf(id string) int64 {
	_, digits, _ := strings.Cut(id, "_")
	seq, _ := strconv.ParseInt(digits[:min(len(digits), 16)], 16, 64)
	return seq
}

func seqsOf[T any](list []T, seq func(T) int64) []int64 {
	seqs := make([]int64, len(list))
	for i, item := range list {
		seqs[i] = seq(item)
	}
	return seqs
}
