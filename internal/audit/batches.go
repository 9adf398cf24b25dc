package audit

import (
	"runtime"
	"slices"
	"sync"
)

// A batch is decoded beside the others, as that takes most of a reader's time.
const (
	batchLines = 512
	batchBytes = 256 << 10
	maxBatches = 8
)

type batch struct {
	text    []byte
	entries []entry
	decoded sync.WaitGroup
}

func (b *batch) add(at Place, lines *lineReader) (full bool) {
	b.text = append(b.text, lines.text...)
	b.entries = append(b.entries, entry{
		at: at, text: b.text[len(b.text)-len(lines.text):], terminated: lines.terminated,
	})
	return len(b.entries) == batchLines || len(b.text) >= batchBytes
}

func (b *batch) decode(seals *sealer) {
	c := checker{sealer: seals}
	for i := range b.entries {
		e := &b.entries[i]
		e.decode()
		if e.shape == whole && seals != nil {
			e.verified = c.check(e)
		}
	}
}

// batchQueue holds the batches that are being decoded, oldest first.
type batchQueue struct {
	newSealer func() *sealer
	visit     func(*entry) error
	filling   *batch
	started   []*batch
}

// eachEntry visits every line in the order of the input. An entry lasts until
// visit returns. Seals are checked unless newSealer returns nil.
func (in Input) eachEntry(newSealer func() *sealer, visit func(*entry) error) error {
	q := &batchQueue{newSealer: newSealer, visit: visit, filling: new(batch)}
	ahead := min(2*runtime.GOMAXPROCS(0), maxBatches)
	err := in.each(func(at Place, lines *lineReader) error {
		if q.filling.add(at, lines) {
			return q.advance(ahead)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return q.advance(0)
}

// advance starts the batch that was being filled, and visits all but the newest few.
func (q *batchQueue) advance(keep int) error {
	next := q.filling
	next.decoded.Go(func() { next.decode(q.newSealer()) })
	q.started, q.filling = append(q.started, next), new(batch)
	for len(q.started) > keep {
		oldest := q.started[0]
		oldest.decoded.Wait()
		for i := range oldest.entries {
			if err := q.visit(&oldest.entries[i]); err != nil {
				return err
			}
		}
		q.started = slices.Delete(q.started, 0, 1)
		q.filling.text, q.filling.entries = oldest.text[:0], oldest.entries[:0]
	}
	return nil
}
