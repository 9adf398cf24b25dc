package slots

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

// Random sends, offers, cancellations and put-backs keep to the cap, all finish,
// and leave nothing behind.
func TestRandomTrafficLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(30) {
		simtime.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			span := func() time.Duration { return time.Duration(1<<random.IntN(13)) * time.Millisecond }
			s := New(Config{Slots: 1 + random.IntN(4), Timeout: 8 * time.Second})
			var group sync.WaitGroup
			var held atomic.Int64
			use := func(slot *Slot, took time.Duration) {
				if now := held.Add(1); now > int64(s.config.Slots) {
					t.Errorf("seed %d: %d slots are held", seed, now)
				}
				time.Sleep(took)
				held.Add(-1)
				slot.Release(true)
			}

			for range 200 {
				key := Key{Org: fmt.Sprint(random.IntN(4)), Host: fmt.Sprint(random.IntN(3))}
				patience, ready, took := span(), span()/8, span()
				if random.IntN(2) == 0 {
					group.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), patience)
						defer cancel()
						if slot, err := s.Acquire(ctx, key, time.Second); err == nil {
							use(slot, took)
						}
					})
				} else {
					s.Offer(key, func(tickets []*Ticket) bool {
						for _, ticket := range tickets {
							group.Go(func() {
								time.Sleep(ready)
								slot, err := ticket.Acquire(t.Context(), patience)
								if err != nil {
									ticket.Close(false, patience)
									return
								}
								use(slot, took)
								ticket.Close(true, 0)
							})
						}
						return false
					})
				}
				time.Sleep(span() / 4)
			}
			time.Sleep(time.Hour)
			group.Wait()
			s.mu.Lock()
			defer s.mu.Unlock()
			if len(s.orgs)+len(s.lanes)+s.held.Len()+s.slow+s.waiting+s.newcomers.held+s.newcomers.orgs.Len()+
				len(slices.Concat(s.lines[:]...)) != 0 || s.lookahead != (lookahead{}) {
				t.Errorf("seed %d: %d organizations, %d lanes, %d slow, %d waiting, lookahead %+v", seed, len(s.orgs),
					len(s.lanes), s.slow, s.waiting, s.lookahead)
			}
		})
	}
}

func TestOffersAreBoundedButShutNobodyOut(t *testing.T) {
	s := New(Config{Slots: 1, Timeout: time.Hour})
	defer s.Close()
	known := Key{Org: "wide", Host: "known"}
	for _, release := range []bool{true, false} { // The second slot stays held, so nothing is pulled.
		if slot, err := s.Acquire(t.Context(), known, time.Second); err != nil {
			t.Fatal(err)
		} else if release {
			slot.Release(true)
		}
	}
	nothing := func(tickets []*Ticket) bool {
		for _, ticket := range tickets {
			ticket.Close(false, 0)
		}
		return false
	}
	accepted := 0
	for n := range 2 * maxOffersPerOrg {
		if s.Offer(Key{Org: "wide", Host: fmt.Sprint(n)}, nothing) {
			accepted++
		}
	}
	if accepted != maxOffersPerOrg || !s.Offer(known, nothing) || !s.Offer(Key{Org: "other", Host: "h"}, nothing) {
		t.Errorf("%d lanes were accepted, or a quick host or another organization was not", accepted)
	}
}
