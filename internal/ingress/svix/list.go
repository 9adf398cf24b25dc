package svix

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const (
	defaultLimit, maxLimit = 50, 250
	// A page ends early once so many rows have been looked at, or it has so much content. Its iterator goes on from there.
	maxScanned, maxPageBytes = 5000, 8 << 20
)

// List is a page. An iterator is the position of its last row, and with a "-" in front that of its first.
type List[T any] struct {
	Data         []T     `json:"data"`
	Iterator     *string `json:"iterator"`
	PrevIterator *string `json:"prevIterator"`
	Done         bool    `json:"done"`
}

// row is a place in a list. Its item is nil if a filter leaves it out.
type row[T any] struct {
	position string
	item     *T
	bytes    int
}

// source gives the rows beyond a position, or from one end if that is empty.
type source[T any] func(from string, ascending bool) iter.Seq2[row[T], error]

// ordering is the one that a list has unless the call asks for another.
type ordering int

const (
	oldestFirst ordering = iota
	newestFirst
	// byMessage is newestFirst for attempts. They are listed message by message, and so not by their own times.
	byMessage
)

// list makes the page that the call asks for.
func list[T any](c *call, o ordering, rows source[T]) (List[T], error) {
	page, ascending := List[T]{Data: []T{}, Done: true}, o == oldestFirst
	limit, err := strconv.Atoi(cmp.Or(c.query.Get("limit"), strconv.Itoa(defaultLimit)))
	if err != nil || limit < 1 || limit > maxLimit {
		return page, wire.BadField("limit", "must be a whole number from 1 to %d", maxLimit)
	}
	switch order := strings.ToLower(c.query.Get("order")); order {
	case "":
	case "ascending", "descending":
		ascending = order == "ascending"
	default:
		return page, wire.BadField("order", "must be ascending or descending")
	}
	from, backwards := strings.CutPrefix(c.query.Get("iterator"), "-")
	// With only after, the page is the one next to that time, and prevIterator leads on to the present.
	backwards = backwards || from == "" && o == newestFirst && c.query.Has("after") && !c.query.Has("before")
	first, last, scanned, bytes := "", "", 0, 0
	for r, err := range rows(from, ascending != backwards) {
		if err != nil {
			return page, err
		}
		if r.item != nil && len(page.Data) == limit || scanned == maxScanned || bytes > maxPageBytes {
			page.Done = false
			break
		}
		if scanned == 0 {
			first = r.position
		}
		last, scanned = r.position, scanned+1
		if r.item != nil {
			page.Data, bytes = append(page.Data, *r.item), bytes+r.bytes
		}
	}
	if backwards {
		slices.Reverse(page.Data)
		first, last = last, first
	}
	if len(page.Data) > 0 || !page.Done { // Programs loop until there is no iterator.
		page.Iterator, page.PrevIterator = &last, new("-"+first)
	}
	return page, nil
}

// paged is a source over one of the outbox's lists. view returns nil for an item that is left out.
func paged[Item, T any](
	c *call, read func(outbox.Query) (wire.List[Item], error), view func(*Item) (_ *T, bytes int, _ error),
) source[T] {
	return func(from string, ascending bool) iter.Seq2[row[T], error] {
		return func(yield func(row[T], error) bool) {
			for cursor := &from; cursor != nil; {
				page, err := read(outbox.Query{Org: c.org, Limit: "256", Cursor: *cursor, OldestFirst: ascending})
				if err != nil {
					yield(row[T]{}, err)
					return
				}
				for i := range page.Items {
					item, bytes, err := view(&page.Items[i])
					if isNotFound(err) { // It has gone since it was listed.
						item, err = nil, nil
					}
					if !yield(row[T]{page.Cursors[i], item, bytes}, err) {
						return
					}
				}
				cursor = page.NextCursor
			}
		}
	}
}

// beyond returns what a [source] would give of rows that are at hand, and whose positions sort as text.
func beyond[T any](rows []row[T], from string, ascending bool) []row[T] {
	direction := -1
	if ascending {
		direction = 1
	}
	slices.SortFunc(rows, func(a, b row[T]) int { return direction * strings.Compare(a.position, b.position) })
	return slices.DeleteFunc(rows, func(r row[T]) bool { return from != "" && strings.Compare(r.position, from) != direction })
}
