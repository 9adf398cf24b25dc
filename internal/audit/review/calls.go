package review

import (
	"cmp"
	"slices"
	"time"

	"github.com/postern/postern/internal/audit"
)

// Call sums up what one caller did by one route in one organization.
type Call struct {
	callKey
	Count int64     `json:"count"`
	Last  time.Time `json:"last"`
	// Changed names the fields that any of the calls changed.
	Changed []string `json:"changed,omitempty"`
}

type callKey struct {
	Caller string `json:"caller_name,omitempty"`
	Org    string `json:"org"`
	Route  string `json:"route"`
}

func (c *Call) compare(other *Call) int {
	return cmp.Or(cmp.Compare(c.Org, other.Org), cmp.Compare(c.Caller, other.Caller), cmp.Compare(c.Route, other.Route))
}

// maxChanged is more than any object has fields.
const maxChanged = 64

func (t *tally) addCall(line *audit.Record) {
	key, row := rowOf(t.calls, callKey{line.CallerName, line.Org, line.Route}, callKey{Route: Other})
	row.callKey, row.Count = key, row.Count+1
	if line.Time.After(row.Last) {
		row.Last = line.Time
	}
	for _, field := range line.Changed {
		if i, found := slices.BinarySearch(row.Changed, field); !found && len(row.Changed) < maxChanged {
			row.Changed = slices.Insert(row.Changed, i, field)
		}
	}
}
