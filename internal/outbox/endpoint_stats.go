package outbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const (
	defaultStatsPeriod = 24 * time.Hour
	// maxSampled bounds the deliveries whose attempts are read.
	maxSampled = 100_000
)

// EndpointStats sums up the deliveries that an endpoint got within a period, by default the last 24 hours of it.
func (o *Outbox) EndpointStats(ctx context.Context, ref Ref, since, until string) (wire.EndpointStats, error) {
	period, err := parsePeriod(since, until)
	if err != nil {
		return wire.EndpointStats{}, err
	}
	stats := wire.EndpointStats{Until: cmp.Or(period.Until, o.store.Now()).UTC(), Attempts: map[proxy.Code]int{}}
	if since == "" {
		period.Since = stats.Until.Add(-defaultStatsPeriod)
	}
	stats.Since = period.Since.UTC()
	if !stats.Until.After(stats.Since) {
		return stats, wire.BadField("since", "must be before until, which is now unless you give it")
	}
	var answerTimes []float64
	err = o.read(ctx, func(r *store.Reader) error {
		e, err := findEndpoint(ctx, r, ref)
		if err != nil {
			return err
		}
		filter, all := store.Filter{Sender: e.Sender(), Period: period}, &stats.Deliveries
		counts := map[store.Status]*int{
			store.Pending: &all.Pending, store.Retrying: &all.Retrying, store.Delivered: &all.Delivered,
			store.Failed: &all.Failed, store.Cancelled: &all.Cancelled,
		}
		total := 0
		for status, count := range counts {
			filter.Status = status
			*count = r.CountDeliveries(filter)
			total += *count
		}
		stats.Sampled = total > maxSampled
		for status, count := range counts { // Each status has its share of a sample.
			filter.Status = status
			r.EachOutcome(filter, *count*maxSampled/max(total, maxSampled), func(outcome store.Outcome) {
				stats.Attempts[outcome.Code]++
				if outcome.Status != 0 {
					answerTimes = append(answerTimes, outcome.Timing.Exchange)
				}
			})
		}
		return nil
	})
	if last := len(answerTimes) - 1; last >= 0 {
		slices.Sort(answerTimes)
		stats.MedianMS, stats.P95MS = &answerTimes[last/2], &answerTimes[(95*(last+1)-1)/100]
	}
	return stats, err
}
