package ingress

import (
	"bytes"
	"net/http"
	"slices"
	"sync"
)

// maxSpeltBytes is the longest name whose spelling is kept.
const maxSpeltBytes = 64

// Spellings returns those of a request's header names that its client did not write in the canonical letter case,
// which net/http forgets. They are known only under [ServeProxy].
func Spellings(r *http.Request) []string {
	if c, ok := r.Context().Value(connKey{}).(limited); ok {
		return c.spellings()
	}
	return nil
}

func (c *limitedConn) spellings() []string {
	c.spelt.mu.Lock()
	defer c.spelt.mu.Unlock()
	return slices.Clip(c.spelt.names)
}

// speller finds the names in a header as it is read. It decides nothing but letter case, so it need not be exact.
type speller struct {
	mu sync.Mutex
	// line is the start of the one that is being read.
	line []byte
	// lines counts those that have ended, the request line included.
	lines int
	ended bool
	names []string
}

func (s *speller) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.line, s.lines, s.ended, s.names = s.line[:0], 0, false, nil
}

func (s *speller) scan(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for piece := range bytes.Lines(data) {
		if s.ended {
			return
		}
		s.line = append(s.line, piece[:min(len(piece), maxSpeltBytes+len(":")-len(s.line))]...)
		if piece[len(piece)-1] == '\n' {
			s.endLine()
		}
	}
}

func (s *speller) endLine() {
	name, _, isField := bytes.Cut(s.line, []byte(":"))
	if isField && http.CanonicalHeaderKey(string(name)) != string(name) {
		s.names = append(s.names, string(name))
	}
	s.ended = s.lines > maxFields || s.lines > 0 && len(bytes.TrimSpace(s.line)) == 0
	s.line, s.lines = s.line[:0], s.lines+1
}
