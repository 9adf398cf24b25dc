package slots

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

// Random waits, cancellations and attempts keep to the cap, all finish, and leave nothing behind.
func TestRandomTrafficLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(30) {
		simtime.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			span := func() time.Duration { return time.Duration(1<<random.IntN(13)) * time.Millisecond }
			q := New(1+random.IntN(10), 8*time.Second)
			var group sync.WaitGroup
			var held atomic.Int64
			for range 200 {
				key := Key{Caller: fmt.Sprint(random.IntN(2)), Org: fmt.Sprint(random.IntN(4)), Host: fmt.Sprint(random.IntN(3))}
				patience, maxWait, took, sends := 8*span(), 8*span(), span(), random.IntN(4) > 0
				group.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					q.Gather(ctx, key)
					slot, err := q.Acquire(ctx, key, maxWait)
					if err != nil {
						return
					}
					if now := held.Add(1); now > int64(q.slots) {
						t.Errorf("seed %d: %d slots are held", seed, now)
					}
					time.Sleep(took)
					held.Add(-1)
					if sends {
						slot.ReleaseAfter(took)
					} else {
						slot.Release()
					}
				})
				time.Sleep(span() / time.Duration(4*q.slots))
			}
			group.Wait()
			if root := &q.root; len(q.nodes)+len(q.crowds)+q.held.Len()+q.young.Len()+q.waiters+root.children+
				len(root.waiting[quick])+len(root.waiting[slow]) != 0 || root.held != [classes]int{} {
				t.Errorf("seed %d: %d nodes, %d waiters, and the root %+v", seed, len(q.nodes), q.waiters, root)
			}
			if !q.wire.TryAcquire(int64(q.slots)) {
				t.Errorf("seed %d: a slot was never given back", seed)
			}
		})
	}
}

func TestAnEarlyTurnWaitsForASlot(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		q, key, other := New(4, 8*time.Second), Key{Org: "acme", Host: "shop"}, Key{Org: "acme", Host: "mail"}
		q.RestoreQuick([]Digest{key.digest(), other.digest()})
		var first *Slot
		for range 4 {
			first, _ = q.Acquire(t.Context(), key, 0)
		}
		if _, err := q.Acquire(t.Context(), key, time.Millisecond); !errors.Is(err, ErrBusy) {
			t.Errorf("a fifth attempt: %v", err)
		}
		early, err := q.Reserve(t.Context(), other, time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := q.Reserve(t.Context(), key, time.Millisecond); !errors.Is(err, ErrBusy) {
			t.Errorf("a second early turn: %v", err)
		}
		if holders, waiters := q.Stats(); len(holders) != 4 || waiters != 1 {
			t.Errorf("%d hold a slot, and %d wait", len(holders), waiters)
		}
		start := time.Now()
		time.AfterFunc(2*time.Second, first.Release)
		if _, err := early.Occupy(t.Context(), time.Minute); err != nil || time.Since(start) != 2*time.Second {
			t.Errorf("after %s: %v", time.Since(start), err)
		}
		// The others have been on the wire too long for a quick host, but this one has only waited.
		if holders, _ := q.Stats(); holders[0].Quick || !holders[3].Quick || !holders[3].Since.Equal(time.Now()) {
			t.Errorf("got %+v", holders)
		}
	})
}

func TestTheCallersOfOneHostAreGatheredTogether(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		q := New(1, 8*time.Second)
		defer q.Close()
		for _, caller := range []string{"sends", "waits"} {
			go q.Acquire(t.Context(), Key{caller, "acme", "shop"}, time.Hour) //nolint:errcheck // Close ends it.
			synctest.Wait()
		}
		for key, want := range map[Key]time.Duration{{"third", "acme", "shop"}: maxGather, {"waits", "other", "shop"}: 0} {
			start := time.Now()
			q.Gather(t.Context(), key)
			if held := time.Since(start); held != want {
				t.Errorf("%v was held back for %s", key, held)
			}
		}
	})
}
