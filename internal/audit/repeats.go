package audit

import "hash/maphash"

// repeatWindow is how far back a repeated line is sure to be recognized.
const repeatWindow = 500_000

// repeats remembers the latest lines by their seals, in about 40 MiB at most.
// The seed is random, so nobody can make one line pass for another.
type repeats struct {
	seed          maphash.Seed
	recent, older map[uint64]struct{}
	// forgot is set once some lines are out of the window.
	forgot bool
}

func newRepeats() *repeats {
	return &repeats{seed: maphash.MakeSeed(), recent: map[uint64]struct{}{}, older: map[uint64]struct{}{}}
}

// seen reports whether the line came before, and remembers it.
func (r *repeats) seen(line *sealed) bool {
	mark := maphash.Bytes(r.seed, line.sum[:])
	_, isRecent := r.recent[mark]
	if _, isOlder := r.older[mark]; isRecent || isOlder {
		return true
	}
	if len(r.recent) == repeatWindow {
		r.forgot = len(r.older) > 0
		clear(r.older)
		r.recent, r.older = r.older, r.recent
	}
	r.recent[mark] = struct{}{}
	return false
}
