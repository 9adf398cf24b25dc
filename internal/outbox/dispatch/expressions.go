package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/profile/expression"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

// expressionWait is how long a delivery waits for its turn at heavy expressions, and how long it is then delayed.
const expressionWait = 250 * time.Millisecond

var failureCodes = map[expression.Kind]proxy.Code{
	expression.Filter: wire.FilterFailed, expression.Transform: wire.TransformFailed,
}

func isExpressionFailure(code proxy.Code) bool {
	return code == wire.FilterFailed || code == wire.TransformFailed
}

// ShapeOf returns the shape that an endpoint's new deliveries get.
func ShapeOf(e *store.Endpoint) store.Shape {
	return store.Shape{Profile: profile.EnvelopeOf(e), Transform: e.Transform}
}

// Reshape gives a delivery that somebody has asked for again the transform that its endpoint has now. The
// endpoint may be nil.
func Reshape(tx *store.Tx, d *store.Delivery, e *store.Endpoint) {
	if e != nil && !e.Unreadable && (d.Transform != e.Transform || d.Unreadable) {
		d.Transform = e.Transform
		tx.SaveTransform(d)
	}
}

// Body returns the bytes to send. Its error is one of an [expression.Runner].
func (dp *Dispatcher) Body(ctx context.Context, event *store.Event, shape store.Shape) ([]byte, error) {
	if shape.Transform == "" {
		return profile.Render(event, shape.Profile), nil
	}
	return dp.Expressions.Body(ctx, event.Org, shape.Transform, profile.Subject(event), dp.config.MaxBody)
}

func (j *job) body(ctx context.Context) ([]byte, error) {
	shape := j.Delivery.Shape()
	if shape.Transform != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, expressionWait)
		defer cancel()
	}
	return j.worker.Body(ctx, j.Event, shape)
}

// ExpressionProblem returns the problem of an error of an [expression.Runner], or nil.
func ExpressionProblem(kind expression.Kind, err error) error {
	if err == nil {
		return nil
	}
	if failure, failed := errors.AsType[*expression.Failure](err); failed {
		return wire.Problemf(failureCodes[kind], "%v", failure).In(string(kind))
	}
	return wire.Problemf(proxy.Busy, "this organization's filters and transforms have too much work for now; "+
		"try again shortly, with fewer or smaller events")
}

// askFilterAgain asks the endpoint's present filter about a delivery on which it had failed. It returns nil
// if the delivery is to be sent.
func (j *job) askFilterAgain(ctx context.Context) *result {
	if j.Delivery.LastCode != wire.FilterFailed || j.endpoint.Filter == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, expressionWait)
	defer cancel()
	matches, err := j.worker.Expressions.Matches(ctx, j.Event.Org, j.endpoint.Filter, profile.Subject(j.Event))
	failure, failed := errors.AsType[*expression.Failure](err)
	switch {
	case matches:
		return nil
	case err == nil || failed && failure.MissingField:
		return &result{kind: filteredOut}
	}
	return j.expressionFailed(expression.Filter, err)
}

// expressionFailed is for an error of an [expression.Runner].
func (j *job) expressionFailed(kind expression.Kind, err error) *result {
	problem := wire.AsProblem(ExpressionProblem(kind, err))
	if !isExpressionFailure(problem.Code) {
		return notNow{scope: proxy.ScopeRequest, wait: expressionWait}.result()
	}
	return attemptResult(&proxy.Attempt{
		EventID: j.Event.ID, Code: problem.Code, Detail: problem.Detail, StartedAt: time.Now(), Host: j.Delivery.Host,
	})
}
