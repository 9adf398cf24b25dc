package egress

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"
)

// pollEvery is how often the policy file is read. Reading, unlike a watch on the
// file, also sees a Kubernetes ConfigMap swap the link above it.
const pollEvery = 500 * time.Millisecond

// Watch reloads the policy on each signal and when its file changes, until ctx
// ends. It tells of each load; after an error the old policy stays. Only one
// Watch may run.
func (p *Pipeline) Watch(ctx context.Context, signals <-chan os.Signal, tell func(error)) {
	var polls <-chan time.Time
	if p.settings.PolicyFile != "" {
		polls = time.Tick(pollEvery)
	}
	for loaded, seen := p.first, p.first; ; {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			seen = readSource(p.settings)
		case <-polls:
			// Half of a file that is being written can be a valid, laxer policy,
			// so a change must stand for two reads.
			before := seen
			if seen = readSource(p.settings); seen.equal(loaded) || !seen.equal(before) {
				continue
			}
		}
		loaded = seen
		rulebook, err := compile(p.settings, p.bound, loaded)
		if err == nil {
			err = rulebook.GuardsListeners(p.settings)
		}
		if err == nil {
			p.rulebook.Store(rulebook)
		}
		tell(err)
	}
}

func (s source) equal(other source) bool {
	return bytes.Equal(s.text, other.text) && fmt.Sprint(s.err) == fmt.Sprint(other.err)
}
