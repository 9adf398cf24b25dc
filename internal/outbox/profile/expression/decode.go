package expression

import (
	"bytes"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"
)

// longNumber is one that 64 bits do not hold. It is copied with all its digits.
type longNumber struct {
	types.Double
	digits string
}

func (n longNumber) Equal(other ref.Val) ref.Val {
	that, isLong := other.(longNumber)
	return types.Bool(isLong && n.digits == that.digits)
}

func (n longNumber) ConvertToType(to ref.Type) ref.Val {
	if to == types.StringType {
		return types.String(n.digits)
	}
	return n.Double.ConvertToType(to)
}

// reader makes values of JSON. It counts members first, since growing a long list would take
// several times its memory.
type reader struct {
	*jsontext.Decoder
	// tokens has, for each list and map that is yet to open, how many names and values it holds.
	tokens []int32
}

func decode(body []byte) ref.Val {
	fromStart := func() *jsontext.Decoder {
		return jsontext.NewDecoder(bytes.NewBuffer(body),
			jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	r := reader{fromStart(), make([]int32, 0, bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")))}
	if err := r.count(); err != nil {
		return types.WrapErr(err)
	}
	r.Decoder = fromStart()
	return entry{value: r.next()}.val()
}

func (r *reader) count() error {
	var open []int
	for {
		switch r.PeekKind() {
		case '{', '[':
			open, r.tokens = append(open, len(r.tokens)), append(r.tokens, 0)
		case '}', ']':
			if depth := len(open); depth > 0 {
				_, tokens := r.StackIndex(depth)
				r.tokens[open[depth-1]], open = int32(tokens), open[:depth-1] //nolint:gosec // No body has 2 GiB.
			}
		}
		if _, err := r.ReadToken(); err != nil || len(open) == 0 {
			return err
		}
	}
}

func (r *reader) token() jsontext.Token {
	token, _ := r.ReadToken() // count has read it before.
	return token
}

// next returns the value of an [entry].
func (r *reader) next() any {
	switch token := r.token(); token.Kind() {
	case '{':
		entries := make([]entry, r.tokens[0]/2)
		r.tokens = r.tokens[1:]
		for i := range entries {
			entries[i].key = types.String(r.token().String())
			entries[i].value = r.next()
		}
		r.token()
		return newObject(entries)
	case '[':
		members := make([]any, r.tokens[0])
		r.tokens = r.tokens[1:]
		for i := range members {
			members[i] = r.next()
		}
		r.token()
		return members
	case '"':
		return types.String(token.String())
	case '0':
		return number(token.String())
	case 't', 'f':
		return types.Bool(token.Bool())
	}
	return types.NullValue
}

func number(digits string) ref.Val {
	whole := !strings.ContainsAny(digits, ".eE")
	if whole {
		if signed, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return types.Int(signed)
		}
		if unsigned, err := strconv.ParseUint(digits, 10, 64); err == nil {
			return types.Uint(unsigned)
		}
	}
	nearest, err := strconv.ParseFloat(digits, 64)
	if whole || err != nil {
		return longNumber{types.Double(nearest), digits}
	}
	return types.Double(nearest)
}
