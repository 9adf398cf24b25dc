package slots

import (
	"container/list"
	"time"
)

type org struct {
	name string
	orgRecord
	newcomer *list.Element // its place among the newcomers, if it is one
	lanes    int
	held     int
	slow     int
	queues   [lineCount]queue

	offers  int
	tickets int
	counted int // tickets that count against the look-ahead
	pauses  int
}

type lane struct {
	key     Key
	digest  Digest
	org     *org
	record  record
	overrun bool // an attempt on the wire is too old to be quick
	held    int
	waiters list.List // of *Slot
	places  [lineCount]*list.Element
	// gate is set while attempts are gathering.
	gate      chan struct{}
	gateTimer *time.Timer

	pull      Pull // nil unless offered
	pulling   bool
	reoffered bool // offered again since the pull began
	// window is the number of tickets at which the lane is not pulled. It grows with
	// each start and falls to 1 when work is put back, so a throttled lane wastes little.
	window  int
	tickets int
	stuck   int // tickets that are slow to get ready
	pauses  int
	// passedOver is set if work lost its reserved slot by being slow to get ready,
	// and then got no other. The next reservation waits for it, or it would starve.
	passedOver bool
}

func at[T org | lane | Slot](e *list.Element) *T {
	return e.Value.(*T) //nolint:forcetypeassert // Each list holds one type.
}

// lane finds or makes a lane. The caller must settle it.
func (s *Scheduler) lane(key Key) *lane {
	if l := s.lanes[key]; l != nil {
		return l
	}
	l := &lane{key: key, digest: key.digest(), window: 1}
	if l.record = s.history.load(l.digest); l.record.quick {
		l.window = s.config.Slots
	}
	o := s.orgs[key.Org]
	if o == nil {
		o = &org{name: key.Org}
		s.orgs[key.Org] = o
		var seen bool
		if o.orgRecord, seen = s.history.orgs.Get(key.Org); !seen && !l.record.quick {
			o.slowTurn, o.newcomer = time.Now(), s.newcomers.orgs.PushBack(o)
		}
	}
	l.org = o
	o.lanes++
	s.lanes[key] = l
	return l
}

func (l *lane) quick() bool { return l.record.quick && !l.overrun }

// settle puts a lane in just the lines where its state says it belongs, and
// forgets it once it is idle. It follows every change to a lane.
func (s *Scheduler) settle(l *lane) {
	quick, waits := l.quick(), l.waiters.Len() > 0
	pullable := l.pull != nil && !l.pulling && l.tickets < l.window && l.stuck == 0 && l.pauses == 0
	s.stand(l, quickSends, waits && quick)
	s.stand(l, slowSends, waits && !quick)
	s.stand(l, quickOffers, pullable && quick)
	s.stand(l, slowOffers, pullable && !quick)
	if l.gate != nil && l.waiters.Len() < s.config.Slots {
		l.openGate()
	}

	if !waits && l.held == 0 && l.pull == nil && l.tickets == 0 && l.pauses == 0 && s.lanes[l.key] == l {
		delete(s.lanes, l.key)
		if l.org.lanes--; l.org.lanes == 0 {
			delete(s.orgs, l.key.Org)
			s.newcomers.remove(l.org)
			s.history.orgs.Add(l.key.Org, l.org.orgRecord)
		}
	}
}
