package slots

import (
	"cmp"
	"time"
)

// The rules are numbered as in the package's doc.

const (
	// activeFor is how long after its latest attempt a caller or an organization still counts as active.
	activeFor = time.Minute
	// A turn with followers is meant to last turnPerSlot for each slot there is, so that it puts off those who
	// wait by about that much. Once it has lasted longestTurn, no further follower starts.
	turnPerSlot, longestTurn = 3 * time.Millisecond, 250 * time.Millisecond
)

// allButOne is the most slots that may be held by those who must leave one free.
func (s *Scheduler) allButOne() int { return max(1, s.slots-1) }

// earlyTurns is how many turns are granted before their slots are free, so that a stored delivery is read and its
// host resolved while the attempts before it end. It goes by the quick attempts alone, which do end soon.
// Those held include the early ones, so a quarter of them is a third more. With three slots there are none.
func (s *Scheduler) earlyTurns() int { return s.root.held[quick] / 4 }

// chooseLane returns the lane that must now be granted a free slot, or nil.
func (s *Scheduler) chooseLane() *node {
	quickLane := s.bestUnder(&s.root, quick)
	// No slot is kept free while there is no quick host to keep it for.
	if s.root.held[slow] >= s.allButOne() && s.history.quick.Len() > 0 {
		return quickLane
	}
	slowLane := s.bestUnder(&s.root, slow)
	if slowLane == nil || quickLane != nil && goesFirst(quickLane, slowLane) {
		return quickLane
	}
	return orNewcomer(slowLane)
}

// bestUnder applies the first rule to the waiters of one class below a node. Only as many children as
// there are slots hold any, so the walk is short however many wait.
func (s *Scheduler) bestUnder(n *node, c class) (best *node) {
	if n.level == laneLevel {
		return n
	}
	fewest := 0
	for _, child := range n.waiting[c] {
		held := child.held[c]
		if best != nil && held >= fewest || held >= s.allButOne() && s.hasActiveRival(child) {
			continue
		}
		if lane := s.bestUnder(child, c); lane != nil {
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
		orgA.position[a.class].compare(orgB.position[b.class]),
	) < 0
}

// orNewcomer applies the third rule to the slow lane whose turn it is, and notes which it chose. Nothing tells a
// quick newcomer from one that will hang, but a crowd that hangs came before whoever comes next.
func orNewcomer(inTurn *node) *node {
	caller := inTurn.parent.parent
	caller.newcomerWentLast = !caller.newcomerWentLast && caller.newcomers.Len() > 0
	if !caller.newcomerWentLast {
		return inTurn
	}
	return at[node](caller.newcomers.Back()).waiting[slow][0]
}

// attemptsInATurn applies the fourth rule to attempts that take as long as the lane's latest.
func (s *Scheduler) attemptsInATurn(lane *node) int {
	latest := s.history.load(lane.digest).took
	if lane.class != quick || latest == 0 {
		return 1
	}
	return int(min(time.Duration(s.slots)*turnPerSlot, longestTurn) / latest)
}

// nextFollower returns who takes over a slot whose turn has lasted so long, or nil.
func (s *Scheduler) nextFollower(lane *node, used time.Duration) *Slot {
	first := lane.waiters.Front()
	if s.closed || first == nil || !at[Slot](first).isFollower || lane.class != quick || used >= longestTurn {
		return nil
	}
	return at[Slot](first)
}

// postpone moves the next turn of a lane, of its organization and of its caller as far off as it would
// take the others who wait to use as much time. So turns share out time, and not attempts.
func (s *Scheduler) postpone(lane *node, used time.Duration) {
	c, now := lane.class, time.Now()
	for n := lane; n.parent != nil; n = n.parent {
		wasWaiting := n.isWaiting[c]
		n.stopWaiting(c)
		n.position[c].at = now.Add(used * time.Duration(len(n.parent.waiting[c])) / time.Duration(s.allButOne()))
		if wasWaiting {
			s.startWaiting(n, c)
		}
	}
}

// activity is when a caller or an organization last asked for a slot, or got one.
type activity struct {
	of Key
	at time.Time
}

func (s *Scheduler) noteActive(lane *node) {
	now := time.Now()
	for _, active := range [...]*node{lane.parent, lane.parent.parent} {
		latest := &s.latest[active.level]
		if latest[0].of != active.key {
			latest[1] = latest[0]
		}
		latest[0] = activity{active.key, now}
	}
}

// hasActiveRival is false for a lane, since the hosts of one organization leave each other nothing.
func (s *Scheduler) hasActiveRival(n *node) bool {
	if n.level == laneLevel {
		return false
	}
	rival := s.latest[n.level][0]
	if rival.of == n.key {
		rival = s.latest[n.level][1]
	}
	return time.Since(rival.at) < activeFor
}
