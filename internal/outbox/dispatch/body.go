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

// transformWait is how long one pull may spend on heavy transforms, and how long the rest are put off.
const transformWait = 250 * time.Millisecond

// ShapeOf returns the shape that an endpoint's new deliveries get.
func ShapeOf(e *store.Endpoint) store.Shape {
	return store.Shape{Profile: profile.EnvelopeOf(e), Transform: e.Transform}
}

// Reshape is for a delivery that is to go again. If its transform failed it has sent no bytes to
// keep, and takes the transform that its endpoint has now.
func Reshape(tx *store.Tx, d *store.Delivery, e *store.Endpoint) {
	if d.LastCode == wire.TransformFailed && !d.Waiting() && d.Status != store.Delivered && e != nil {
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

// ExpressionProblem returns the problem of an error of an [expression.Runner], or nil.
func ExpressionProblem(kind expression.Kind, err error) error {
	if err == nil {
		return nil
	}
	if failure, failed := errors.AsType[*expression.Failure](err); failed {
		return wire.Problemf(wire.TransformFailed, "%v", failure).In(string(kind))
	}
	return wire.Problemf(proxy.Busy, "this organization's filters and transforms have too much work for now; "+
		"try again shortly, with fewer or smaller events")
}

// withoutBody tells the recorder of a delivery for which [Dispatcher.Body] returned an error.
func (p *pulled) withoutBody(err error) {
	problem := wire.AsProblem(ExpressionProblem(expression.Transform, err))
	if problem.Code != wire.TransformFailed {
		p.dispatcher.recorder.add(result{pulled: p, kind: putOff, wait: transformWait})
		return
	}
	p.dispatcher.recorder.add(newAttemptResult(p, &proxy.Attempt{
		EventID: p.delivery.EventID, Code: problem.Code, Detail: problem.Detail,
		StartedAt: time.Now(), Host: p.delivery.Host,
	}))
}
