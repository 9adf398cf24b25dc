package resolver

import "context"

// Quota divides the queries in flight among those who ask. A ratelimit.Budget is one.
type Quota interface {
	Take(holder string, amount int) bool
	Return(holder string, amount int)
}

// WithQuota returns a context whose lookups count each query that they start against a holder,
// and end in [ErrUnavailable] if that is refused. Joining a query costs nothing.
func WithQuota(ctx context.Context, quota Quota, holder string) context.Context {
	return context.WithValue(ctx, payerKey{}, payer{quota, holder})
}

type payerKey struct{}

// The zero payer has no limit.
type payer struct {
	quota  Quota
	holder string
}

func payerOf(ctx context.Context) payer {
	p, _ := ctx.Value(payerKey{}).(payer)
	return p
}

func (p payer) pay() bool { return p.quota == nil || p.quota.Take(p.holder, 1) }

func (p payer) refund() {
	if p.quota != nil {
		p.quota.Return(p.holder, 1)
	}
}
