package slots

import (
	"cmp"
	"container/list"
	"slices"
	"time"
)

// line is one of the queues in which organizations, and within each its lanes,
// wait their turn. Keeping the kinds apart means that nobody walks past
// thousands of hanging lanes to find a quick one.
type line int

const (
	quickSends line = iota
	slowSends
	quickOffers
	slowOffers
	lineCount
)

func (l line) slow() bool { return l == slowSends || l == slowOffers }

// queue is an organization's stand in one line.
type queue struct {
	lanes list.List // of *lane, in turn
	turn  turn      // zero unless it stands
}

// turn is a place in a line. No two have the same number.
type turn struct {
	at     time.Time
	number uint64
}

func (t turn) compare(other turn) int {
	return cmp.Or(t.at.Compare(other.at), cmp.Compare(t.number, other.number))
}

func (q *queue) stands() bool { return q.turn.number != 0 }

func (s *Scheduler) stand(l *lane, line line, stands bool) {
	o, q := l.org, &l.org.queues[line]
	switch {
	case stands && l.places[line] == nil:
		l.places[line] = q.lanes.PushBack(l)
	case !stands && l.places[line] != nil:
		q.lanes.Remove(l.places[line])
		l.places[line] = nil
	}

	stands = q.lanes.Len() > 0
	if line == quickOffers || line == slowOffers {
		stands = stands && o.pauses == 0 && o.tickets <= s.orgLookahead()
	}
	switch {
	case stands && !q.stands():
		s.join(o, line, s.nextNumber())
	case !stands && q.stands():
		s.leave(o, line)
	}
}

func (s *Scheduler) join(o *org, line line, number uint64) {
	q := &o.queues[line]
	if q.turn = (turn{o.slowTurn, number}); !line.slow() {
		q.turn.at = time.Now()
	}
	s.lines[line] = slices.Insert(s.lines[line], s.placeOf(o, line), o)
}

func (s *Scheduler) leave(o *org, line line) {
	if orgs, place := s.lines[line], s.placeOf(o, line); place == 0 && len(orgs) > 1 {
		orgs[0], s.lines[line] = nil, orgs[1:] // The usual case moves nobody.
	} else {
		s.lines[line] = slices.Delete(orgs, place, place+1)
	}
	o.queues[line].turn = turn{}
}

func (s *Scheduler) placeOf(o *org, line line) int {
	place, _ := slices.BinarySearchFunc(s.lines[line], o.queues[line].turn, func(other *org, t turn) int {
		return other.queues[line].turn.compare(t)
	})
	return place
}

// sendToBack ends the turn of a lane and of its organization in a line.
func (s *Scheduler) sendToBack(l *lane, line line) {
	l.org.queues[line].lanes.MoveToBack(l.places[line])
	s.leave(l.org, line)
	if line.slow() {
		s.delaySlowTurn(l.org, 0)
	}
	s.join(l.org, line, s.nextNumber())
}

// delaySlowTurn puts an organization's next turn as far off as it would take the
// others who wait to use as much time. So turns share out time, not attempts.
func (s *Scheduler) delaySlowTurn(o *org, used time.Duration) {
	others := max(0, len(s.lines[slowSends])+len(s.lines[slowOffers])-1)
	o.slowTurn = time.Now().Add(used * time.Duration(others) / time.Duration(s.share()))
	for _, line := range [...]line{slowSends, slowOffers} {
		if q := &o.queues[line]; q.stands() {
			number := q.turn.number
			s.leave(o, line)
			s.join(o, line, number)
		}
	}
}

func (s *Scheduler) nextNumber() uint64 {
	s.turns++
	return s.turns
}
