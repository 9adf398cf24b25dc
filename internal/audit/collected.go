package audit

import (
	"bytes"

	"github.com/go-json-experiment/json"
)

// shape is what a line of collected input turns out to be.
type shape int

const (
	// foreign is somebody else's, such as a message of Postern's on standard error.
	foreign shape = iota
	whole
	// damaged was an audit line once, and torn is one whose write broke off.
	damaged
	torn
)

// entry is a line as a collector handed it back.
type entry struct {
	at         Place
	text       []byte
	terminated bool

	shape  shape
	fields fields
	line   sealed
	// verified is set if the seal was checked, and holds. Only then has a checkpoint's line its covered bytes.
	verified bool
	// asWritten is set if the seal holds for the very bytes, and not only for their values.
	asWritten bool
}

// fields are all that a line is known to have. A collector's own are dropped.
type fields struct {
	Record
	Version int    `json:"v"`
	Seq     uint64 `json:"seq"`
	Prev    string `json:"prev"`
	Hash    string `json:"hash"`
	HMAC    string `json:"hmac"`
}

// decode passes over what comes before the object, such as a container's name.
func (e *entry) decode() {
	f := &e.fields
	*f = fields{}
	err := json.Unmarshal(e.object(), f)
	switch sum := f.Hash + f.HMAC; {
	case err == nil && f.Version == 1 && f.Seq > 0 && len(f.Prev) == sumBytes && len(sum) == sumBytes:
		e.shape, e.line = whole, sealed{link: link{seq: f.Seq}, keyed: f.HMAC != ""}
		copy(e.line.prev[:], f.Prev)
		copy(e.line.sum[:], sum)
	case !e.terminated && looksTorn(e.text) && err != nil:
		e.shape = torn
	// An object that only wraps a line is not that line, damaged.
	case (err != nil || f.Seq > 0 || f.Prev != "") && looksLikeOurs(e.text):
		e.shape = damaged
	default:
		e.shape = foreign
	}
}

func (e *entry) object() []byte { return e.text[max(0, bytes.IndexByte(e.text, '{')):] }

// looksLikeOurs need not be sure: a line that it misses leaves a gap in its chain.
func looksLikeOurs(text []byte) bool {
	found := 0
	for _, name := range []string{`"v"`, `"seq"`, `"prev"`, `"hash"`, `"hmac"`, `"policy_digest"`, `"signature"`} {
		if bytes.Contains(text, []byte(name)) {
			found++
		}
	}
	return found >= 2
}

// checker has the room in which one line after another is rebuilt.
type checker struct {
	*sealer
	object  bytes.Buffer
	covered []byte
}

// check tries the bytes as they came, which may have fields of a later release,
// and then the line as Postern would write these values.
func (c *checker) check(e *entry) bool {
	if asItCame, ok := parseLine(e.object()); ok && c.verifies(&asItCame) {
		e.line, e.asWritten = asItCame, true
		return true
	}
	c.object.Reset()
	if json.MarshalWrite(&c.object, &e.fields.Record, spelling) != nil {
		return false
	}
	c.covered = appendCovered(c.covered[:0], e.line.follows(), printable(c.object.Bytes()))
	if e.fields.Kind == KindCheckpoint {
		e.line.covered = bytes.Clone(c.covered)
	}
	rebuilt := e.line
	rebuilt.covered = c.covered
	return c.verifies(&rebuilt)
}
