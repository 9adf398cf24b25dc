package budget

import "sync"

// Budget bounds something that organizations hold for a while, such as memory, and
// keeps any one of them from holding it all: each may have three quarters of what
// the others leave. Named callers divide it by the same rule, and a caller's
// organizations divide its part, so a caller gains nothing by making up more of them.
// One that holds nothing is refused only when nothing is left, so the total can pass
// the limit by one amount. A Budget is safe for concurrent use.
type Budget struct {
	limit int

	mu       sync.Mutex
	used     int
	byCaller map[string]int
	byOrg    map[owner]int
}

type owner struct{ caller, org string }

// New returns a Budget that is all free.
func New(limit int) *Budget {
	return &Budget{limit: limit, byCaller: map[string]int{}, byOrg: map[owner]int{}}
}

// Share is one organization's way to a [Budget].
type Share struct {
	budget *Budget
	owner
}

// For returns the share of a caller's organization. The caller is empty where there are none.
func (b *Budget) For(caller, org string) Share { return Share{b, owner{caller, org}} }

func threeQuarters(of int) int { return of - of/4 }

// part is the most that a caller may hold, of what the others leave.
func (s Share) part(left int) int {
	if s.caller == "" {
		return left
	}
	return threeQuarters(left)
}

// Take reports whether the organization may hold an amount more. If so, it must
// [Share.Return] that amount.
func (s Share) Take(amount int) bool {
	b := s.budget
	amount = s.counted(amount)
	b.mu.Lock()
	defer b.mu.Unlock()
	ofCaller, held := b.byCaller[s.caller], b.byOrg[s.owner]
	left := s.part(b.limit-b.used+ofCaller) - ofCaller
	if left <= 0 || held > 0 && held+amount > threeQuarters(left+held) {
		return false
	}
	s.add(amount)
	return true
}

// Return gives back what was taken.
func (s Share) Return(amount int) {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.add(-s.counted(amount))
}

// counted keeps even one huge amount from shutting others out.
func (s Share) counted(amount int) int { return min(amount, threeQuarters(s.part(s.budget.limit))) }

func (s Share) add(amount int) {
	s.budget.used += amount
	addTo(s.budget.byCaller, s.caller, amount)
	addTo(s.budget.byOrg, s.owner, amount)
}

func addTo[K comparable](held map[K]int, key K, amount int) {
	held[key] += amount
	if held[key] == 0 {
		delete(held, key)
	}
}
