package audit

import (
	"fmt"
	"slices"
	"time"
)

// Filter chooses lines. Its zero value chooses all.
type Filter struct {
	// Since is included, and Until is not.
	Since, Until time.Time
	Org, Caller  string
	// ID is that of an event, an endpoint, a delivery or another object of a call.
	ID string
}

func (f *Filter) chooses(r *Record) bool {
	if r.Time.Before(f.Since) || !f.Until.IsZero() && !r.Time.Before(f.Until) {
		return false
	}
	// Lines that were lost may have been anybody's.
	return r.Code == LinesLost || (f.Org == "" || f.Org == r.Org) && (f.Caller == "" || f.Caller == r.CallerName) &&
		(f.ID == "" || slices.Contains([]string{r.Object, r.EventID, r.EndpointID, r.DeliveryID}, f.ID))
}

// Records calls visit once for each line that the filter chooses, without
// checking the chain. It reads collected logs too. The record lasts until visit
// returns.
func (in Input) Records(visit func(Place, *Record) error) error {
	var skipped skips
	repeats, found := newRepeats(), false
	err := in.eachEntry(func() *sealer { return nil }, func(e *entry) error {
		switch e.shape {
		case foreign:
			skipped.add(e.at)
		case damaged:
			return fmt.Errorf("%s: %s", e.at, describeForeignLine(e.text))
		case whole:
			if found = true; in.Filter.chooses(&e.fields.Record) && !repeats.seen(&e.line) {
				return visit(e.at, &e.fields.Record)
			}
		}
		return nil
	})
	if err == nil && !found {
		return skipped.noLines()
	}
	return err
}

// skips counts the lines of collected input that are no audit lines.
type skips struct {
	count int64
	first Place
}

func (s *skips) add(at Place) {
	if s.count++; s.count == 1 {
		s.first = at
	}
}

func (s *skips) noLines() error {
	if s.count == 0 {
		return errNoLines
	}
	return fmt.Errorf("%s: is not an audit line, and %w; if a collector wraps each line in a field, "+
		"unwrap it, as with jq -r .log; if each takes several lines, use jq -c", s.first, errNoLines)
}
