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
	return byLine[string](r, of, `SELECT id`+waitingInLine+` ORDER BY place, seq LIMIT 1`)
}

// LastPlaces returns the place of the latest waiting delivery in each line that these are in.
func (r *Reader) LastPlaces(of ...*Delivery) map[Line]int64 {
	return byLine[int64](r, of, `SELECT place`+waitingInLine+` ORDER BY place DESC LIMIT 1`)
}

// FrontDeliveries is [Reader.Fronts] with the deliveries themselves.
func (r *Reader) FrontDeliveries(of ...*Delivery) []*Delivery {
	ids := slices.Collect(maps.Values(r.Fronts(of...)))
	if len(ids) == 0 {
		return nil
	}
	return rows(r, r.scanDelivery, selectDeliveries+` WHERE seq IN (...)`, seqsOf(ids, seqOf))
}

func byLine[T any](r *Reader, of []*Delivery, subquery string) map[Line]T {
	lines := slices.DeleteFunc(seqsOf(of, func(d *Delivery) int64 { return int64(d.Line) }),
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
