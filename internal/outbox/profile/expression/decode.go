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

func decode(body []byte) ref.Val {
	value, err := decodeNext(jsontext.NewDecoder(bytes.NewBuffer(body),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)))
	if err != nil {
		return types.WrapErr(err)
	}
	return entry{value: value}.val()
}

// decodeNext returns the value of an [entry].
func decodeNext(decoder *jsontext.Decoder) (any, error) {
	token, err := decoder.ReadToken()
	switch token.Kind() {
	case '{':
		var entries []entry
		for err == nil && decoder.PeekKind() != '}' {
			if token, err = decoder.ReadToken(); err == nil {
				member := entry{key: types.String(token.String())}
				member.value, err = decodeNext(decoder)
				entries = append(entries, member)
			}
		}
		return newObject(entries), closeUnless(err, decoder)
	case '[':
		var members []any
		for err == nil && decoder.PeekKind() != ']' {
			var member any
			member, err = decodeNext(decoder)
			members = append(members, member)
		}
		return members, closeUnless(err, decoder)
	case '"':
		return types.String(token.String()), nil
	case '0':
		return number(token.String()), nil
	case 't', 'f':
		return types.Bool(token.Bool()), nil
	}
	return types.NullValue, err
}

func closeUnless(err error, decoder *jsontext.Decoder) error {
	if err == nil {
		_, err = decoder.ReadToken()
	}
	return err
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
