package audit

import (
	"fmt"
	"time"

	"github.com/postern/postern/internal/wire"
)

// Claim is one thing that a log which verifies does or does not prove.
type Claim struct {
	// About is "order", "author", "head", "beginning", "end" or "chains".
	About  string `json:"about"`
	Detail string `json:"detail"`
}

func (v *verifier) proved(about, format string, args ...any) {
	v.Proved = append(v.Proved, Claim{about, fmt.Sprintf(format, args...)})
}

func (v *verifier) unproved(about, format string, args ...any) {
	v.Unproved = append(v.Unproved, Claim{about, fmt.Sprintf(format, args...)})
}

// stateClaims is for input that has no fault.
func (v *verifier) stateClaims(chains []Chain) {
	extent := fmt.Sprintf("seq %d to %d", v.FirstSeq, v.LastSeq)
	if len(chains) > 1 {
		extent = fmt.Sprintf("in %d chains", len(chains))
	}
	v.proved("order", "%s, %s, since %s, in unbroken order", wire.Plural(v.Lines, "line"), extent, v.Since.Format(time.RFC3339))
	v.claimAuthor()
	if len(v.want.Heads) > 0 {
		v.proved("head", "nothing up to a given head has changed since that was kept")
	}
	if len(chains) == 1 {
		v.claimEnds(&chains[0], v.chains[0].expiredUpTo)
	} else {
		v.claimEndsOfSeveral(chains)
	}
	if v.want.Partial {
		v.unproved("chains", "that no other process wrote a chain, which is missing as a whole")
	}
}

func (v *verifier) claimAuthor() {
	switch {
	case v.Signed != nil:
		v.proved("author", "a holder of the signing key wrote %d of them", v.Lines-v.Signed.Uncovered)
		if v.Signed.Uncovered > 0 {
			v.unproved("author", "who wrote the other %d; a crash or a running server leaves such lines, "+
				"and so could a forger", v.Signed.Uncovered)
		}
	case v.Keyed:
		v.proved("author", "a holder of POSTERN_AUDIT_KEY wrote them")
	default:
		v.unproved("author", "who wrote them: whoever can write the files can recompute the chain; "+
			"sign the log, and give --public-key")
	}
}

const keepTheHead = "keep the head, and give it as --head next time"

func (v *verifier) claimEnds(c *Chain, expiredUpTo uint64) {
	switch before := c.FirstSeq - 1; {
	case before == 0:
		v.proved("beginning", "the chain is there from its first line")
	case before <= expiredUpTo:
		v.proved("beginning", "the log says that retention removed the %s before them", wire.Plural(before, "line"))
	default:
		v.unproved("beginning", "what the %s before them said, or why that is not here", wire.Plural(before, "line"))
	}
	if at := c.To.Format(time.RFC3339); c.Stopped {
		v.proved("end", "they end with a clean stop, at %s", at)
		v.unproved("end", "that Postern did not start again after that; %s", keepTheHead)
	} else {
		v.unproved("end", "that nothing was cut off after %s: they do not end with a stop, "+
			"as when Postern is still running or was killed; %s", at, keepTheHead)
	}
}

func (v *verifier) claimEndsOfSeveral(chains []Chain) {
	var excerpts, open int
	for _, c := range chains {
		if c.FirstSeq > 1 {
			excerpts++
		}
		if !c.Stopped {
			open++
		}
	}
	if excerpts > 0 {
		v.unproved("beginning", "what came before the first line of %d of the chains", excerpts)
	}
	if open < len(chains) {
		v.proved("end", "a clean stop ends %d of the chains", len(chains)-open)
	}
	if open > 0 {
		v.unproved("end", "that nothing was cut off the %s with no stop at the end, as when Postern is still "+
			"running or was killed; keep each head, and give it as --head next time", wire.Plural(open, "chain"))
	}
}
