package slots

import (
	"cmp"
	"time"
)

// The rules are numbered as in the package's doc.

const (
	// activeFor is how long after its latest attempt a caller or an organization still counts as active.
	activeFor = time.Minute
	// longestTurn is how long a lane may keep a slot for its followers.
	longestTurn = 250 * time.Millisecond
)

// allButOne is the most slots that may be held by those who must leave one free.
func (q *Queue) allButOne() int { return max(1, q.slots-1) }

// earlyTurns is how many turns are granted before their slots are free, so that a stored delivery is read and its
// host resolved while the attempts before it end. It goes by the quick attempts alone, which do end soon.
func (q *Queue) earlyTurns() int { return q.root.held[quick] / 4 }

// next returns the lane that is to have a free slot, or nil.
func (q *Queue) next() *node {
	quickLane := q.bestUnder(&q.root, quick)
	// No slot is kept free while there is no quick host to keep it for.
	if q.root.held[slow] >= q.allButOne() && q.history.quick.Len() > 0 {
		return quickLane
	}
	slowLane := q.bestUnder(&q.root, slow)
	if slowLane == nil || quickLane != nil && goesFirst(quickLane, slowLane) {
		return quickLane
	}
	return orNewcomer(slowLane)
}

// bestUnder applies the first rule to the waiters of one class below a node. Only as many children as
// there are slots hold any, so the walk is short however many wait.
func (q *Queue) bestUnder(n *node, c class) (best *node) {
	if n.level == laneLevel {
		return n
	}
	fewest := 0
	for _, child := range n.waiting[c] {
		held := child.held[c]
		if best != nil && held >= fewest || held >= q.allButOne() && q.hasActiveRival(child) {
			continue
		}
		if lane := q.bestUnder(child, c); lane != nil {
			best, fewest = lane, held
		}
		if best != nil && fewest == 0 {
			break
		}
	}
	return best
}

// goesFirst applies the first rule to the best lanes of the two classes.
func goesFirst(a, b *node) bool {
	orgA, orgB := a.parent, b.parent
	return cmp.Or(
		cmp.Compare(orgA.parent.allHeld(), orgB.parent.allHeld()), cmp.Compare(orgA.allHeld(), orgB.allHeld()),
		orgA.turn[a.class].compare(orgB.turn[b.class]),
	) < 0
}

// orNewcomer applies the third rule to the slow lane whose turn it is. Nothing tells a quick newcomer
// from one that will hang, but a crowd that hangs came before whoever comes next.
func orNewcomer(inTurn *node) *node {
	caller := inTurn.parent.parent
	caller.newcomerWentLast = !caller.newcomerWentLast && caller.newcomers.Len() > 0
	if !caller.newcomerWentLast {
		return inTurn
	}
	return at[node](caller.newcomers.Back()).waiting[slow][0]
}

// roomForFollowers is how many more attempts the fourth rule lets into a turn, if they take as long as the latest.
func (q *Queue) roomForFollowers(lane *node) int {
	latest := q.history.load(lane.digest).took
	if lane.class != quick || latest == 0 {
		return 0
	}
	return max(0, int(longestTurn/latest)-1)
}

// nextFollower returns who takes over a slot that a lane has used for so long, or nil if its turn is over.
func (q *Queue) nextFollower(lane *node, used time.Duration) *Slot {
	first := lane.waiters.Front()
	if q.closed || first == nil || !at[Slot](first).isFollower || lane.class != quick || used >= longestTurn {
		return nil
	}
	return at[Slot](first)
}

// postpone moves the next turn of a lane, of its organization and of its caller as far off as it would
// take the others who wait to use as much time. So turns share out time, and not attempts.
func (q *Queue) postpone(lane *node, used time.Duration) {
	c, now := lane.class, time.Now()
	for n := lane; n.parent != nil; n = n.parent {
		wasWaiting := n.isWaiting[c]
		n.stopWaiting(c)
		n.turn[c].at = now.Add(used * time.Duration(len(n.parent.waiting[c])) / time.Duration(q.allButOne()))
		if wasWaiting {
			q.startWaiting(n, c)
		}
	}
}

// activity is when a caller or an organization last asked for a slot, or got one.
type activity struct {
	of Key
	at time.Time
}

func (q *Queue) noteActive(lane *node) {
	now := time.Now()
	for _, active := range [...]*node{lane.parent, lane.parent.parent} {
		latest := &q.latest[active.level]
		if latest[0].of != active.key {
			latest[1] = latest[0]
		}
		latest[0] = activity{active.key, now}
	}
}

// hasActiveRival is false for a lane, since the hosts of one organization leave each other nothing.
func (q *Queue) hasActiveRival(n *node) bool {
	if n.level == laneLevel {
		return false
	}
	rival := q.latest[n.level][0]
	if rival.of == n.key {
		rival = q.latest[n.level][1]
	}
	return time.Since(rival.at) < activeFor
}
