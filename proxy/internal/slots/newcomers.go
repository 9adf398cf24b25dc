package slots

import "container/list"

// newcomers are the organizations that wait for their very first attempt. Nothing
// tells a quick one from one that will hang, but a crowd that hangs is ahead of
// whoever comes next. So half of the slow slots go to the latest.
type newcomers struct {
	orgs list.List // of *org, by arrival
	held int       // slots that were given out of turn
	// wentLast makes the halves alternate when they hold as many.
	wentLast bool
}

func (n *newcomers) remove(o *org) {
	if o.newcomer != nil {
		n.orgs.Remove(o.newcomer)
		o.newcomer = nil
	}
}

// latestNewcomer returns the lane that is to have a slow slot out of turn, or nil.
func (s *Scheduler) latestNewcomer() (*lane, line) {
	n := &s.newcomers
	if inTurn := s.slow - n.held; n.held > inTurn || n.held == inTurn && n.wentLast {
		return nil, 0
	}
	mayPull := s.pullRoom() > 0
	for e := n.orgs.Back(); e != nil; e = e.Prev() {
		o := at[org](e)
		for _, line := range [...]line{slowSends, slowOffers} {
			if q := &o.queues[line]; q.stands() && o.held == 0 && (line == slowSends || mayPull) {
				return at[lane](q.lanes.Front()), line
			}
		}
	}
	return nil, 0
}
