package slots

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxRemembered bounds each of the three memories of a history.
	maxRemembered = 1 << 15
	// quickPart is the part of the timeout below which an attempt is quick.
	quickPart = 8
	// repaidPart is the part of the timeout that a quick answer, or a second, pays
	// off. It is small, so that a host which hangs one time in fifty stays in debt.
	repaidPart = 500
)

// Digest stands for a [Key], and does not give away its names.
type Digest int64

func (k Key) digest() Digest {
	sum := sha256.Sum256([]byte(k.Org + "\x00" + k.Host))
	return Digest(binary.BigEndian.Uint64(sum[:])) //nolint:gosec // Any 64 bits serve.
}

// record is how a lane's attempts have gone. Its debt is the time of its slow
// answers. One of those, however slow, does not cost a lane its standing: it
// would then wait behind every hanging host to win it back.
type record struct {
	quick   bool
	count   uint8 // of attempts, as far as typical weighs them
	typical time.Duration
	debt    time.Duration
	at      time.Time // of the latest answer
}

func (r record) add(took, timeout time.Duration) record {
	repaid := time.Duration(min(time.Since(r.at).Seconds(), 2*repaidPart) * float64(timeout/repaidPart))
	r.debt, r.at = max(0, r.debt-repaid), time.Now()
	if took < timeout/quickPart {
		r.debt, r.quick = max(0, r.debt-timeout/repaidPart), true
	} else {
		r.debt = min(r.debt+min(took, timeout), 2*timeout)
	}
	r.quick = r.quick && r.debt <= timeout
	r.count = min(r.count+1, 4)
	r.typical += (took - r.typical) / time.Duration(r.count)
	return r
}

// orgRecord is what is remembered of an organization.
type orgRecord struct {
	quickAt time.Time // when a quick host of its last answered
	// slowTurn is its place in the slow lines. It keeps that between waits, or a
	// caller who gives up would never get past the backlogs, which do not.
	slowTurn time.Time
}

// history outlives idle lanes. Quick lanes have a memory of their own, so that
// a flood of new hanging hosts cannot make Postern forget a good one.
type history struct {
	quick, slow *simplelru.LRU[Digest, record]
	orgs        *simplelru.LRU[string, orgRecord]
	// changes is nil until somebody keeps the standings.
	changes map[Digest]bool
	changed chan struct{}
}

func newHistory() *history {
	h := &history{changed: make(chan struct{}, 1)}
	// NewLRU fails only for a size below 1.
	h.quick, _ = simplelru.NewLRU(maxRemembered, func(lane Digest, _ record) { h.note(lane, false) })
	h.slow, _ = simplelru.NewLRU[Digest, record](maxRemembered, nil)
	h.orgs, _ = simplelru.NewLRU[string, orgRecord](maxRemembered, nil)
	return h
}

func (h *history) load(lane Digest) record {
	if r, found := h.quick.Get(lane); found {
		return r
	}
	r, _ := h.slow.Get(lane)
	return r
}

func (h *history) save(lane Digest, r record) {
	into, from := h.slow, h.quick
	if r.quick {
		into, from = h.quick, h.slow
		if !h.quick.Contains(lane) {
			h.note(lane, true)
		}
	}
	from.Remove(lane)
	into.Add(lane, r)
}

func (h *history) note(lane Digest, quick bool) {
	if h.changes == nil {
		return
	}
	// A change that undoes an untold one leaves nothing to tell, which bounds them.
	if _, untold := h.changes[lane]; untold {
		delete(h.changes, lane)
		return
	}
	h.changes[lane] = quick
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

// Recall takes lanes for quick, the latest last, and begins to note changes. The
// channel gets a value when [Scheduler.Changes] has some.
func (s *Scheduler) Recall(quick []Digest) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lane := range quick {
		if s.history.load(lane).count == 0 {
			s.history.save(lane, record{quick: true})
		}
	}
	s.history.changes = map[Digest]bool{}
	for _, lane := range quick {
		if !s.history.quick.Contains(lane) {
			s.history.note(lane, false) // There was no room, so it need not be kept.
		}
	}
	return s.history.changed
}

// Changes returns the lanes that have become quick, or ceased to be, since it was
// last called.
func (s *Scheduler) Changes() map[Digest]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.history.changes
	if changes != nil {
		s.history.changes = map[Digest]bool{}
	}
	return changes
}
