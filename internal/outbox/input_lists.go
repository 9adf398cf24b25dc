package outbox

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

const (
	defaultLimit = 50
	maxLimit     = 1000
)

// Query asks for a page of a list. Its fields are as a caller wrote them, and an
// empty one matches all.
type Query struct {
	Org, Account  string
	Limit, Cursor string
	// OldestFirst is for the lists of organizations, endpoints, events and deliveries.
	OldestFirst bool
}

func (q *Query) tenant() policy.Tenant { return policy.Tenant{Org: q.Org, Account: q.Account} }

// page is parsePage, and also narrows the query to the caller's organizations.
func (q *Query) page(ctx context.Context) (store.Page, error) {
	narrowed, err := auth.From(ctx).Narrow(q.tenant())
	if err != nil {
		return store.Page{}, err
	}
	q.Org = narrowed.Org
	return q.parsePage()
}

// parsePage asks for one row more than is shown, to learn whether more follow.
func (q *Query) parsePage() (store.Page, error) {
	limit, err := strconv.Atoi(cmp.Or(q.Limit, strconv.Itoa(defaultLimit)))
	if err != nil || limit < 1 || limit > maxLimit {
		return store.Page{}, wire.BadField("limit", "must be a whole number from 1 to %d", maxLimit)
	}
	page := store.Page{Limit: limit + 1, Ascending: q.OldestFirst}
	if q.Cursor != "" {
		page.From, err = strconv.ParseInt(q.Cursor, 16, 64)
		if err != nil || page.From <= 0 {
			return page, wire.BadField("cursor", "must be the next_cursor of an earlier page")
		}
	}
	return page, nil
}

func newList[Row, T any](rows []Row, page store.Page, view func(Row) (seq int64, item T)) wire.List[T] {
	list := wire.List[T]{Items: []T{}}
	for _, row := range rows[:min(len(rows), page.Limit-1)] {
		seq, item := view(row)
		list.Items, list.Cursors = append(list.Items, item), append(list.Cursors, strconv.FormatInt(seq, 16))
	}
	if len(rows) == page.Limit {
		list.NextCursor = &list.Cursors[page.Limit-2]
	}
	return list
}

func parseStatus[S ~string](text string, known ...S) (S, error) {
	status := S(strings.ToLower(text))
	if status != "" && !slices.Contains(known, status) {
		return "", wire.BadField("status", "must be one of %s", wire.Join(known))
	}
	return status, nil
}
