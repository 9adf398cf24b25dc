package slots

import (
	"cmp"
	"container/list"
	"slices"
	"time"
)

// class keeps the waiters of quick hosts apart from the others, so that nobody walks past thousands of
// hosts that hang to find a quick one.
type class int

const (
	quick class = iota
	slow
	classes
)

type level int

const (
	rootLevel level = iota
	callerLevel
	orgLevel
	laneLevel
)

// node is a caller, one of its organizations, or a lane: that organization's traffic to one host. It
// exists while anything below it waits for a slot or holds one.
type node struct {
	key      Key
	level    level
	parent   *node
	children int
	held     [classes]int
	// waiting has the children that wait, in the order of their turns. isWaiting is set while this node is
	// in its parent's.
	waiting   [classes][]*node
	isWaiting [classes]bool
	position  [classes]position

	// A caller's newcomers are its organizations that wait for their very first slot, by arrival.
	newcomers        list.List
	newcomerWentLast bool
	// newcomerPlace is an organization's place among those.
	newcomerPlace *list.Element

	// The rest is a lane's. All of its slots and waiters count in its present class.
	digest   Digest
	class    class
	wasQuick bool
	overruns int
	waiters  list.List // of *Slot
}

// position orders those who wait by when their next turn is due.
type position struct {
	at     time.Time
	serial uint64
}

func (p position) compare(other position) int {
	return cmp.Or(p.at.Compare(other.at), cmp.Compare(p.serial, other.serial))
}

// laneOf finds or makes a lane. The caller must give it a waiter, and reclassify it.
func (s *Scheduler) laneOf(key Key) *node {
	if lane := s.nodes[key]; lane != nil {
		return lane
	}
	caller, _ := s.child(&s.root, Key{Caller: key.Caller})
	org, isNew := s.child(caller, Key{Caller: key.Caller, Org: key.Org})
	lane, _ := s.child(org, key)
	lane.digest = key.digest()
	lane.wasQuick = s.history.load(lane.digest).quick
	if isNew && !lane.wasQuick {
		org.newcomerPlace = caller.newcomers.PushBack(org)
	}
	return lane
}

// child finds or makes a node, and reports whether nothing is remembered of it.
func (s *Scheduler) child(parent *node, key Key) (n *node, isNew bool) {
	n = s.nodes[key]
	if n != nil {
		return n, false
	}
	n = &node{key: key, level: parent.level + 1, parent: parent}
	s.nodes[key] = n
	parent.children++
	// One that gives up and asks again keeps its turn, or it would never get past those who do not.
	turns, known := s.history.turnsOf(key)
	for c := range classes {
		n.position[c].at = turns[c]
	}
	return n, !known
}

func (n *node) allHeld() int { return n.held[quick] + n.held[slow] }

// addHeld is called on a lane.
func (n *node) addHeld(count int) {
	for above := n; above != nil; above = above.parent {
		above.held[n.class] += count
	}
}

// reclassify follows every change to a lane. It makes the lane and the nodes above it wait in just the classes where
// they now belong, and forgets those that are idle.
func (s *Scheduler) reclassify(lane *node) {
	held := lane.allHeld()
	lane.addHeld(-held)
	lane.class = slow
	if lane.wasQuick && lane.overruns == 0 {
		lane.class = quick
	}
	lane.addHeld(held)
	for n := lane; n.parent != nil; n = n.parent {
		for c := range classes {
			if len(n.waiting[c]) > 0 || n.waiters.Len() > 0 && c == n.class {
				s.startWaiting(n, c)
			} else {
				n.stopWaiting(c)
			}
		}
		if !n.isWaiting[slow] {
			n.leaveNewcomers()
		}
		if n.children+n.waiters.Len()+n.allHeld() == 0 {
			s.forget(n)
		}
	}
}

func (s *Scheduler) forget(n *node) {
	delete(s.nodes, n.key)
	n.parent.children--
	if n.level != laneLevel {
		s.history.keepTurns(n.key, [classes]time.Time{n.position[quick].at, n.position[slow].at})
	}
}

func (s *Scheduler) startWaiting(n *node, c class) {
	if !n.isWaiting[c] {
		s.serials++
		n.isWaiting[c], n.position[c].serial = true, s.serials
		n.parent.waiting[c] = slices.Insert(n.parent.waiting[c], n.indexAmongWaiting(c), n)
	}
}

func (n *node) stopWaiting(c class) {
	if n.isWaiting[c] {
		place := n.indexAmongWaiting(c)
		n.isWaiting[c], n.parent.waiting[c] = false, slices.Delete(n.parent.waiting[c], place, place+1)
	}
}

func (n *node) indexAmongWaiting(c class) int {
	place, _ := slices.BinarySearchFunc(n.parent.waiting[c], n.position[c], func(other *node, p position) int {
		return other.position[c].compare(p)
	})
	return place
}

func (n *node) leaveNewcomers() {
	if n.newcomerPlace != nil {
		n.parent.newcomers.Remove(n.newcomerPlace)
		n.newcomerPlace = nil
	}
}
