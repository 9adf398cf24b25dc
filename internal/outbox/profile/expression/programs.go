package expression

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxKeptBytes is roughly the memory of the programs that are kept compiled.
const maxKeptBytes = 16 << 20

// text is an expression as it is stored.
type text struct {
	kind   Kind
	source string
}

// programs keeps those that were used last.
type programs struct {
	mu    sync.Mutex
	kept  *simplelru.LRU[text, *program]
	bytes int
}

func (ps *programs) has(t text) bool { return ps.find(t) != nil }

func (ps *programs) find(t text) *program {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.kept == nil {
		ps.kept, _ = simplelru.NewLRU[text, *program](math.MaxInt, nil) // Fails only for a size below 1.
	}
	p, _ := ps.kept.Get(t)
	return p
}

func (ps *programs) compile(t text) (*program, error) {
	if p := ps.find(t); p != nil {
		return p, nil
	}
	p, err := compile(t)
	if err != nil {
		return nil, err
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if !ps.kept.Contains(t) {
		ps.kept.Add(t, p)
		ps.bytes += p.bytes
	}
	for ps.bytes > maxKeptBytes {
		_, oldest, _ := ps.kept.RemoveOldest()
		ps.bytes -= oldest.bytes
	}
	return p, nil
}
