package audit

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The kinds of [Fault].
const (
	Edited    = "edited"
	Removed   = "removed"
	Reordered = "reordered"
	Restarted = "restarted"
	Cut       = "cut"
	Unsigned  = "unsigned"
	// Unreadable is not UTF-8, for which an edit is only one of the causes.
	Unreadable = "unreadable"
)

// maxRemarks bounds [Result.Remarks].
const maxRemarks = 100

// Expectation is what lines are held to, besides being a chain.
type Expectation struct {
	Key string
	// PublicKeys, unless empty, ask that a checkpoint by one of them covers each line.
	PublicKeys []ed25519.PublicKey
	// Heads are hashes that some line must each have, in lower-case hex.
	Heads []string
	// Partial reads the input as a collector hands it back: excerpts of several
	// chains, in any order, re-encoded and among other lines.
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
	// Signed is nil without public keys.
	Signed *Coverage `json:"signed,omitempty"`
	// Collected is nil unless the input was read as partial.
	Collected *Collection `json:"collected,omitempty"`
	// Remarks holds the first 100 of RemarkCount.
	Remarks     []Remark `json:"remarks,omitempty"`
	RemarkCount int64    `json:"remark_count"`
}

// Coverage says how much of the input is signed.
type Coverage struct {
	Checkpoints int64 `json:"checkpoints"`
	Uncovered   int64 `json:"uncovered_lines"`
}

// Verify checks the chain. An error means that it could not.
func Verify(in Input, want Expectation) (Result, error) {
	v := &verifier{want: want, Result: Result{Keyed: want.Key != ""}, unseen: map[string]bool{}}
	for _, head := range want.Heads {
		v.unseen[head] = true
	}
	if len(want.PublicKeys) > 0 {
		v.Signed = new(Coverage)
	}
	read := v.readInOrder
	if want.Partial {
		read = v.readCollected
	}
	switch err := read(in); {
	case err != nil && !errors.Is(err, errEnough):
		return Result{}, err
	case v.Fault == nil && len(v.unseen) > 0:
		v.Fault = &Fault{v.last, Cut, "no line up to this last one has the given head " +
			strings.Join(slices.Sorted(maps.Keys(v.unseen)), " or ") + "; the end was cut off, or the chain rewritten"}
	}
	v.OK = v.Fault == nil
	return v.Result, nil
}

// verifier judges what a line shows by itself. How lines follow each other is
// for a [sequence] or a [collation].
type verifier struct {
	Result
	want Expectation
	last Place
	// unseen are the heads that no line has had yet.
	unseen map[string]bool
}

func (v *verifier) checkSeal(at Place, text []byte, line *sealed, holds bool) error {
	switch {
	case holds:
		return nil
	case line.keyed && !v.Keyed && v.Lines == 0:
		return fmt.Errorf("%s: is sealed with a key; set POSTERN_AUDIT_KEY or POSTERN_AUDIT_KEY_FILE", at)
	case !utf8.Valid(text):
		return v.malformed(at, text, "")
	case line.keyed != v.Keyed:
		return v.fault(at, Edited, "has another kind of seal than expected; "+
			"if POSTERN_AUDIT_KEY was set or unset here, verify the files of each key apart")
	}
	detail := "does not match its seal"
	if v.Keyed && (at.Line == 1 || v.Lines == 0) {
		detail += "; it was changed, or POSTERN_AUDIT_KEY is not this file's key"
	}
	if v.want.Partial && v.Lines == 0 {
		detail += "; so would every line if a collector sets a field that Postern has, such as time or host"
	}
	return v.fault(at, Edited, detail)
}

func (v *verifier) malformed(at Place, text []byte, advice string) error {
	if !utf8.Valid(text) {
		return v.fault(at, Unreadable, describeForeignLine(text))
	}
	return v.fault(at, Edited, describeForeignLine(text)+advice)
}

// checkSignature reports whether the line is a checkpoint that counts.
func (v *verifier) checkSignature(at Place, line *sealed, record *Record) (bool, error) {
	if v.Signed == nil || record.Kind != KindCheckpoint {
		return false, nil
	}
	if !signedByAny(v.want.PublicKeys, line, record) {
		return false, v.fault(at, Unsigned,
			"is a checkpoint that the given key did not sign; the chain up to here was rewritten, or has another key")
	}
	v.Signed.Checkpoints++
	return true, nil
}

// accept counts a sound line.
func (v *verifier) accept(at Place, line *sealed, record *Record) {
	v.last, v.Lines = at, v.Lines+1
	delete(v.unseen, string(line.sum[:]))
	switch {
	case record.Kind != KindLog:
	case record.Code == TornLine:
		v.remark(at, fmt.Sprintf("a start removed half a line, of %d bytes; lines in flight were lost", record.Count))
	case record.Code == LinesLost:
		v.remark(at, fmt.Sprintf("%d lines found no room while the log could not be written", record.Count))
	}
}

func (v *verifier) remarkTorn(at Place) {
	v.remark(at, "the file ends in half a line, as after a crash or during a write")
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

const brokenLink = "does not follow from the line before it; one of the two was replaced"

func gap(at Place, seq, wanted uint64) *Fault {
	return &Fault{
		at, Removed, fmt.Sprintf("has seq %d where %d belongs; %d missing before it", seq, wanted, seq-wanted),
	}
}
