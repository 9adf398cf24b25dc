package slots

import "time"

// Queued work is pulled in two ways, so that it is neither late nor stale.
// A quick lane is pulled ahead: as much as the slots will take in the next
// moment. Nobody can tell when a slow slot will come free, so any other lane
// stands in line itself, and is pulled into a slot briefly reserved for it.
const (
	// horizon is how much work, for each slot, is pulled ahead.
	horizon = 100 * time.Millisecond
	// leastCost keeps very fast hosts from filling the horizon with thousands.
	leastCost  = 2 * time.Millisecond
	fewTickets = 4
	maxBatch   = 32

	maxOffers       = 1 << 15
	maxOffersPerOrg = 1 << 10
)

// Pull takes due work from a lane: at most one piece for each ticket. It must
// see to it that every ticket is closed, and reports whether more work is due.
type Pull func(tickets []*Ticket) (more bool)

// lookahead accounts for tickets: work that is pulled but not yet on the wire.
type lookahead struct {
	offers  int
	tickets int
	cost    time.Duration // of the counted tickets
	orgs    int           // with a counted ticket
}

// Offer says that a lane has due work. It is pulled until a Pull reports no
// more. Offer reports false if too many lanes are on offer; try again later.
func (s *Scheduler) Offer(key Key, pull Pull) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lane(key)
	accepted := !s.closed && (l.pull != nil || s.hasRoomFor(l))
	if accepted {
		s.setPull(l, pull)
		l.reoffered = true
	}
	s.settle(l)
	s.dispatch()
	return accepted
}

// hasRoomFor keeps as much room again for known quick hosts and for each
// organization's first lane, so that others' backlogs do not shut them out.
func (s *Scheduler) hasRoomFor(l *lane) bool {
	if l.record.quick || l.org.offers == 0 {
		return s.lookahead.offers < 2*maxOffers
	}
	return s.lookahead.offers < maxOffers && l.org.offers < maxOffersPerOrg
}

func (s *Scheduler) setPull(l *lane, pull Pull) {
	change := 0
	switch {
	case l.pull == nil && pull != nil:
		change = 1
	case l.pull != nil && pull == nil:
		change = -1
	}
	l.pull = pull
	l.org.offers += change
	s.lookahead.offers += change
}

// orgLookahead is the number of tickets above which an organization is not pulled.
func (s *Scheduler) orgLookahead() int { return max(maxBatch, 2*s.config.Slots) }

// pullRoom is how many more tickets may exist.
func (s *Scheduler) pullRoom() int {
	room := 1024 + 4*s.config.Slots
	if s.config.PaceCount > 0 {
		room = min(room, s.paceRoom())
	}
	return max(0, room-s.lookahead.tickets)
}

func (s *Scheduler) pullAhead() {
	ahead := time.Duration(s.config.Slots) * horizon
	for len(s.lines[quickOffers]) > 0 {
		o := s.leastAhead()
		l := at[lane](o.queues[quickOffers].lanes.Front())
		cost := horizon / 2
		if l.record.count > 0 {
			cost = max(l.record.typical, leastCost)
		}
		batch, spare := min(l.window, maxBatch, s.pullRoom()), ahead-s.lookahead.cost
		// Room comes free a ticket at a time. Where it is soon there for a few, waiting
		// lets them share a claim and a lookup.
		few := time.Duration(min(batch, fewTickets)) * cost
		short := spare <= 0 || spare < few && few <= ahead/4
		// While one organization alone fills the horizon, it may be leaving a slot free.
		second := o.counted == 0 && s.lookahead.orgs == 1
		if batch == 0 || short && !second {
			return
		}
		tickets := make([]*Ticket, max(1, min(batch, int(spare/cost))))
		s.sendToBack(l, quickOffers)
		for i := range tickets {
			tickets[i] = s.newTicket(l, cost)
		}
		s.startPull(l, tickets)
	}
}

func (s *Scheduler) leastAhead() *org {
	var best *org
	for _, o := range s.lines[quickOffers] {
		if o.tickets == 0 {
			return o
		}
		if best == nil || o.tickets < best.tickets {
			best = o
		}
	}
	return best
}

func (s *Scheduler) reserve(l *lane) *Slot {
	ticket := s.newTicket(l, 0)
	ticket.reserved = &Slot{scheduler: s, lane: l, ticket: ticket}
	s.hold(ticket.reserved, true)
	s.startPull(l, []*Ticket{ticket})
	return ticket.reserved
}

func (s *Scheduler) startPull(l *lane, tickets []*Ticket) {
	pull := l.pull
	l.pulling, l.reoffered = true, false
	s.settle(l)
	s.pulls.Go(func() {
		more := pull(tickets)
		s.mu.Lock()
		defer s.mu.Unlock()
		l.pulling = false
		if !more && !l.reoffered {
			s.setPull(l, nil)
		}
		s.settle(l)
		s.dispatch()
	})
}

// pace is a sliding window over the starts of pulled attempts.
type pace struct {
	starts []time.Time
	timer  *time.Timer
}

func (p *pace) stop() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}

// paceRoom also sees to it that the scheduler wakes when the window moves.
func (s *Scheduler) paceRoom() int {
	p := &s.pace
	for len(p.starts) > 0 && time.Since(p.starts[0]) > s.config.PacePer {
		p.starts = p.starts[1:]
	}
	if len(p.starts) > 0 && p.timer == nil {
		p.timer = s.after(s.config.PacePer-time.Since(p.starts[0])+time.Millisecond, func() { p.timer = nil })
	}
	return s.config.PaceCount - len(p.starts)
}
