package dispatch

import (
	"context"
	"time"

	"github.com/postern/postern/internal/outbox/store"
)

// OldestDue returns how long the most overdue delivery has been due. Those of a paced endpoint are not
// overdue, since they wait as they were asked to.
func (dp *Dispatcher) OldestDue(ctx context.Context) (longest time.Duration, err error) {
	now := dp.store.Now()
	err = dp.store.Read(ctx, func(r *store.Reader) error {
		waitsForPace := func(due store.Due) bool {
			e := r.Endpoint(due.EndpointID)
			return e != nil && e.Org == due.Org && Paced(e, now)
		}
		oldest := r.DueAfter(store.Due{}, 1)
		if len(oldest) == 0 || !oldest[0].At.Before(now) {
			return nil
		}
		if !waitsForPace(oldest[0]) {
			longest = now.Sub(oldest[0].At)
			return nil
		}
		return dp.walkQueues(ctx, "", "", func(due store.Due) (store.Queue, bool) {
			if now.Sub(due.At) > longest && !waitsForPace(due) {
				longest = now.Sub(due.At)
			}
			return due.Next(), true
		})
	})
	return longest, err
}
