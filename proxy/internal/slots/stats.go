package slots

import "time"

// Holder is one slot in use.
type Holder struct {
	Key
	Since time.Time
	Quick bool
}

// Stats returns the slots in use, and how many wait for one.
func (s *Scheduler) Stats() (holders []Holder, waiters int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noticeOverruns()
	for e := s.held.Front(); e != nil; e = e.Next() {
		if slot := at[Slot](e); slot.occupied.Load() {
			holders = append(holders, Holder{Key: slot.lane.key, Since: slot.since, Quick: slot.lane.class == quick})
		}
	}
	return holders, s.waiters + s.held.Len() - len(holders)
}
