package slots

import "time"

// Holder is one attempt on the wire.
type Holder struct {
	Key
	Since time.Time
	Quick bool
}

// Stats is the state of a Scheduler at one moment.
type Stats struct {
	Holders []Holder
	Waiting int
	Offered int
}

// Stats returns the present state.
func (s *Scheduler) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noticeOverruns()
	stats := Stats{Waiting: s.waiting, Offered: s.lookahead.offers}
	for e := s.held.Front(); e != nil; e = e.Next() {
		if slot := at[Slot](e); slot.onWire {
			stats.Holders = append(stats.Holders, Holder{Key: slot.lane.key, Since: slot.since, Quick: !slot.slow})
		}
	}
	return stats
}
