package testenv

import (
	"net/http"
	"sync"
	"time"
)

// Tally counts event ids, to account for each. The zero value is ready.
type Tally struct {
	mu      sync.Mutex
	ids     map[string]bool
	repeats int
}

// Add counts an id.
func (t *Tally) Add(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ids == nil {
		t.ids = map[string]bool{}
	}
	if t.ids[id] {
		t.repeats++
	}
	t.ids[id] = true
}

// Handler returns a receiver that counts each webhook-id, and answers after delay.
func (t *Tally) Handler(delay time.Duration) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		t.Add(r.Header.Get("Webhook-Id"))
		time.Sleep(delay)
	}
}

// Len counts the different ids.
func (t *Tally) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.ids)
}

// Repeats counts the times that an id came again.
func (t *Tally) Repeats() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.repeats
}

// NotIn lists the ids that another tally lacks.
func (t *Tally) NotIn(other *Tally) (missing []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	other.mu.Lock()
	defer other.mu.Unlock()
	for id := range t.ids {
		if !other.ids[id] {
			missing = append(missing, id)
		}
	}
	return missing
}
