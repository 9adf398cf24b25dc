package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unicode/utf8"
)

const (
	// maxRecordBytes has room for the largest DNS answer.
	maxRecordBytes = 192 << 10
	maxLineBytes   = 256 << 10
)

// lineReader skips blank lines, and what editors put around a line.
type lineReader struct {
	in  *bufio.Reader
	err error

	// text lasts until the next call. Of a line that is too long, it is the start.
	text          []byte
	number        int64
	start, offset int64
	terminated    bool
}

func newLineReader(in io.Reader) *lineReader {
	return &lineReader{in: bufio.NewReaderSize(in, maxLineBytes)}
}

func (r *lineReader) next() bool {
	for {
		text, err := r.in.ReadSlice('\n')
		r.number, r.start, r.offset = r.number+1, r.offset, r.offset+int64(len(text))
		if errors.Is(err, bufio.ErrBufferFull) {
			text = bytes.Clone(text[:len(lineStart)])
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			var more []byte
			more, err = r.in.ReadSlice('\n')
			r.offset += int64(len(more))
		}
		if err != nil && !errors.Is(err, io.EOF) {
			r.err = err
			return false
		}
		text = bytes.TrimPrefix(text, []byte("\uFEFF")) // On any line, as files may have been joined.
		r.text, r.terminated = bytes.TrimSpace(text), err == nil
		if len(r.text) > 0 || !r.terminated {
			return len(r.text) > 0
		}
	}
}

// torn reports whether a line that does not parse is one whose write broke off.
func (r *lineReader) torn() bool { return !r.terminated && looksTorn(r.text) }

// Place is a line of a file.
type Place struct {
	File string `json:"file"`
	Line int64  `json:"line"`
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Input is the files to read. "-" stands for Stdin.
type Input struct {
	Paths []string
	Stdin io.Reader
	// Filter applies to [Input.Records].
	Filter Filter
}

// errEnough ends [Input.each] early.
var errEnough = errors.New("enough")

func (in Input) each(visit func(Place, *lineReader) error) error {
	for _, path := range in.Paths {
		if err := in.eachOf(path, visit); err != nil {
			return err
		}
	}
	return nil
}

func (in Input) eachOf(path string, visit func(Place, *lineReader) error) error {
	source := in.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	}
	lines := newLineReader(source)
	for lines.next() {
		at := Place{File: path, Line: lines.number}
		if err := checkText(at, lines.text); err != nil {
			return err
		}
		if err := visit(at, lines); err != nil {
			return err
		}
	}
	return lines.err
}

// inChainOrder sorts the files by their first lines, since a shell's order is
// seldom the chain's. If one cannot be placed, or read twice, the order stays.
func (in Input) inChainOrder() Input {
	first := map[string]uint64{}
	for _, path := range in.Paths {
		if info, err := os.Stat(path); path == "-" || err != nil || !info.Mode().IsRegular() {
			return in
		}
		placed := true
		_ = in.eachOf(path, func(_ Place, lines *lineReader) error { // The real read reports errors.
			line, ok := parseLine(lines.text)
			first[path], placed = line.seq, ok
			return errEnough
		})
		if !placed {
			return in
		}
	}
	in.Paths = slices.SortedStableFunc(slices.Values(in.Paths), func(a, b string) int {
		return cmp.Compare(first[a], first[b])
	})
	return in
}

// errNoLines keeps an empty input from passing for a clean one.
var errNoLines = errors.New("the input has no audit line")

// checkText refuses a file that is no UTF-8 text at all, which is no sign of tampering.
func checkText(at Place, text []byte) error {
	switch {
	case at.Line == 1 && bytes.HasPrefix(text, []byte("\x1f\x8b")):
		return fmt.Errorf(`%s: is compressed; pipe it through zcat and give "-"`, at)
	case bytes.HasPrefix(text, []byte("\xff\xfe")), bytes.HasPrefix(text, []byte("\xfe\xff")),
		bytes.IndexByte(text, 0) >= 0 && bytes.Contains(text, []byte("{\x00\"\x00")):
		return fmt.Errorf("%s: is UTF-16, as Windows PowerShell's > writes, and not UTF-8; "+
			"copy the log byte for byte, or convert it with iconv -f UTF-16 -t UTF-8", at)
	}
	return nil
}

func describeForeignLine(text []byte) string {
	switch {
	case !utf8.Valid(text):
		return "is not UTF-8; the file was saved in another encoding, or this line is damaged"
	case bytes.HasPrefix(text, []byte(versionField)) && !bytes.HasPrefix(text, []byte(versionField+"1,")):
		return "is not of version 1, the only one that this release reads"
	}
	return "is not an audit line as Postern writes it"
}
