package store

import "slices"

// Usage is the weight, in bytes, of an organization's stored events.
type Usage struct {
	All int64
	// Unmatched is the part of All that matched no endpoint.
	Unmatched int64
}

// Plus returns the sum.
func (u Usage) Plus(more Usage) Usage {
	return Usage{All: u.All + more.All, Unmatched: u.Unmatched + more.Unmatched}
}

// rowWeight stands for a row with its indexes, and for a delivery's attempts.
const rowWeight = 1 << 10

// Weigh returns what an event with that many deliveries adds to the usage.
func Weigh(e *Event, deliveries int) Usage {
	weight := int64(len(e.Body) + (1+deliveries)*rowWeight)
	if deliveries == 0 {
		return Usage{All: weight, Unmatched: weight}
	}
	return Usage{All: weight}
}

// usageRow is an organization's row of usage, in the table holdings, within one transaction.
type usageRow struct {
	stored, change Usage
	known          bool
}

func (tx *Tx) usageRow(org string) *usageRow {
	if tx.usages[org] == nil {
		tx.usages[org] = &usageRow{}
	}
	return tx.usages[org]
}

// StoredUsage is [Tx.Usage] as it was committed.
func (r *Reader) StoredUsage(org string) Usage {
	return first(rows(r, func(scan scanner) (found Usage, err error) {
		err = scan(&found.All, &found.Unmatched)
		return found, err
	}, `SELECT weight, unmatched FROM holdings WHERE org = ?`, org))
}

// Usage returns an organization's.
func (tx *Tx) Usage(org string) Usage {
	row := tx.usageRow(org)
	if !row.known {
		row.stored, row.known = tx.StoredUsage(org), true
	}
	return row.stored.Plus(row.change)
}

func (tx *Tx) addUsage(org string, change Usage) {
	row := tx.usageRow(org)
	row.change = row.change.Plus(change)
}

// subtractUsage goes by the weights as stored, and so comes before the events are deleted.
func (tx *Tx) subtractUsage(events []*Event) {
	type row struct {
		org    string
		change Usage
	}
	for _, found := range rows(&tx.Reader, func(scan scanner) (found row, err error) {
		err = scan(&found.org, &found.change.All, &found.change.Unmatched)
		return found, err
	}, `SELECT org, -weight, -unmatched FROM events WHERE seq IN (...)`,
		seqsOf(events, func(e *Event) int64 { return e.Seq })) {
		tx.addUsage(found.org, found.change)
	}
}

func (tx *Tx) saveUsage() {
	for org, row := range tx.usages {
		if row.change != (Usage{}) {
			tx.exec(`INSERT INTO holdings (org, weight, unmatched) VALUES (?, ?, ?) ON CONFLICT (org) DO UPDATE
				SET weight = holdings.weight + excluded.weight, unmatched = holdings.unmatched + excluded.unmatched`,
				org, row.change.All, row.change.Unmatched)
		}
		if row.change.All < 0 {
			tx.exec(`DELETE FROM holdings WHERE org = ? AND weight = 0`, org)
		}
	}
}

// DeleteOldestUnmatched frees at least so much weight, if the organization has it, and reports whether
// that took any event. One that has been recovered since is wanted after all, and only ceases to count.
func (tx *Tx) DeleteOldestUnmatched(org string, weight int64) (deleted bool) {
	for weight > 0 {
		var oldest []*Event
		for _, e := range rows(&tx.Reader, func(scan scanner) (*Event, error) {
			e := Event{Org: org}
			return &e, scan(&e.Seq, &e.Weight.Unmatched)
		}, `SELECT seq, unmatched FROM events WHERE org = ? AND unmatched > 0 ORDER BY org, seq LIMIT ?`,
			org, min(Chunk, weight/rowWeight+1)) {
			if weight > 0 {
				oldest, weight = append(oldest, e), weight-e.Weight.Unmatched
			}
		}
		if len(oldest) == 0 {
			break
		}
		wanted := seqsOf(tx.DeliveriesOf(oldest...), func(d *Delivery) int64 { return d.EventSeq })
		var unwanted []*Event
		for _, e := range oldest {
			if !slices.Contains(wanted, e.Seq) {
				unwanted, deleted = append(unwanted, e), true
				continue
			}
			tx.exec(`UPDATE events SET unmatched = 0 WHERE seq = ?`, e.Seq)
			tx.addUsage(org, Usage{Unmatched: -e.Weight.Unmatched})
		}
		tx.DeleteEvents(unwanted, nil)
	}
	return deleted
}
