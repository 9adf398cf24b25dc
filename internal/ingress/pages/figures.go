package pages

import (
	"context"
	"sync"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const (
	// Figures of manyDeliveries or more are costly to read, and so are shown again for figuresLife.
	manyDeliveries   = 200
	figuresLife      = time.Minute
	maxCachedFigures = 10_000
)

// Figures are how an endpoint's deliveries of the last 24 hours have gone.
type Figures struct {
	wire.EndpointStats
	// Tried counts attempts. Success is the share that were delivered, and like Median and P95 may be empty.
	Tried                int
	Success, Median, P95 string
}

// Waiting counts the deliveries that have an attempt ahead.
func (f *Figures) Waiting() int { return f.Deliveries.Pending + f.Deliveries.Retrying }

// Cached reports whether they are shown again for a while, as they are costly to read.
func (f *Figures) Cached() bool {
	return f.Waiting()+f.Deliveries.Delivered+f.Deliveries.Failed+f.Deliveries.Cancelled >= manyDeliveries
}

// latestFigures are one endpoint's. Its lock makes pages that load together share one reading.
type latestFigures struct {
	sync.Mutex
	figures *Figures
}

// Figures are those of an endpoint that the visit has read. They are nil if they cannot be read, as the
// page can do without them.
func (v *Visit) Figures(e wire.Endpoint) *Figures {
	ref := outbox.Ref{ID: e.ID, Org: e.Org}
	latest := new(latestFigures)
	if other, found := v.site.figures.PeekOrAdd(ref, latest); found {
		latest = other
	}
	latest.Lock()
	defer latest.Unlock()
	if f := latest.figures; f == nil || !f.Cached() || time.Since(f.Until) >= figuresLife {
		latest.figures = v.readFigures(ref)
	}
	return latest.figures
}

func (v *Visit) readFigures(ref outbox.Ref) *Figures {
	if v.Context().Err() != nil {
		return nil
	}
	// A visitor who leaves halfway must not make the next one start over.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(v.Context()), figuresLife)
	defer cancel()
	stats, err := v.site.config.Outbox.EndpointStats(ctx, ref, "", "")
	if err != nil {
		return nil
	}
	f := &Figures{EndpointStats: stats}
	for _, count := range stats.Attempts {
		f.Tried += count
	}
	f.Success = Percent(stats.Attempts[proxy.Delivered], f.Tried)
	if stats.MedianMS != nil {
		f.Median, f.P95 = milliseconds(*stats.MedianMS), milliseconds(*stats.P95MS)
	}
	return f
}
