package proxy

import "github.com/postern/postern/proxy/internal/slots"

// LaneDigest stands for a [Lane], and does not give away its names. It is the
// same in every process.
type LaneDigest = slots.Digest

// Standings lets a program keep, across restarts, which lanes answer quickly.
// Without that, a new Proxy cannot tell them from a backlog that hangs.
type Standings interface {
	// Recall takes lanes for quick, up to the last 32,768. Call it once, before
	// any attempt. The channel gets a value when there are changes.
	Recall(quick []LaneDigest) <-chan struct{}
	// Changes says which lanes have become quick, or ceased to be, since it was
	// last called.
	Changes() map[LaneDigest]bool
}

// Standings returns the Proxy's own.
func (p *Proxy) Standings() Standings { return p.slots }
