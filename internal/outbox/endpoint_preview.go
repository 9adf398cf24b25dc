package outbox

import (
	"cmp"
	"context"
	"errors"

	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/profile/expression"
	"github.com/postern/postern/internal/wire"
)

// Preview shows what an endpoint would make of a sample event. It sends and stores nothing.
func (o *Outbox) Preview(ctx context.Context, ref Ref, in wire.Sample) (preview wire.Preview, err error) {
	e, err := o.loadEndpoint(ctx, ref)
	if err == nil && e.Unreadable {
		err = errUnreadableEndpoint
	}
	if err != nil {
		return preview, err
	}
	if in.Data == nil && in.Payload == nil {
		in.Data = []byte(`{}`)
	}
	event, err := o.parseEvent(ctx, wire.NewEvent{
		Org: e.Org, Type: cmp.Or(in.Type, testType), ID: in.ID, Timestamp: in.Timestamp, Content: in.Content,
		Channels: e.Channels,
	})
	if err != nil {
		return preview, err
	}
	event.ID, event.CreatedAt = cmp.Or(event.ID, wire.NewID("evt_")), o.store.Now()
	tried := wire.EndpointOptions{Filter: in.Filter, Transform: in.Transform}
	if err := cmp.Or(o.checkExpressions(ctx, e.Org, tried), applyExpressions(tried, e)); err != nil {
		return preview, err
	}

	ctx, cancel := context.WithTimeout(ctx, longestTurnWait)
	defer cancel()
	preview.Matches = in.Type == "" || addresses(event, e) // A sample without a type is there to try the expressions.
	if preview.Matches && e.Filter != "" {
		v, err := o.runFilter(ctx, e.Org, e.Filter, profile.Subject(event))
		if err != nil {
			return preview, err
		}
		preview.Matches, preview.FilterError = v.matches, v.failure
	}
	preview.Body, err = o.dispatcher.Body(ctx, event, dispatch.ShapeOf(e))
	if failure, failed := errors.AsType[*expression.Failure](err); failed {
		preview.TransformError, err = failure.Error(), nil
	}
	return preview, dispatch.ExpressionProblem(expression.Transform, err)
}
