package store

import "time"

// Expire removes the small records that are older than cutoff and no longer
// matter, and operations that no limit can still count.
func (tx *Tx) Expire(cutoff time.Time) {
	tx.exec(`DELETE FROM operations WHERE seq < ?`, SeqAt(tx.Now.Add(-time.Hour)))
	tx.exec(`DELETE FROM notices WHERE seq < ?`, SeqAt(cutoff))
	// An event that is kept because a delivery waits keeps these with it.
	oldest := SeqAt(cutoff)
	if kept := tx.EventsBetween(0, oldest, 1); len(kept) > 0 {
		oldest = kept[0].Seq
	}
	tx.exec(`DELETE FROM revocations WHERE lifted_seq <> 0 AND lifted_seq < ?`, oldest)
	tx.exec(`DELETE FROM event_types WHERE last_seq < ?`, oldest)
}

// EraseTraces removes an organization's notices and event types, or with an
// eventID only that event's notices.
func (tx *Tx) EraseTraces(org, eventID string) {
	if eventID != "" {
		tx.exec(`DELETE FROM notices WHERE org = ? AND event_id = ?`, org, eventID)
		return
	}
	tx.exec(`DELETE FROM notices WHERE org = ?`, org)
	tx.exec(`DELETE FROM event_types WHERE org = ?`, org)
	tx.exec(`DELETE FROM revocations WHERE org = ? AND lifted_seq <> 0`, org)
}
