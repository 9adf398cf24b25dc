package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/store"
)

const (
	// admitAhead is how far ahead turns are given, so that several share a write.
	admitAhead = 500 * time.Millisecond
	// maxAdmissions is how many endpoints share a write.
	maxAdmissions = 16
	// startTimeout is short because a slot is held meanwhile.
	startTimeout = time.Second
)

var errNotItsTurn = errors.New("the delivery waits for a turn at its endpoint's pace")

// keepAdmitting gives held deliveries their turns as these come near. Any replica may.
func (dp *Dispatcher) keepAdmitting() {
	for wait := time.Duration(0); dp.sleep(wait, dp.admitting); {
		var err error
		if wait, err = dp.admitDue(); err != nil {
			dp.warn("giving deliveries their turns", err)
			dp.sleep(time.Second, nil)
		}
	}
}

// admitDue returns how long it is until there is more to do.
func (dp *Dispatcher) admitDue() (wait time.Duration, err error) {
	var due []store.Admission
	if err := dp.store.Read(dp.life, func(r *store.Reader) error {
		due = r.Admissions(maxAdmissions)
		return nil
	}); err != nil {
		return 0, err
	}
	if wait = sweepEvery; dp.store.Shared() {
		wait = sharedPoll
	}
	now := dp.store.Now()
	if later := slices.IndexFunc(due, func(a store.Admission) bool { return a.At.After(now) }); later >= 0 {
		due, wait = due[:later], min(wait, due[later].At.Sub(now))
	}
	if len(due) == 0 {
		return wait, nil
	}

	var locks store.Locks
	for _, a := range due {
		locks.Orgs = append(locks.Orgs, a.Org)
	}
	var admitted []*store.Delivery
	err = dp.store.Write(dp.life, locks, func(tx *store.Tx) error {
		admitted = nil
		for _, a := range due {
			if e := tx.Endpoint(a.EndpointID); e != nil && e.Org == a.Org {
				admitted = append(admitted, admit(tx, e)...)
			}
		}
		return nil
	})
	if err == nil {
		dp.Announce(admitted)
	}
	return 0, err
}

// admit gives the turns that are near to an endpoint's oldest held deliveries.
func admit(tx *store.Tx, e *store.Endpoint) []*store.Delivery {
	turn, gap := nextTurn(e, tx.Now), gapOf(e, tx.Now)
	if e.Status != store.EndpointActive { // They are only to be parked or cancelled.
		turn, gap = tx.Now, 0
	}
	room := 0
	if ahead := admitAhead - turn.Sub(tx.Now); ahead >= 0 {
		room = int(min(ahead/max(gap, 1)+1, store.Chunk))
	}
	held := tx.HeldForPace(e, room+1)
	admitted := held[:min(len(held), room)]
	for _, d := range admitted {
		Admit.Apply(d, turn)
		tx.SaveUnclaimed(d)
		e.Pace.LastTurn, turn = turn, turn.Add(gap)
	}
	tx.SavePace(e)
	if len(held) > room {
		tx.SetAdmission(e, turn.Add(-admitAhead/2))
	} else {
		tx.SetAdmission(e, time.Time{})
	}
	return admitted
}

// takeTurn is the last check before a request to a paced endpoint.
func (p *pulled) takeTurn(ctx context.Context) error {
	if p.delivery.Parked != store.Admitted {
		return errNotItsTurn
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return p.dispatcher.store.Write(ctx, store.LockOrg(p.delivery.Org, ""), func(tx *store.Tx) error {
		e := tx.EndpointOf(p.delivery)
		if e == nil || !takeStart(e, tx.Now) {
			return errNotItsTurn
		}
		tx.SavePace(e)
		p.startedAt = tx.Now
		return nil
	})
}
