package audit

import (
	"fmt"
	"time"

	"github.com/postern/postern/internal/wire"
)

// chain gathers the lines of one instance, in whatever order they come.
type chain struct {
	instance   string
	runs       runs
	signatures signatures

	// first and last are the lines with the lowest and the highest seq so far.
	first, last landmark
	// lastEvent is the highest seq of a line that is no checkpoint, and lastStop that of a clean stop.
	lastEvent, lastStop uint64
	// expiredUpTo is the last seq of the latest file that retention is said to have removed.
	expiredUpTo uint64
}

type landmark struct {
	seq  uint64
	at   Place
	made time.Time
}

// newWholeChain is for input that must begin where a chain or a file does. Unless its first line opens
// a file, the chain is given its origin, so that missing lines show as a gap.
func newWholeChain(first *entry) *chain {
	if first.fields.isNote(Rotated) {
		return &chain{}
	}
	return &chain{runs: runs{{before: origin, last: origin}}}
}

func (c *chain) head() link { return c.runs[len(c.runs)-1].last }

// outOfOrder returns the fault of a line that comes after a later one, or nil.
func (c *chain) outOfOrder(e *entry) *Fault {
	seq := e.line.seq
	if len(c.runs) == 0 || seq > c.head().seq {
		return nil
	}
	if len(c.runs) > 1 {
		if early := c.runs[1]; seq > c.runs[0].last.seq && seq <= early.before.seq {
			return &Fault{early.firstAt, Reordered,
				fmt.Sprintf("has seq %d, yet seq %d comes later, at %s", early.before.seq+1, seq, e.at)}
		}
		return c.gap()
	}
	if seq == 1 {
		return &Fault{e.at, Restarted,
			"starts a chain anew; for lines from standard output, where each start does, give --partial"}
	}
	return &Fault{e.at, Reordered, fmt.Sprintf("has seq %d where %d belongs; it was moved or repeated", seq, c.head().seq+1)}
}

// gap returns the fault of the first line that lacks the one before it, or nil.
func (c *chain) gap() *Fault {
	if len(c.runs) < 2 {
		return nil
	}
	at, seq, wanted := c.runs[1].firstAt, c.runs[1].before.seq+1, c.runs[0].last.seq+1
	if wanted == 1 {
		return &Fault{at, Removed, "the lines that opened this file are missing; for an excerpt, give --partial"}
	}
	detail := fmt.Sprintf("has seq %d where %d belongs; %d missing before it", seq, wanted, seq-wanted)
	if c.instance != "" {
		detail += fmt.Sprintf(", of instance %q", c.instance)
	}
	return &Fault{at, Removed, detail}
}

// note keeps what a line says of the chain's two ends.
func (c *chain) note(e *entry) {
	record := &e.fields.Record
	here := landmark{e.line.seq, e.at, record.Ended()}
	if c.first.seq == 0 || here.seq < c.first.seq {
		c.first = here
	}
	if here.seq > c.last.seq {
		c.last = here
	}
	if record.Kind != KindCheckpoint {
		c.lastEvent = max(c.lastEvent, here.seq)
	}
	switch {
	case record.isNote(Stopped):
		c.lastStop = max(c.lastStop, here.seq)
	case record.isNote(Expired):
		c.expiredUpTo = max(c.expiredUpTo, lastSeqIn(record.Object))
	}
}

func (c *chain) summary() Chain {
	head := c.head()
	return Chain{
		Instance: c.instance, FirstSeq: c.first.seq, LastSeq: head.seq, Head: string(head.sum[:]),
		Follows: string(c.runs[0].before.sum[:]), From: c.first.made, To: c.last.made, Stopped: c.lastStop > 0 && c.lastStop == c.lastEvent,
	}
}

// judgeSignatures puts the unsigned lines into the summary, and returns the fault of the first that may not be.
func (c *chain) judgeSignatures(summary *Chain, crashesExcused bool) *Fault {
	stretches := c.signatures.unsigned()
	for _, s := range stretches {
		summary.UncoveredSeqs = append(summary.UncoveredSeqs, s.Span)
		summary.Uncovered += s.lines
	}
	for _, s := range stretches {
		if objection := c.unexplained(s); objection != "" {
			return &Fault{s.at, Unsigned, fmt.Sprintf("no checkpoint covers %s from this one on, and no crash or "+
				"running server explains that, as %s; verify files from before there was a signing key apart",
				wire.Plural(s.lines, "line"), objection)}
		}
	}
	if len(stretches) == 0 || crashesExcused {
		return nil
	}
	return &Fault{stretches[0].at, Unsigned, fmt.Sprintf("no checkpoint covers %s, beginning with this one; "+
		"if Postern is still running or was killed, --partial accepts and counts them", wire.Plural(summary.Uncovered, "line"))}
}

// longestUnsigned is what a process can have left unsigned, with room for a busy machine.
const longestUnsigned = checkpointEvery + 5*time.Second

// unexplained says why Postern, with its key, cannot have left these lines unsigned. It is empty if it can.
func (c *chain) unexplained(s stretch) string {
	switch took := s.latest.Sub(s.earliest); {
	case len(c.signatures.signed) == 0:
		return "their chain has no checkpoint at all"
	case s.hasStartOrStop:
		return "a start or a stop is among them, which Postern signs at once"
	case c.signatures.stops[s.First-2]:
		return "they follow a clean stop"
	case took > longestUnsigned:
		return fmt.Sprintf("they span %s, and Postern signs every %s", took.Round(time.Second), checkpointEvery)
	}
	return ""
}
