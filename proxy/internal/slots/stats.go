package slots

import "time"

// Holder is one slot in use.
type Holder struct {
	Key
	Since time.Time
	Quick bool
}

// Stats returns the slots in use, and how many wait for one.
func (q *Queue) Stats() (holders []Holder, waiters int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.noticeOverruns()
	for e := q.held.Front(); e != nil; e = e.Next() {
		if slot := at[Slot](e); slot.occupied.Load() {
			holders = append(holders, Holder{Key: slot.lane.key, Since: slot.since, Quick: slot.lane.class == quick})
		}
	}
	return holders, q.waiters + q.held.Len() - len(holders)
}
