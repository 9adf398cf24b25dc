package outbox

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/profile/expression"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

// checkExpressions may be slow, so it comes before the write.
func (o *Outbox) checkExpressions(ctx context.Context, org string, c wire.EndpointOptions) error {
	ctx, cancel := context.WithTimeout(ctx, longestTurnWait)
	defer cancel()
	check := func(kind expression.Kind, source *string) error {
		if source == nil || strings.TrimSpace(unmarked(*source)) == "" {
			return nil
		}
		// It is checked as it was given, so that a mistake's column is the one that its author sees.
		err := o.dispatcher.Expressions.Check(ctx, org, kind, unmarked(*source))
		if failure, failed := errors.AsType[*expression.Failure](err); failed {
			return wire.BadField(string(kind), "%v", failure)
		}
		return dispatch.ExpressionProblem(kind, err)
	}
	return cmp.Or(check(expression.Filter, c.Filter.Value), check(expression.Transform, c.Transform.Value))
}

func applyExpressions(c wire.EndpointOptions, e *store.Endpoint) error {
	before := e.Filter
	tidy := func(source string) (string, error) { return trimmed(unmarked(source)) }
	err := cmp.Or(set(c.Filter, &e.Filter, "", tidy), set(c.Transform, &e.Transform, "", tidy))
	if e.Filter != before {
		e.FilterError = store.FilterError{}
	}
	return err
}

// unmarked drops the byte order mark with which some editors begin a file.
func unmarked(source string) string { return strings.TrimPrefix(source, "\uFEFF") }
