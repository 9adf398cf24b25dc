package resolver

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/miekg/dns"
)

// controlGap spares the servers of the control zone when many lookups fail.
const controlGap = 100 * time.Millisecond

// controlZone gets the control query, which tells a broken name from broken
// servers. It is for a new name each time, as a cache that has lost its upstream
// still answers for old ones. The root would not do: a cache can deny any name
// there from records that it holds (RFC 8198), which the opt-out of com forbids.
const controlZone = "com."

func isControl(question dns.Question) bool { return question.Qtype == dns.TypeNS }

func (r *Resolver) askControl(ctx context.Context, question dns.Question) (Answer, error) {
	r.mu.Lock()
	wait := min(controlGap, controlGap-time.Since(r.controlledAt))
	r.controlledAt = time.Now().Add(max(0, wait))
	r.mu.Unlock()
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return Answer{}, errNoReply
	}
	question.Name = dns.CanonicalName(rand.Text() + "." + controlZone)
	return r.ask(ctx, question)
}
