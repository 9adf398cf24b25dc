package slots

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxRemembered bounds each of the three memories of a history.
	maxRemembered = 1 << 15
	// quickPart is the part of the timeout below which an answer is quick.
	quickPart = 8
	// repaidPart is the part of the timeout that a quick answer, or a second, pays off. It is small, so
	// that a host which hangs one time in fifty stays in debt.
	repaidPart = 500
)

// Digest stands for an organization and a host, and does not give away their names. It is the same in
// every process.
type Digest int64

func (k Key) digest() Digest {
	sum := sha256.Sum256([]byte(k.Org + "\x00" + k.Host))
	return Digest(binary.BigEndian.Uint64(sum[:])) //nolint:gosec // Any 64 bits serve.
}

// record is how a host has answered an organization. The time of its slow answers is its debt, of two
// timeouts at most. It is quick from its first quick answer on, while it owes no more than one timeout.
// So one hang does not cost a good host its place: it would then wait behind every host that hangs to win it back.
type record struct {
	quick bool
	debt  time.Duration
	// at and took are of the latest answer.
	at   time.Time
	took time.Duration
}

func (r record) add(took, timeout time.Duration) record {
	repaid := time.Duration(min(time.Since(r.at).Seconds(), 2*repaidPart) * float64(timeout/repaidPart))
	r.debt, r.at, r.took = max(0, r.debt-repaid), time.Now(), took
	if took < timeout/quickPart {
		r.debt, r.quick = max(0, r.debt-timeout/repaidPart), true
	} else {
		r.debt = min(r.debt+min(took, timeout), 2*timeout)
	}
	r.quick = r.quick && r.debt <= timeout
	return r
}

// history outlives the nodes. Quick hosts have a memory of their own, so that a flood of new hosts that
// hang cannot make Postern forget a good one.
type history struct {
	quick, slow *simplelru.LRU[Digest, record]
	// turns are those of callers and organizations, by a hash of their key.
	turns *simplelru.LRU[uint64, [classes]time.Time]
	seed  maphash.Seed
	// changes has the hosts that became quick or ceased to be. It is nil until somebody asks for them.
	changes map[Digest]bool
	changed chan struct{}
}

func newHistory() *history {
	h := &history{seed: maphash.MakeSeed(), changed: make(chan struct{}, 1)}
	// NewLRU fails only for a size below 1.
	h.quick, _ = simplelru.NewLRU(maxRemembered, func(host Digest, _ record) { h.noteChange(host, false) })
	h.slow, _ = simplelru.NewLRU[Digest, record](maxRemembered, nil)
	h.turns, _ = simplelru.NewLRU[uint64, [classes]time.Time](maxRemembered, nil)
	return h
}

// turnsOf gives the present time for a key that is not known.
func (h *history) turnsOf(key Key) (turns [classes]time.Time, known bool) {
	turns, known = h.turns.Get(maphash.Comparable(h.seed, key))
	if !known {
		turns[quick], turns[slow] = time.Now(), time.Now()
	}
	return turns, known
}

func (h *history) keepTurns(key Key, turns [classes]time.Time) {
	h.turns.Add(maphash.Comparable(h.seed, key), turns)
}

func (h *history) load(host Digest) record {
	if r, found := h.quick.Get(host); found {
		return r
	}
	r, _ := h.slow.Get(host)
	return r
}

// add counts an answer, and reports whether the host is now quick.
func (h *history) add(host Digest, took, timeout time.Duration) bool {
	r := h.load(host).add(took, timeout)
	into, from := h.slow, h.quick
	if r.quick {
		into, from = h.quick, h.slow
		if !h.quick.Contains(host) {
			h.noteChange(host, true)
		}
	}
	from.Remove(host)
	into.Add(host, r)
	return r.quick
}

func (h *history) noteChange(host Digest, isQuick bool) {
	if h.changes == nil {
		return
	}
	// A change that undoes an untold one leaves nothing to tell, which bounds them.
	if _, untold := h.changes[host]; untold {
		delete(h.changes, host)
		return
	}
	h.changes[host] = isQuick
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

// IsQuick reports whether a host is known to answer an organization quickly.
func (s *Scheduler) IsQuick(key Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history.quick.Contains(key.digest())
}

// RestoreQuick takes hosts for quick, the latest last, and begins to note changes. The channel gets a
// value when [Scheduler.QuickChanges] has some.
func (s *Scheduler) RestoreQuick(hosts []Digest) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.changes = map[Digest]bool{} // Those for which there is no room need not be kept.
	for _, host := range hosts {
		s.history.quick.Add(host, record{quick: true})
	}
	return s.history.changed
}

// QuickChanges returns the hosts that have become quick, or ceased to be, since it was last called.
func (s *Scheduler) QuickChanges() map[Digest]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.history.changes
	if changes != nil {
		s.history.changes = map[Digest]bool{}
	}
	return changes
}
