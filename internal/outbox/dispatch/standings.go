package dispatch

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/proxy"
)

// standingsPause lets many changes share a write. A crash loses those of this long.
const standingsPause = 100 * time.Millisecond

// recallStandings tells the pipeline which lanes were quick, so that a backlog which
// hangs does not hold them up after a start. It returns the loop that stores changes.
func (dp *Dispatcher) recallStandings() (keep func()) {
	var quick []proxy.LaneDigest
	dp.warn("reading which hosts are quick", dp.store.Read(dp.life, func(r *store.Reader) error {
		quick = r.QuickLanes()
		return nil
	}))
	standings := dp.config.Pipeline.Standings()
	changed := standings.Recall(quick)
	return func() {
		unsaved := map[proxy.LaneDigest]bool{}
		for open := true; open; {
			open = dp.sleep(time.Hour, changed)
			if maps.Copy(unsaved, standings.Changes()); dp.saveStandings(unsaved) == nil {
				dp.sleep(standingsPause, nil)
				continue
			}
			for dp.sleep(10*time.Second, nil) && dp.saveStandings(unsaved) != nil {
				continue // The store tells of its own outage.
			}
		}
	}
}

// saveStandings removes from changes those that it has stored.
func (dp *Dispatcher) saveStandings(changes map[proxy.LaneDigest]bool) error {
	for lanes := range slices.Chunk(slices.Collect(maps.Keys(changes)), store.Chunk) {
		err := dp.store.Write(context.Background(), store.Locks{Other: "standings"}, func(tx *store.Tx) error {
			for _, lane := range lanes {
				tx.NoteQuick(lane, changes[lane])
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, lane := range lanes {
			delete(changes, lane)
		}
	}
	return nil
}
