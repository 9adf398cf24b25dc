package proxy

import (
	"context"
	"maps"
	"net/http"
)

// Credentials return the value of a request's Authorization header. They are asked once its
// target has passed and before it has a slot, so they may call [Proxy.Send]. A failure gives
// the attempt its Code, Rule, Detail, RetryAfter and LaneWaits.
type Credentials func(ctx context.Context) (authorization string, failure *Attempt)

func (r *run) getCredentials(ctx context.Context) bool {
	if r.request.Credentials == nil {
		return true
	}
	authorization, failure := r.request.Credentials(ctx)
	if failure != nil {
		r.attempt.Rule, r.heldByAuthority = failure.Rule, failure.Rule == authorityRule
		r.attempt.RetryAfter, r.attempt.LaneWaits = failure.RetryAfter, failure.LaneWaits
		return r.fail(failure.Code, failure.Detail)
	}
	header := http.Header{}
	maps.Copy(header, r.request.Header)
	header.Set("Authorization", authorization)
	r.request.Header = header
	return true
}
