package store

import (
	"maps"
	"slices"
)

// Line stands for one receiver's deliveries of one ordering key. 0 is no line.
type Line int64

// waitingInLine is a subquery's condition, for each line of a list. Such a query takes no
// longer for a line of a million than for a line of one.
const waitingInLine = ` FROM deliveries WHERE line = value AND line <> 0 AND due_at IS NOT NULL`

// Fronts returns the id of the earliest waiting delivery in each line that these are in.
func (r *Reader) Fronts(of ...*Delivery) map[Line]string {
	lines := make([]Line, len(of))
	for i, d := range of {
		lines[i] = d.Line
	}
	return byLine[string](r, lines, `SELECT id`+waitingInLine+` ORDER BY place, seq LIMIT 1`)
}

// LastPlace returns the place of the latest waiting delivery in a line, or 0. If it has to ask the
// database, it asks about the lines that are likely to come next too.
func (tx *Tx) LastPlace(line Line, likely func() []Line) int64 {
	if _, known := tx.lastPlaces[line]; !known {
		lines := append(likely(), line)
		found := tx.readLastPlaces(lines)
		for _, line := range lines {
			tx.lastPlaces[line] = found[line]
		}
	}
	return tx.lastPlaces[line]
}

func (r *Reader) readLastPlaces(lines []Line) map[Line]int64 {
	return byLine[int64](r, lines, `SELECT place`+waitingInLine+` ORDER BY place DESC LIMIT 1`)
}

// OrderingKeys returns the [Locks.OrderingKey] of an organization's writes in this transaction.
func (tx *Tx) OrderingKeys(org string) []string { return tx.orderingKeys[org] }

// FrontDeliveries is [Reader.Fronts] with the deliveries themselves.
func (r *Reader) FrontDeliveries(of ...*Delivery) []*Delivery {
	ids := slices.Collect(maps.Values(r.Fronts(of...)))
	if len(ids) == 0 {
		return nil
	}
	return rows(r, r.scanDelivery, selectDeliveries+` WHERE seq IN (...)`, seqsOf(ids, seqOf))
}

func byLine[T any](r *Reader, of []Line, subquery string) map[Line]T {
	lines := slices.DeleteFunc(seqsOf(of, func(line Line) int64 { return int64(line) }),
		func(line int64) bool { return line == 0 })
	found := map[Line]T{}
	if len(lines) == 0 {
		return found
	}
	slices.Sort(lines)
	rows(r, func(scan scanner) (line int64, err error) {
		var value *T
		if err = scan(&line, &value); value != nil {
			found[Line(line)] = *value
		}
		return line, err
	}, `SELECT value, (`+subquery+`) FROM (...)`, slices.Compact(lines))
	return found
}

// BlockedBy returns the id of the delivery that this one must wait for, or "".
func (d *Delivery) BlockedBy(fronts map[Line]string) string {
	if front := fronts[d.Line]; d.Waiting() && front != d.ID {
		return front
	}
	return ""
}
