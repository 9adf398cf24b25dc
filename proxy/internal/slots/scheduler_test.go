package slots

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

// Random waits, cancellations and attempts keep to the cap, all finish, and leave nothing behind.
func TestRandomTrafficLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(30) {
		simtime.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			span := func() time.Duration { return time.Duration(1<<random.IntN(15)) * time.Millisecond / 4 }
			s := New(1+random.IntN(10), 8*time.Second)
			var group sync.WaitGroup
			var held atomic.Int64
			for range 200 {
				key := Key{Caller: fmt.Sprint(random.IntN(2)), Org: fmt.Sprint(random.IntN(4)), Host: fmt.Sprint(random.IntN(3))}
				patience, maxWait, took, sends := 8*span(), 8*span(), span(), random.IntN(4) > 0
				followers, withdraws := random.IntN(4), random.IntN(4) == 0
				attempt := func(slot *Slot) {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					s.Gather(ctx, key)
					if slot.Occupy(ctx, maxWait) != nil {
						return
					}
					if now := held.Add(1); now > int64(s.slots) {
						t.Errorf("seed %d: %d slots are held", seed, now)
					}
					time.Sleep(took)
					held.Add(-1)
					if sends {
						slot.ReleaseAfter(took)
					} else {
						slot.Release()
					}
				}
				group.Go(func() {
					first := s.Enqueue(key)
					if first.AwaitTurn(t.Context(), maxWait) != nil {
						return
					}
					for i, follower := range first.Followers(followers) {
						if withdraws && i == 1 {
							follower.Release()
						} else {
							group.Go(func() { attempt(follower) })
						}
					}
					attempt(first)
				})
				time.Sleep(span() / time.Duration(4*s.slots))
			}
			group.Wait()
			if root := &s.root; len(s.nodes)+len(s.crowds)+s.held.Len()+s.young.Len()+s.waiters+root.children+
				len(root.waiting[quick])+len(root.waiting[slow]) != 0 || root.held != [classes]int{} {
				t.Errorf("seed %d: %d nodes, %d waiters, and the root %+v", seed, len(s.nodes), s.waiters, root)
			}
			if !s.wire.TryAcquire(int64(s.slots)) {
				t.Errorf("seed %d: a slot was never given back", seed)
			}
		})
	}
}

func occupied(t *testing.T, s *Scheduler, key Key) *Slot {
	t.Helper()
	slot := s.Enqueue(key)
	if err := slot.Occupy(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	return slot
}

func TestATurnHasAsManyFollowersAsFitIntoIt(t *testing.T) {
	for _, c := range []struct {
		slots      int
		took       time.Duration
		most, want int
	}{
		{3, time.Millisecond, 7, 7}, {3, time.Millisecond, -1, 0}, {3, 4 * time.Millisecond, 7, 1}, {3, 5 * time.Millisecond, 7, 0},
		{64, 60 * time.Millisecond, 7, 2}, {1000, 60 * time.Millisecond, 7, 3}, {1000, 2 * time.Second, 7, 0},
	} {
		s, key := New(c.slots, 8*time.Second), Key{Org: "acme", Host: "shop"}
		first := occupied(t, s, key)
		if got := len(first.Followers(7)); got != 0 {
			t.Errorf("a host that has never answered got %d", got)
		}
		first.ReleaseAfter(c.took)
		if got := len(occupied(t, s, key).Followers(c.most)); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

// Two organizations wait for the one slot, while a third has it with three followers.
func TestFollowersKeepTheSlotUntilTheTurnIsOver(t *testing.T) {
	for took, want := range map[time.Duration]string{
		time.Millisecond: "1 2 3 4 second third",
		longestTurn / 2:  "1 2 second third 3 4",
		longestTurn:      "1 second third 2 3 4",
	} {
		simtime.Test(t, func(t *testing.T) {
			s, key := New(1, 8*time.Second), Key{Org: "acme", Host: "shop"}
			for _, org := range []string{"acme", "second", "third"} {
				occupied(t, s, Key{Org: org, Host: "shop"}).ReleaseAfter(time.Microsecond)
			}
			time.Sleep(time.Millisecond)
			first := occupied(t, s, key)
			waiting := map[string]*Slot{}
			for _, org := range []string{"second", "third"} {
				waiting[org] = s.Enqueue(Key{Org: org, Host: "shop"})
			}
			for i, follower := range first.Followers(3) {
				waiting[fmt.Sprint(i+2)] = follower
			}
			order := []string{"1"}
			var group sync.WaitGroup
			for name, slot := range waiting {
				group.Go(func() {
					if slot.Occupy(t.Context(), time.Hour) == nil {
						order = append(order, name)
						time.Sleep(took)
						slot.ReleaseAfter(took)
					}
				})
			}
			time.Sleep(took)
			first.ReleaseAfter(took)
			group.Wait()
			if got := strings.Join(order, " "); got != want {
				t.Errorf("with answers of %s: got %s, want %s", took, got, want)
			}
		})
	}
}

func TestAnEarlyTurnWaitsForASlot(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s, key, other := New(4, 8*time.Second), Key{Org: "acme", Host: "shop"}, Key{Org: "acme", Host: "mail"}
		s.RestoreQuick([]Digest{key.digest(), other.digest()})
		var first *Slot
		for range 4 {
			first = occupied(t, s, key)
		}
		if err := s.Enqueue(key).Occupy(t.Context(), time.Millisecond); !errors.Is(err, ErrBusy) {
			t.Errorf("a fifth attempt: %v", err)
		}
		early := s.Enqueue(other)
		if err := early.AwaitTurn(t.Context(), time.Millisecond); err != nil {
			t.Fatal(err)
		}
		if err := s.Enqueue(key).AwaitTurn(t.Context(), time.Millisecond); !errors.Is(err, ErrBusy) {
			t.Errorf("a second early turn: %v", err)
		}
		if holders, waiters := s.Stats(); len(holders) != 4 || waiters != 1 {
			t.Errorf("%d hold a slot, and %d wait", len(holders), waiters)
		}
		start := time.Now()
		time.AfterFunc(2*time.Second, first.Release)
		if err := early.Occupy(t.Context(), time.Minute); err != nil || time.Since(start) != 2*time.Second {
			t.Errorf("after %s: %v", time.Since(start), err)
		}
		// The others have been on the wire too long for a quick host, but this one has only waited.
		if holders, _ := s.Stats(); holders[0].Quick || !holders[3].Quick || !holders[3].Since.Equal(time.Now()) {
			t.Errorf("got %+v", holders)
		}
	})
}

func TestTheCallersOfOneHostAreGatheredTogether(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		s := New(1, 8*time.Second)
		for _, caller := range []string{"sends", "waits"} {
			s.Enqueue(Key{caller, "acme", "shop"})
		}
		for key, want := range map[Key]time.Duration{{"third", "acme", "shop"}: maxGather, {"waits", "other", "shop"}: 0} {
			start := time.Now()
			s.Gather(t.Context(), key)
			if held := time.Since(start); held != want {
				t.Errorf("%v was held back for %s", key, held)
			}
		}
	})
}
