package testenv

import (
	"net/http"
	"sync"
	"time"
)

// Allowing is a receiver that takes so many requests in any second. It answers the rest with 429.
func Allowing(perSecond int) http.HandlerFunc {
	var mu sync.Mutex
	taken := make([]time.Time, perSecond)
	return func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(taken[0]) < time.Second {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		taken = append(taken[1:], time.Now())
	}
}
