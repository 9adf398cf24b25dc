package store_test

import (
	"fmt"
	"slices"

	"github.com/postern/postern/internal/outbox/store"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

func claimingPastHeldAccounts(s suite) {
	for _, account := range []string{"held", "zoe", "", "held", "ann"} { // Each write is due later.
		s.write(func(tx *store.Tx) {
			for range map[bool]int{true: 70, false: 2}[account == "held"] {
				add(tx, shop, account, nil)
			}
		})
	}
	var got []string
	for more := true; more && len(got) < 10; {
		claimed, stillMore, err := s.ClaimExcept(s.Context(), shop, 5, func(name string) bool { return name == "held" })
		h.Must(s, err)
		for _, c := range claimed {
			got = append(got, c.Delivery.Account)
		}
		more = stillMore
	}
	if !slices.Equal(got, []string{"zoe", "zoe", "", "", "ann", "ann"}) {
		s.Errorf("claimed %q", got)
	}
}

func quickLanes(s suite) {
	for _, change := range []struct {
		lane  proxy.LaneDigest
		quick bool
	}{{-1 << 63, true}, {7, true}, {3, true}, {5, false}, {7, false}, {-1 << 63, true}} {
		s.write(func(tx *store.Tx) { tx.NoteQuick(change.lane, change.quick) })
	}
	h.Must(s, s.Close())
	s.reopen().read(func(r *store.Reader) {
		if got := fmt.Sprint(r.QuickLanes()); got != "[3 -9223372036854775808]" {
			s.Errorf("got %s", got)
		}
	})
}
