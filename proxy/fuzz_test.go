package proxy

import (
	"math"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"
)

// A receiver's wait is never negative, and a huge one does not wrap around.
func FuzzRetryAfter(f *testing.F) {
	for _, value := range []string{
		"120", "7000000000A", "-1", "99999999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT", "Sun Nov  6 08:49:37 1994",
	} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		got := parseRetryAfter(value)
		seconds, isNumber := new(big.Int).SetString(value, 10)
		at, notDate := http.ParseTime(value)
		var ok bool
		switch {
		case isNumber && strings.Trim(value, "0123456789") == "":
			if seconds.BitLen() > 32 {
				seconds.SetInt64(math.MaxUint32)
			}
			ok = got == time.Duration(seconds.Int64())*time.Second
		case notDate == nil:
			ok = got >= 0 && (got-max(0, time.Until(at))).Abs() < time.Hour
		default:
			ok = got == 0
		}
		if !ok {
			t.Fatalf("%q read as %s", value, got)
		}
	})
}
