package store

import "time"

// backlog is an organization's count of waiting deliveries within one
// transaction. It has a row of its own, as counting a million takes too long.
type backlog struct {
	stored, change int
	known          bool
}

func (tx *Tx) backlog(org string) *backlog {
	if tx.backlogs[org] == nil {
		tx.backlogs[org] = &backlog{}
	}
	return tx.backlogs[org]
}

// StoredBacklog is [Tx.Backlog] as it was committed.
func (r *Reader) StoredBacklog(org string) int {
	return first(rows(r, column[int], `SELECT waiting FROM backlogs WHERE org = ?`, org))
}

// Backlog counts an organization's waiting deliveries.
func (tx *Tx) Backlog(org string) int {
	b := tx.backlog(org)
	if !b.known {
		b.stored, b.known = tx.StoredBacklog(org), true
	}
	return b.stored + b.change
}

func (tx *Tx) countBacklog(d *Delivery) {
	switch {
	case d.Waiting() && !d.storedAsWaiting:
		tx.backlog(d.Org).change++
	case !d.Waiting() && d.storedAsWaiting:
		tx.backlog(d.Org).change--
	}
	d.storedAsWaiting = d.Waiting()
}

func (tx *Tx) saveBacklogs() {
	for org, b := range tx.backlogs {
		if b.change != 0 {
			tx.exec(`INSERT INTO backlogs (org, waiting) VALUES (?, ?)
				ON CONFLICT (org) DO UPDATE SET waiting = backlogs.waiting + excluded.waiting`, org, b.change)
		}
		if b.change < 0 {
			tx.exec(`DELETE FROM backlogs WHERE org = ? AND waiting = 0`, org)
		}
	}
}

// TotalBacklog counts everyone's waiting deliveries.
func (r *Reader) TotalBacklog() int {
	return first(rows(r, column[int], `SELECT CAST(coalesce(sum(waiting), 0) AS BIGINT) FROM backlogs`))
}

// Due is a waiting delivery's place in line.
type Due struct {
	Lane
	At  time.Time
	Seq int64
}

func scanDue(scan scanner) (due Due, err error) {
	err = scan(&due.Org, &due.Host, at(&due.At), &due.Seq)
	return due, err
}

// DueAfter lists the waiting deliveries that come after one, soonest first. The
// zero Due comes before all.
func (r *Reader) DueAfter(after Due, limit int) []Due {
	return rows(r, scanDue, `SELECT org, host, due_at, seq FROM deliveries
		WHERE due_at IS NOT NULL AND (due_at, seq) > (?, ?) ORDER BY due_at, seq LIMIT ?`,
		after.At.UnixMicro(), after.Seq, limit)
}

// LanesFrom lists some of the lanes that have waiting deliveries, in order and
// starting at from, each with its soonest. It takes no longer for a long lane
// than for a short one. An empty list means that there are no more.
func (r *Reader) LanesFrom(from Lane) []Due {
	var lanes []Due
	for _, due := range rows(r, scanDue, `SELECT org, host, due_at, seq FROM deliveries
		WHERE due_at IS NOT NULL AND (org, host) >= (?, ?) ORDER BY org, host, due_at LIMIT 128`, from.Org, from.Host) {
		if len(lanes) == 0 || lanes[len(lanes)-1].Lane != due.Lane {
			lanes = append(lanes, due)
		}
	}
	return lanes
}

// After returns the least name that sorts after this one. Names hold no control
// characters, and PostgreSQL would refuse a NUL.
func After(name string) string { return name + "\x01" }
