package audit

import (
	"bytes"
	"errors"
	"fmt"
	"time"
)

// The kinds of [Fault].
const (
	Edited    = "edited"
	Removed   = "removed"
	Reordered = "reordered"
	Restarted = "restarted"
	Cut       = "cut"
)

// maxRemarks bounds [Result.Remarks].
const maxRemarks = 100

// Expectation is what lines are held to, besides being a chain.
type Expectation struct {
	Key string
	// Head, unless empty, is a hash that some line must have, in lower-case hex.
	Head string
	// Partial lets the input begin within a chain and hold several chains, as
	// what is collected from standard output does.
	Partial bool
}

// Fault is the first line that is not as it was written.
type Fault struct {
	Place
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
}

// Remark is a gap that the log admits to.
type Remark struct {
	Place
	Detail string `json:"detail"`
}

// Result describes the lines that are sound, up to the Fault if there is one.
type Result struct {
	OK       bool      `json:"ok"`
	Fault    *Fault    `json:"fault,omitempty"`
	Keyed    bool      `json:"keyed"`
	Lines    int64     `json:"lines"`
	FirstSeq uint64    `json:"first_seq"`
	LastSeq  uint64    `json:"last_seq"`
	Since    time.Time `json:"since,omitzero"`
	Head     string    `json:"head"`
	// Remarks holds the first 100 of RemarkCount.
	Remarks     []Remark `json:"remarks,omitempty"`
	RemarkCount int64    `json:"remark_count"`
}

type verifier struct {
	Expectation
	Result
	sealer  *sealer
	head    link
	last    Place
	sawHead bool
	// gapEnd is the seq of the line that came too early.
	gapEnd uint64
}

// Verify checks the chain. An error means that it could not.
func Verify(in Input, want Expectation) (Result, error) {
	v := &verifier{Expectation: want, Result: Result{Keyed: want.Key != ""}, sealer: newSealer(want.Key), head: origin}
	if !want.Partial {
		in = in.inChainOrder()
	}
	err := in.each(v.visit)
	switch {
	case err != nil && !errors.Is(err, errEnough):
		return Result{}, err
	case v.Fault != nil:
	case v.Lines == 0:
		return Result{}, errNoLines
	case want.Head != "" && !v.sawHead:
		v.Fault = &Fault{
			v.last, Cut, "no line up to this last one has the given head; the end was cut off, or the chain rewritten",
		}
	}
	v.OK, v.LastSeq, v.Result.Head = v.Fault == nil, v.head.seq, string(v.head.sum[:])
	return v.Result, nil
}

func (v *verifier) visit(at Place, lines *lineReader) error {
	line, ok := parseLine(lines.text)
	switch {
	case v.Fault != nil:
		return v.seekMissing(at, &line, ok)
	case !ok && lines.torn():
		v.remark(at, "the file ends in half a line, as after a crash or during a write")
		return nil
	case !ok && at.Line == 1 && isCompressed(lines.text):
		return fmt.Errorf("%s: %s", at, describeForeignLine(lines.text))
	case !ok:
		return v.fault(at, Edited, describeForeignLine(lines.text))
	case line.keyed && !v.Keyed && v.Lines == 0:
		return fmt.Errorf("%s: is sealed with a key; set POSTERN_AUDIT_KEY or POSTERN_AUDIT_KEY_FILE", at)
	case line.keyed != v.Keyed:
		return v.fault(at, Edited, "has another kind of seal than expected; "+
			"if POSTERN_AUDIT_KEY was set or unset here, verify the files of each key apart")
	case !v.sealer.holds(&line):
		return v.fault(at, Edited, v.describeMismatch(at))
	}
	if err := v.follow(at, &line); err != nil || v.Fault != nil {
		return err
	}
	v.readNote(at, &line)
	v.head, v.last, v.Lines = line.link, at, v.Lines+1
	v.sawHead = v.sawHead || v.Expectation.Head == string(line.sum[:])
	return nil
}

func (v *verifier) describeMismatch(at Place) string {
	if v.Keyed && at.Line == 1 {
		return "does not match its seal; it was changed, or POSTERN_AUDIT_KEY is not this file's key"
	}
	return "does not match its seal"
}

// follow checks that a sound line comes next.
func (v *verifier) follow(at Place, line *sealed) error {
	if v.Lines == 0 {
		var first Record
		_ = line.decode(&first) // What does not decode is no file's opening.
		v.FirstSeq, v.Since = line.seq, first.Time
		if v.Partial || first.Kind == KindLog && first.Code == Rotated {
			return nil
		}
	}
	switch next := v.head.seq + 1; {
	case line.seq == next && line.prev == v.head.sum:
	case line.seq == 1 && v.Partial:
		v.remark(at, "a new chain starts; lines before it may be missing")
	case line.seq == 1:
		return v.fault(at, Restarted, "starts a chain anew; "+
			"for lines from standard output, where each start does, give --partial")
	case line.seq == next:
		return v.fault(at, Edited, "does not follow from the line before it; one of the two was replaced")
	case line.seq < next:
		return v.fault(at, Reordered,
			fmt.Sprintf("has seq %d where %d belongs; it was moved or repeated", line.seq, next))
	case v.Lines == 0:
		v.gapEnd, v.Fault = line.seq, &Fault{
			at, Removed, "the lines that opened this file are missing; for an excerpt, give --partial",
		}
	default:
		v.gapEnd, v.Fault = line.seq, &Fault{
			at, Removed,
			fmt.Sprintf("has seq %d where %d belongs; %d missing before it", line.seq, next, line.seq-next),
		}
	}
	return nil
}

// seekMissing reads on after a gap, to tell lines that were moved from lines
// that are gone.
func (v *verifier) seekMissing(at Place, line *sealed, ok bool) error {
	switch {
	case ok && line.seq == 1 && v.Partial:
		return errEnough
	case ok && line.seq > v.head.seq && line.seq < v.gapEnd:
		return v.fault(v.Fault.Place, Reordered,
			fmt.Sprintf("has seq %d, yet seq %d comes later, at %s", v.gapEnd, line.seq, at))
	}
	return nil
}

func (v *verifier) readNote(at Place, line *sealed) {
	var record Record
	// A quote within a value is escaped, so no tenant can spell this.
	if !bytes.Contains(line.text, []byte(`"kind":"`+KindLog+`"`)) || line.decode(&record) != nil {
		return
	}
	switch record.Code {
	case TornLine:
		v.remark(at, fmt.Sprintf("a start removed half a line, of %d bytes; lines in flight were lost", record.Count))
	case LinesLost:
		v.remark(at, fmt.Sprintf("%d lines found no room while the log could not be written", record.Count))
	}
}

func (v *verifier) remark(at Place, detail string) {
	if v.RemarkCount++; v.RemarkCount <= maxRemarks {
		v.Remarks = append(v.Remarks, Remark{at, detail})
	}
}

func (v *verifier) fault(at Place, kind, detail string) error {
	v.Fault = &Fault{at, kind, detail}
	return errEnough
}
