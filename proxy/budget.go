package proxy

// What attempts hold before they are on the wire. Each organization has a share of each.
const (
	sentBytes = 32 << 20
	// Pulled bodies have a budget of their own, so that a backlog never makes a caller busy.
	pulledBytes = 16 << 20
	// attemptOverhead stands for an attempt's goroutine, records and connection, so that
	// the budgets bound the number of empty bodies too.
	attemptOverhead = 8 << 10
	// maxQueries is just under the resolver's own bound, which leaves room for its control query.
	maxQueries = 2000
)
