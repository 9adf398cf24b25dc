package ratelimit

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

func perHour(count, burst int) Limit {
	return Limit{Rate: Rate{Count: count, Per: time.Hour}, Burst: burst}
}

func fixed(t *testing.T, limits *Limits) *Limiter {
	t.Helper()
	l, err := New(func(_, _ string) Limits { return *limits })
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func drain(t *testing.T, l *Limiter, org, account string) (taken int) {
	t.Helper()
	for taken < 1000 && l.Take(t.Context(), org, account).Allowed {
		taken++
	}
	return taken
}

func TestTakesFromBothOrNeither(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		l := fixed(t, &Limits{Org: perHour(2, 5), Account: perHour(1, 3)})
		got := [...]int{
			drain(t, l, "a", "ann"), drain(t, l, "b", "ann"), drain(t, l, "a", "bob"), drain(t, l, "b", "bob"),
			drain(t, l, "b", ""),
		}
		if got != [...]int{3, 0, 2, 1, 4} {
			t.Errorf("took %v", got)
		}
		if decision := l.Take(t.Context(), "a",
			"ann"); decision != (Decision{Bucket: "account", RetryAfter: time.Hour}) {
			t.Errorf("decision: %+v", decision)
		}
		time.Sleep(l.Take(t.Context(), "a", "").RetryAfter)
		if taken := drain(t, l, "a", ""); taken != 1 {
			t.Errorf("took %d after the wait that was asked for", taken)
		}
	})
}

func TestRefundNeverExceedsTheBurst(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		l := fixed(t, &Limits{Org: perHour(1, 2), Account: perHour(1, 2)})
		for refunds, want := range []int{0, 1, 2, 2} {
			drain(t, l, "a", "ann")
			for range refunds {
				l.Refund(t.Context(), "a", "ann")
			}
			if got := drain(t, l, "a", "ann"); got != want {
				t.Errorf("%d refunds gave %d tokens", refunds, got)
			}
		}
	})
}

func TestAFloodOfKeysRefillsNothing(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		l := fixed(t, &Limits{Org: Limit{Rate: Off()}, Account: perHour(1, 10)})
		drain(t, l, "a", "spent")
		refused := 0
		for i := range 2 * maxBuckets {
			if !l.Take(t.Context(), "a", strconv.Itoa(i)).Allowed {
				refused++
			}
		}
		if l.accounts.recent.Contains("spent") || l.accounts.recent.Len() != maxBuckets || refused > 20 {
			t.Fatalf("%d buckets are kept, and %d newcomers were refused", l.accounts.recent.Len(), refused)
		}
		if taken := drain(t, l, "a", "spent"); taken != 0 {
			t.Errorf("the flood refilled %d tokens", taken)
		}
	})
}

func TestConcurrentTakesMintNothing(t *testing.T) {
	l := fixed(t, &Limits{Org: perHour(1, 50), Account: perHour(1, 50)})
	var taken atomic.Int64
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() { taken.Add(int64(drain(t, l, "a", "ann"))) })
	}
	group.Wait()
	if taken.Load() != 50 {
		t.Errorf("took %d", taken.Load())
	}
}

func TestLimitsMayChangeAndFailClosed(t *testing.T) {
	limits := Limits{Org: perHour(1, 100), Account: Limit{Rate: Off()}}
	l := fixed(t, &limits)
	l.Take(t.Context(), "a", "")
	limits.Org.Burst = 4
	if taken := drain(t, l, "a", ""); taken != 4 {
		t.Errorf("took %d after the burst was lowered", taken)
	}
	limits.Org = Limit{}
	if _, err := New(func(_, _ string) Limits { return limits }); err == nil || l.Take(t.Context(), "b", "").Allowed {
		t.Error("the zero Limit let something through")
	}
}

func TestRateAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]string{
		"20/s": "20/s", "10 / M\n": "10/m", "OFF": "off",
		"0/s": "", "-1/s": "", "NaN/s": "", "1.5/s": "", "20": "", "20/d": "", "": "",
	} {
		var rate Rate
		if err := rate.UnmarshalText([]byte(text)); (err != nil) != (want == "") ||
			err == nil && rate.String() != want {
			t.Errorf("%q: %v, %v", text, rate, err)
		}
	}
}
