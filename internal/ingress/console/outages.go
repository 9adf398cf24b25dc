package console

import (
	"sync"
	"time"

	"github.com/postern/postern/proxy"
)

// outageLife is how long an outage is shown after the last sign of it.
const outageLife = time.Minute

// The parts that an attempt needs.
const (
	authority = iota
	nameServer
	otherPart
	parts
)

var headlines = [parts]string{
	authority: "The authority does not answer.", nameServer: "The name server does not answer.",
	otherPart: "Postern cannot send.",
}

type outage struct {
	What, Detail  string
	Since, Latest time.Time
	// org met it last. The fault may be that one's alone, so no other's success ends it.
	org string
}

// outages are what has lately put attempts off. The zero value is ready, and safe for concurrent use.
type outages struct {
	mu     sync.Mutex
	byPart [parts]outage
}

func (all *outages) begin(attempt *proxy.Attempt, now time.Time) {
	part := otherPart
	if attempt.Rule == "authority" {
		part = authority
	} else if !attempt.Phases.DNS.Start.IsZero() && len(attempt.Addresses) == 0 {
		part = nameServer
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	o := &all.byPart[part]
	if now.Sub(o.Latest) >= outageLife {
		o.Since = now
	}
	o.What, o.Detail, o.Latest, o.org = headlines[part], attempt.Detail, now, attempt.Org
}

// end is for an attempt that got through to its receiver.
func (all *outages) end(attempt *proxy.Attempt) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for part := range all.byPart {
		if o := &all.byPart[part]; o.org == attempt.Org && attempt.StartedAt.After(o.Latest) {
			*o = outage{}
		}
	}
}

func (all *outages) current(now time.Time) (list []outage) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, o := range &all.byPart {
		if now.Sub(o.Latest) < outageLife {
			list = append(list, o)
		}
	}
	return list
}
