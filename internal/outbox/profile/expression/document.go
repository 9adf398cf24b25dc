package expression

import (
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// document is an event's JSON at 8 bytes a value. CEL's values take up to twenty times the memory
// of the JSON, so each is made only when it is asked for, and in a time that its size has no part in.
type document struct {
	root node
	// nodes has the members of each list, and the names and values of each object, side by side.
	nodes []node
	// text has the strings, unquoted, and the digits of the short numbers.
	text string
	// numbers are those that are too long to be parsed each time.
	numbers []ref.Val
}

const maxShortNumber = 32

// node is one value: its kind, and its place and size in the document's nodes, text or numbers.
type node uint64

type nodeKind uint8

const (
	aNull nodeKind = iota
	aTrue
	aFalse
	aNumber
	aParsedNumber
	aString
	aList
	anObject
)

// Of a node's bits its place has 31, its size 30, and its kind 3.
func newNode(kind nodeKind, at, size int) node {
	return node(at)<<33 | node(size)<<3 | node(kind) //nolint:gosec // Neither is negative.
}

func (n node) at() int        { return int(n >> 33) }
func (n node) size() int      { return int(n >> 3 & (1<<30 - 1)) }
func (n node) kind() nodeKind { return nodeKind(n & 7) }

func (d *document) textOf(n node) string    { return d.text[n.at():][:n.size()] }
func (d *document) membersOf(n node) []node { return d.nodes[n.at():][:n.size()] }

func (d *document) value(n node) ref.Val {
	switch n.kind() {
	case aTrue, aFalse:
		return types.Bool(n.kind() == aTrue)
	case aNumber:
		return number(d.textOf(n))
	case aParsedNumber:
		return d.numbers[n.at()]
	case aString:
		return types.String(d.textOf(n))
	case aList:
		return types.NewDynamicList(d, d.membersOf(n))
	case anObject:
		return &object{eventEntries{d, n}}
	default:
		return types.NullValue
	}
}

// NativeToValue implements [types.Adapter], for the members of its lists.
func (d *document) NativeToValue(member any) ref.Val {
	if n, isNode := member.(node); isNode {
		return d.value(n)
	}
	return types.DefaultTypeAdapter.NativeToValue(member)
}

// eventEntries are those of one of a document's objects.
type eventEntries struct {
	*document
	object node
}

func (e eventEntries) count() int          { return e.object.size() / 2 }
func (e eventEntries) keyAt(i int) ref.Val { return e.value(e.membersOf(e.object)[2*i]) }
func (e eventEntries) valAt(i int) ref.Val { return e.value(e.membersOf(e.object)[2*i+1]) }
