package ingress

import (
	"context"
	"time"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
)

const (
	// bodyBytes is for bodies whose organization is known, and each has a share of it.
	bodyBytes = 32 << 20
	// unnamedBytes is for bodies that are being read to learn their organization. They wait their
	// turn, as a refusal here would hit any organization for the flood of one.
	unnamedBytes = 8 << 20
	unnamedWait  = 10 * time.Second
	// unannouncedBytes is the least that a body of unknown length waits for, so that few wait twice.
	unannouncedBytes = 2 << 20
	// A crowd of requests that wait their turn takes as much memory as bodyBytes allows. So for
	// each crowd, a body counts once more against its share.
	crowd = 512
)

// room is the memory that one body has been granted.
type room struct {
	in *Intake
	// share is what it takes from, or nil while its organization is not known.
	share          *ratelimit.Share
	named, unnamed int
}

// name counts the body against an organization. Each caller's are its own, so none can use up another's.
func (m *room) name(ctx context.Context, org string) {
	m.share = new(m.in.bodies.For(auth.From(ctx).Name(), org))
}

// grow makes the room this large. After an error it must still be freed.
func (m *room) grow(ctx context.Context, size int, announced bool) error {
	switch {
	case size <= smallBytes:
		return nil
	case m.share != nil:
		size *= 1 + int(m.in.waiting.Load())/crowd
		if m.free(); !m.share.Take(size) {
			return wire.Problemf(proxy.Busy, "too many large bodies are being handled for this organization; "+
				"try again shortly")
		}
		m.named = size
		return nil
	case !announced:
		size = max(size, unannouncedBytes)
	}
	if size = min(size, unnamedBytes); size == m.unnamed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, unnamedWait)
	defer cancel()
	m.in.waiting.Add(1)
	defer m.in.waiting.Add(-1)
	if m.in.unnamed.Acquire(ctx, int64(size-m.unnamed)) != nil {
		return wire.Problemf(proxy.Busy, `too many large bodies are being read; try again shortly, `+
			`and put "org" ahead of the large field`)
	}
	m.unnamed = size
	return nil
}

func (m *room) free() {
	if m.named > 0 {
		m.share.Return(m.named)
	}
	if m.unnamed > 0 {
		m.in.unnamed.Release(int64(m.unnamed))
	}
	m.named, m.unnamed = 0, 0
}
