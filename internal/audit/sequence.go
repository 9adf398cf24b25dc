package audit

import (
	"bytes"
	"cmp"
	"fmt"
)

// sequence follows one chain through files that are as Postern wrote them.
type sequence struct {
	*verifier
	sealer *sealer
	head   link
	// gapEnd is the seq of the line that came too early.
	gapEnd uint64

	// waiting counts the lines since the last checkpoint, from waitingAt on.
	waiting   int64
	waitingAt Place
	// uncoveredAt is the first line that no checkpoint covers.
	uncoveredAt Place
}

func (v *verifier) readInOrder(in Input) error {
	s := &sequence{verifier: v, sealer: newSealer(v.want.Key), head: origin}
	err := in.inChainOrder().each(s.visit)
	v.LastSeq, v.Head = s.head.seq, string(s.head.sum[:])
	switch {
	case err != nil || v.Fault != nil:
		return err
	case v.Lines == 0:
		return errNoLines
	case v.Signed == nil:
		return nil
	}
	if s.cover(0); v.Signed.Uncovered > 0 {
		return v.fault(s.uncoveredAt, Unsigned, fmt.Sprintf("no checkpoint covers %d lines, of which this is the "+
			"first; if Postern is still running, was killed or had no signing key, --partial accepts and counts them",
			v.Signed.Uncovered))
	}
	return nil
}

func (s *sequence) visit(at Place, lines *lineReader) error {
	line, ok := parseLine(lines.text)
	switch {
	case s.Fault != nil:
		return s.seekMissing(at, &line, ok)
	case !ok && lines.torn():
		s.remarkTorn(at)
		return nil
	case !ok:
		return s.malformed(at, lines.text, "; for lines from a collector, give --partial")
	}
	if err := s.checkSeal(at, lines.text, &line, s.sealer.holds(&line)); err != nil {
		return err
	}
	record := s.decodeIfNeeded(&line)
	if err := s.follow(at, &line, record); err != nil || s.Fault != nil {
		return err
	}
	switch signs, err := s.checkSignature(at, &line, record); {
	case err != nil:
		return err
	case signs:
		s.cover(record.Count)
	default:
		if s.waiting++; s.waiting == 1 {
			s.waitingAt = at
		}
	}
	s.head = line.link
	s.accept(at, &line, record)
	return nil
}

// undecoded stands for a line of which only the seal matters.
var undecoded Record

func (s *sequence) decodeIfNeeded(line *sealed) *Record {
	// A quote within a value is escaped, so no tenant can spell these.
	if s.Lines > 0 && !bytes.Contains(line.text, []byte(`"kind":"`+KindLog+`"`)) &&
		!bytes.Contains(line.text, []byte(`"kind":"`+KindCheckpoint+`"`)) {
		return &undecoded
	}
	record := new(Record)
	if line.decode(record) != nil {
		return &undecoded
	}
	return record
}

// cover settles the waiting lines, of which the last count are vouched for.
func (s *sequence) cover(count int64) {
	if s.waiting > count {
		s.Signed.Uncovered += s.waiting - count
		s.uncoveredAt = cmp.Or(s.uncoveredAt, s.waitingAt)
	}
	s.waiting = 0
}

// follow checks that a sound line comes next.
func (s *sequence) follow(at Place, line *sealed, record *Record) error {
	if s.Lines == 0 {
		s.FirstSeq, s.Since = line.seq, record.Time
		if record.Kind == KindLog && record.Code == Rotated {
			return nil
		}
	}
	switch next := s.head.seq + 1; {
	case line.seq == next && line.prev == s.head.sum:
	case line.seq == 1:
		return s.fault(at, Restarted, "starts a chain anew; "+
			"for lines from standard output, where each start does, give --partial")
	case line.seq == next:
		return s.fault(at, Edited, brokenLink)
	case line.seq < next:
		return s.fault(at, Reordered,
			fmt.Sprintf("has seq %d where %d belongs; it was moved or repeated", line.seq, next))
	case s.Lines == 0:
		s.gapEnd, s.Fault = line.seq, &Fault{
			at, Removed, "the lines that opened this file are missing; for an excerpt, give --partial",
		}
	default:
		s.gapEnd, s.Fault = line.seq, gap(at, line.seq, next)
	}
	return nil
}

// seekMissing reads on after a gap, to tell lines that were moved from lines
// that are gone.
func (s *sequence) seekMissing(at Place, line *sealed, ok bool) error {
	if ok && line.seq > s.head.seq && line.seq < s.gapEnd {
		return s.fault(s.Fault.Place, Reordered,
			fmt.Sprintf("has seq %d, yet seq %d comes later, at %s", s.gapEnd, line.seq, at))
	}
	return nil
}
