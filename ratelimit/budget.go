package ratelimit

import "sync"

// Budget bounds something that organizations hold for a while, such as memory, and
// keeps any one of them from holding it all: each may have three quarters of what
// the others leave. One that holds nothing is refused only when nothing is left, so
// the total can pass the limit by one amount. A Budget is safe for concurrent use.
type Budget struct {
	limit int

	mu   sync.Mutex
	used int
	held map[string]int
}

// NewBudget returns a Budget that is all free.
func NewBudget(limit int) *Budget { return &Budget{limit: limit, held: map[string]int{}} }

func share(of int) int { return of - of/4 }

// Take reports whether an organization may hold an amount more. If so, it must
// [Budget.Return] that amount.
func (b *Budget) Take(org string, amount int) bool {
	amount = b.counted(amount)
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.held[org]
	if b.used >= b.limit || held > 0 && held+amount > share(b.limit-b.used+held) {
		return false
	}
	b.add(org, amount)
	return true
}

// Return gives back what was taken.
func (b *Budget) Return(org string, amount int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(org, -b.counted(amount))
}

// counted keeps even one huge amount from shutting others out.
func (b *Budget) counted(amount int) int { return min(amount, share(b.limit)) }

func (b *Budget) add(org string, amount int) {
	b.used += amount
	if b.held[org] += amount; b.held[org] == 0 {
		delete(b.held, org)
	}
}
