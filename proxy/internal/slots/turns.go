package slots

import "time"

// crowdWindow is how long a send keeps a slot free of every other organization.
const crowdWindow = time.Minute

// dispatch gives out every slot and pull that the rules now allow.
func (s *Scheduler) dispatch() {
	if s.closed {
		return
	}
	s.noticeOverruns()
	for s.held.Len() < s.config.Slots {
		l, line := s.next()
		if l == nil {
			break
		}
		if line.slow() {
			s.grantSlow(l, line)
		} else {
			s.grant(l, line)
		}
	}
	s.pullAhead()
}

// after changes the state later, and then acts on it.
func (s *Scheduler) after(wait time.Duration, change func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
		s.dispatch()
	})
}

func (s *Scheduler) grantSlow(inTurn *lane, line line) {
	newcomer, itsLine := s.latestNewcomer()
	if s.newcomers.wentLast = newcomer != nil; newcomer == nil {
		s.grant(inTurn, line)
		return
	}
	s.grant(newcomer, itsLine).outOfTurn = true
	s.newcomers.held++
}

func (s *Scheduler) grant(l *lane, line line) *Slot {
	s.sendToBack(l, line)
	if line == slowOffers {
		return s.reserve(l)
	}
	slot := at[Slot](l.waiters.Front())
	l.waiters.Remove(slot.place)
	s.waiting--
	s.hold(slot, line.slow())
	s.start(slot)
	close(slot.granted)
	return slot
}

// next picks the lane whose turn it is, and the line in which it stood.
func (s *Scheduler) next() (*lane, line) {
	var best *org
	var bestLine line
	for _, line := range [...]line{quickSends, slowSends, slowOffers} {
		if line.slow() && s.slowHaveTheirShare() || line == slowOffers && s.pullRoom() == 0 {
			continue
		}
		o := s.firstIn(line)
		if o != nil && (best == nil || o.held < best.held ||
			o.held == best.held && o.queues[line].turn.compare(best.queues[bestLine].turn) < 0) {
			best, bestLine = o, line
		}
	}
	if best == nil {
		return nil, 0
	}
	return at[lane](best.queues[bestLine].lanes.Front()), bestLine
}

// firstIn finds the first organization of those that hold fewest. Only as many
// as there are slots hold any, so the walk is short however long the line.
//
// In the slow lines only slow slots count. Otherwise an organization's busy
// quick host would forever keep its slow host behind others' hanging ones.
func (s *Scheduler) firstIn(line line) *org {
	var best *org
	fewest := 0
	for _, o := range s.lines[line] {
		if s.hasItsShare(o, line) {
			continue
		}
		holds := o.held
		if line.slow() {
			holds = o.slow
		}
		if holds == 0 {
			return o
		}
		if best == nil || holds < fewest {
			best, fewest = o, holds
		}
	}
	return best
}

// share is the most that one organization, or all slow attempts, may hold.
func (s *Scheduler) share() int { return max(1, s.config.Slots-1) }

// slowHaveTheirShare keeps no slot free while there is no quick host to keep it for.
func (s *Scheduler) slowHaveTheirShare() bool {
	return s.slow >= s.share() && s.history.quick.Len() > 0
}

// hasItsShare also keeps an organization's slow hosts from taking all of its
// share while it has a quick one.
func (s *Scheduler) hasItsShare(o *org, line line) bool {
	sparesOne := line.slow() && o.slow >= max(1, s.share()-1) && time.Since(o.quickAt) < crowdWindow
	return (o.held >= s.share() || sparesOne) && s.crowded(o.name)
}

func (s *Scheduler) crowded(org string) bool {
	other := s.senders[0]
	if other.org == org {
		other = s.senders[1]
	}
	return time.Since(other.at) < crowdWindow
}

func (s *Scheduler) noteSender(org string) {
	if s.senders[0].org != org {
		s.senders[1] = s.senders[0]
	}
	s.senders[0] = sender{org, time.Now()}
}
