package audit

import (
	"sync"
	"time"
)

// pending is lines that are not written yet.
type pending struct {
	objects []byte // JSON objects, one a line
	lost    int64
	// since is when the oldest line came, or zero for none.
	since time.Time
	// hasStart is set if one of the lines is that of [Log.Start].
	hasStart bool
	// receipt is nil unless somebody waits for these lines.
	receipt *receipt
}

// receipt tells how a write went, or that it has stalled, once done is closed.
type receipt struct {
	done     chan struct{}
	err      error
	told     sync.Once
	patience *time.Timer
}

// sharedReceipt returns the one on which all wait who want these lines written.
func (p *pending) sharedReceipt() *receipt {
	if p.receipt == nil {
		r := &receipt{done: make(chan struct{})}
		r.patience = time.AfterFunc(stallLimit, func() { r.tell(errStalled) })
		p.receipt = r
	}
	return p.receipt
}

func (p *pending) tell(err error) {
	if p.receipt != nil {
		p.receipt.patience.Stop()
		p.receipt.tell(err)
		p.receipt = nil
	}
}

func (r *receipt) tell(err error) {
	r.told.Do(func() {
		r.err = err
		close(r.done)
	})
}
