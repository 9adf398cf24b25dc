package audit

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/postern/postern/internal/wire"
)

const (
	// maxRemarks bounds [Result.Remarks].
	maxRemarks = 100
	// maxRuns bounds the runs of all chains together, and so the chains too.
	maxRuns = 100_000
	// maxUnsigned bounds the lines of all chains that wait for a checkpoint.
	maxUnsigned = 1_000_000
)

// Expectation is what lines are held to, besides being a chain.
type Expectation struct {
	Key string
	// PublicKeys, unless empty, ask that a checkpoint by one of them covers each line.
	PublicKeys []ed25519.PublicKey
	// Heads are hashes that some line must each have, in lower-case hex.
	Heads []string
	// Partial reads the input as a collector hands it back: excerpts of several chains, in any
	// order, re-encoded and among other lines. It also accepts the unsigned lines that a crash or
	// a running server leaves. Without it, the input must be one chain, byte for byte as written.
	Partial bool
}

// Verify checks the chains. An error means that it could not.
func Verify(in Input, want Expectation) (Result, error) {
	return VerifyEach(in, want, func(Place, *Record) error { return nil })
}

// VerifyEach is Verify for input that can be read only once. It also calls visit once for each line
// whose seal holds. Only the Result says whether those can be trusted.
func VerifyEach(in Input, want Expectation, visit func(Place, *Record) error) (Result, error) {
	v := &verifier{
		Result: Result{Keyed: want.Key != ""}, want: want, visit: visit, unseen: map[string]bool{},
		repeats: newRepeats(), byInstance: map[string]*chain{}, byHead: map[link]*chain{},
	}
	for _, head := range want.Heads {
		v.unseen[head] = true
	}
	if len(want.PublicKeys) > 0 {
		v.Signed = new(Coverage)
	}
	if want.Partial {
		v.Collected = &Collection{Chains: []Chain{}}
	} else {
		in = in.inChainOrder()
	}
	switch err := in.eachEntry(func() *sealer { return newSealer(want.Key) }, v.read); {
	case v.Fault != nil:
	case err != nil:
		return Result{}, err
	case v.Lines == 0:
		return Result{}, v.skipped.noLines()
	}
	v.conclude()
	return v.Result, nil
}

// verifier checks each line's seal, sorts the lines into their chains, and at the end looks for
// gaps and unsigned lines.
type verifier struct {
	Result
	want  Expectation
	visit func(Place, *Record) error

	last    Place
	repeats *repeats
	skipped skips
	// unseen are the heads that no line has had yet.
	unseen map[string]bool

	chains     []*chain
	byInstance map[string]*chain
	// byHead finds the chains of lines that name no instance.
	byHead map[link]*chain
	// runs and unsigned are summed over the chains.
	runs, unsigned int
}

func (v *verifier) read(e *entry) error {
	if e.shape == torn {
		v.remark(e.at, "the file ends in half a line, as after a crash or during a write")
		return nil
	}
	if !v.want.Partial {
		line, ok := parseLine(e.text)
		switch {
		case !ok:
			return v.malformed(e, "; for lines from a collector, give --partial")
		case !e.asWritten:
			return v.brokenSeal(e, line.keyed)
		}
		return v.add(e)
	}
	switch {
	case e.shape == foreign:
		v.skipped.add(e.at)
	case e.shape == damaged:
		return v.malformed(e, "")
	case !e.verified:
		return v.brokenSeal(e, e.line.keyed)
	case v.repeats.seen(e.line.sum[:]):
		v.Collected.Repeated++
	default:
		return v.add(e)
	}
	return nil
}

func (v *verifier) brokenSeal(e *entry, keyed bool) error {
	switch {
	case keyed && !v.Keyed && v.Lines == 0:
		return fmt.Errorf("%s: is sealed with a key; set POSTERN_AUDIT_KEY or POSTERN_AUDIT_KEY_FILE", e.at)
	case !utf8.Valid(e.text):
		return v.malformed(e, "")
	case keyed != v.Keyed:
		return v.fault(e.at, Edited, "has another kind of seal than expected; "+
			"if POSTERN_AUDIT_KEY was set or unset here, verify the files of each key apart")
	}
	detail := "does not match its seal"
	if v.Keyed && (e.at.Line == 1 || v.Lines == 0) {
		detail += "; it was changed, or POSTERN_AUDIT_KEY is not this file's key"
	}
	if v.want.Partial && v.Lines == 0 {
		detail += "; so would every line if a collector sets a field that Postern has, such as time or host"
	}
	return v.fault(e.at, Edited, detail)
}

func (v *verifier) malformed(e *entry, advice string) error {
	if !utf8.Valid(e.text) {
		return v.fault(e.at, Unreadable, describeForeignLine(e.text))
	}
	return v.fault(e.at, Edited, describeForeignLine(e.text)+advice)
}

// add takes a line whose seal holds.
func (v *verifier) add(e *entry) error {
	c, record := v.chainOf(e), &e.fields.Record
	if !v.want.Partial {
		if fault := c.outOfOrder(e); fault != nil {
			v.Fault = fault
			return errEnough
		}
	}
	if err := v.join(c, e); err != nil {
		return err
	}
	if err := v.trackSignature(c, e); err != nil {
		return err
	}
	c.note(e)
	if v.Lines == 0 || record.Time.Before(v.Since) {
		v.Since = record.Time
	}
	v.last = e.at
	v.Lines++
	delete(v.unseen, string(e.line.sum[:]))
	switch {
	case record.isNote(TornLine):
		v.remark(e.at, fmt.Sprintf("a start removed half a line, of %s", wire.Plural(record.Count, "byte")))
	case record.isNote(UncleanStop):
		v.remark(e.at, "the process before this one did not stop cleanly, or its last lines were cut off")
	case record.isNote(LinesLost):
		v.remark(e.at, fmt.Sprintf("%s found no room while the log could not be written", wire.Plural(record.Count, "line")))
	}
	return v.visit(e.at, record)
}

// chainOf finds or starts a line's chain. The first release named no instance, so such a line
// goes to the chain that it continues, or else to the latest such chain.
func (v *verifier) chainOf(e *entry) *chain {
	if !v.want.Partial {
		if len(v.chains) == 0 {
			v.chains = append(v.chains, newWholeChain(e))
		}
		return v.chains[0]
	}
	instance := e.fields.Instance
	c := v.byInstance[instance]
	if continued := v.byHead[e.line.follows()]; instance == "" && continued != nil {
		c = continued
	} else if c == nil || instance == "" && e.line.seq == 1 {
		if len(v.chains) > 0 {
			v.remark(e.at, "a new chain starts; lines before it may be missing")
		}
		c = &chain{instance: instance}
		v.chains = append(v.chains, c)
	}
	v.byInstance[instance] = c
	return c
}

// join links a line to its neighbours in its chain.
func (v *verifier) join(c *chain, e *entry) error {
	nameless, runsBefore := v.want.Partial && c.instance == "", len(c.runs)
	if nameless && runsBefore > 0 {
		delete(v.byHead, c.head())
	}
	taken, misfit := c.runs.add(e.at, &e.line)
	v.runs += len(c.runs) - runsBefore
	if nameless {
		v.byHead[c.head()] = c
	}
	switch {
	case taken && v.repeats.forgot:
		return fmt.Errorf("%s: has the seq of a line that came too long before it to be compared; "+
			"remove repeated lines, or verify less at once", e.at)
	case taken:
		return v.fault(e.at, Edited, fmt.Sprintf("has seq %d, as has another line of its chain that differs from it; "+
			"one of the two was put in", e.line.seq))
	case misfit != nil:
		return v.fault(*misfit, Edited, "does not follow from the line before it; one of the two was replaced")
	case v.runs > maxRuns:
		return errors.New("the input has more than 100,000 chains, gaps and lines out of order; " +
			"sort it by time, or verify less at once")
	}
	return nil
}

func (v *verifier) trackSignature(c *chain, e *entry) error {
	if v.Signed == nil {
		return nil
	}
	before := len(c.signatures.waiting)
	switch record := &e.fields.Record; {
	case record.Kind != KindCheckpoint:
		c.signatures.addLine(e)
	case signedByAny(v.want.PublicKeys, &e.line, record):
		v.Signed.Checkpoints++
		c.signatures.addCheckpoint(e.line.seq, record.Count)
	default:
		return v.fault(e.at, Unsigned,
			"is a checkpoint that the given key did not sign; the chain up to here was rewritten, or has another key")
	}
	v.unsigned += len(c.signatures.waiting) - before
	if v.unsigned > maxUnsigned {
		return v.fault(e.at, Unsigned, "no checkpoint covers a million of the lines up to here; "+
			"if they are out of order, or many crashes left them, verify less at once")
	}
	return nil
}

// conclude judges what only the whole input shows.
func (v *verifier) conclude() {
	summaries := []Chain{}
	for _, c := range v.chains {
		if len(c.runs) == 0 {
			continue
		}
		summary := c.summary()
		if v.Fault == nil {
			v.Fault = c.gap()
		}
		if v.Fault == nil && v.Signed != nil {
			v.Fault = c.judgeSignatures(&summary, v.want.Partial)
			v.Signed.Uncovered += summary.Uncovered
		}
		summaries = append(summaries, summary)
		v.FirstSeq, v.LastSeq, v.Head = summaries[0].FirstSeq, summary.LastSeq, summary.Head
	}
	if v.want.Partial {
		v.Collected.Chains, v.Collected.Skipped = summaries, v.skipped.count
	}
	if v.Fault == nil && len(v.unseen) > 0 {
		v.Fault = &Fault{v.last, Cut, "no line up to this last one has the given head " +
			strings.Join(slices.Sorted(maps.Keys(v.unseen)), " or ") + "; the end was cut off, or the chain rewritten"}
	}
	v.OK = v.Fault == nil
	if v.OK {
		v.stateClaims(summaries)
	}
}

func (v *verifier) remark(at Place, detail string) {
	v.RemarkCount++
	if v.RemarkCount <= maxRemarks {
		v.Remarks = append(v.Remarks, Remark{at, detail})
	}
}

// fault ends the reading. In a chain that must be in order, a gap that is still open came first.
func (v *verifier) fault(at Place, kind, detail string) error {
	v.Fault = &Fault{at, kind, detail}
	if !v.want.Partial && len(v.chains) > 0 {
		v.Fault = cmp.Or(v.chains[0].gap(), v.Fault)
	}
	return errEnough
}
