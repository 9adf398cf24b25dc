package store

import (
	"context"
	"slices"
	"time"
)

// ClaimExcept is [Store.Claim] that passes over the accounts which are held. It asks only
// about those with due deliveries. Its time grows with the number of the lane's accounts,
// but not with their backlogs.
func (s *Store) ClaimExcept(
	ctx context.Context, lane Lane, limit int, held func(account string) bool,
) (claimed []Claimed, more bool, err error) {
	var accounts []accountDue
	if err := s.Read(ctx, func(r *Reader) error {
		accounts = r.accountsOf(lane)
		return nil
	}); err != nil {
		return nil, false, err
	}
	now := s.Now()
	accounts = slices.DeleteFunc(accounts, func(a accountDue) bool { return a.at.After(now) || held(a.name) })
	slices.SortStableFunc(accounts, func(a, b accountDue) int { return a.at.Compare(b.at) })
	for i, account := range accounts {
		claimed, more, err = s.claim(ctx, scope{Lane: lane, account: &account.name}, limit)
		if len(claimed) > 0 || more || err != nil {
			return claimed, more || i < len(accounts)-1, err
		}
	}
	return nil, false, nil
}

// scope is what a claim takes from: a lane, or one account's part of it.
type scope struct {
	Lane
	account *string
}

// sql returns the condition for a scope, and the columns by which its index is ordered.
func (s scope) sql() (where, order string, args []any) {
	if s.account == nil {
		return `org = ? AND host = ?`, `org, host, due_at`, []any{s.Org, s.Host}
	}
	return `org = ? AND host = ? AND host <> '' AND account = ?`, `org, host, account, due_at`,
		[]any{s.Org, s.Host, *s.account}
}

type accountDue struct {
	name string
	at   time.Time
}

// accountsOf lists the accounts that have deliveries waiting in a lane, each with its soonest.
func (r *Reader) accountsOf(lane Lane) (accounts []accountDue) {
	const page = 32
	for from := ""; ; from = After(accounts[len(accounts)-1].name) {
		found := rows(r, func(scan scanner) (a accountDue, err error) {
			err = scan(&a.name, at(&a.at))
			return a, err
		}, `SELECT account, due_at FROM deliveries
			WHERE org = ? AND host = ? AND host <> '' AND due_at IS NOT NULL AND account >= ?
			ORDER BY org, host, account, due_at LIMIT ?`, lane.Org, lane.Host, from, page)
		isLast := len(found) < page
		found = slices.CompactFunc(found, func(a, b accountDue) bool { return a.name == b.name })
		accounts = append(accounts, found...)
		if isLast {
			return accounts
		}
	}
}
