package expression

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// object is a CEL map, sorted by key. The library's have a random order, and take ten times the
// memory when they are small.
type object []entry

type entry struct {
	key ref.Val
	// value is a ref.Val, or a []any of such values, which is smaller than a CEL list.
	value any
}

func (e entry) val() ref.Val { return types.DefaultTypeAdapter.NativeToValue(e.value) }

// newObject keeps the last entry of a key that is repeated, as JSON's readers do.
func newObject(entries []entry) *object {
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b entry) int { return compareKeys(a.key, b.key) })
	return new(object(slices.CompactFunc(entries, func(a, b entry) bool { return compareKeys(a.key, b.key) == 0 })))
}

func inOrder(m traits.Mapper) ref.Val {
	var entries []entry
	for keys := m.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		if t := key.Type(); t != types.StringType && t != types.IntType && t != types.BoolType {
			return types.NewErrFromString("a key is no string, int or bool")
		}
		entries = append(entries, entry{key, m.Get(key)})
	}
	return newObject(entries)
}

func compareKeys(a, b ref.Val) int {
	if first, ordered := a.(traits.Comparer); ordered && a.Type() == b.Type() {
		order, _ := first.Compare(b).(types.Int)
		return int(order)
	}
	return cmp.Compare(a.Type().TypeName(), b.Type().TypeName())
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	i, found := slices.BinarySearchFunc(*o, key, func(e entry, key ref.Val) int { return compareKeys(e.key, key) })
	if !found {
		return nil, false
	}
	return (*o)[i].val(), true
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return types.NewErrFromString("no such key")
}

func (o *object) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *object) Equal(other ref.Val) ref.Val {
	that, isObject := other.(*object)
	return types.Bool(isObject && slices.EqualFunc(*o, *that, func(a, b entry) bool {
		return a.key == b.key && types.Equal(a.val(), b.val()) == types.True
	}))
}

func (o *object) Iterator() traits.Iterator { return &keys{Val: types.NullValue, left: *o} }
func (o *object) Size() ref.Val             { return types.Int(len(*o)) }
func (o *object) IsZeroValue() bool         { return len(*o) == 0 }
func (o *object) Type() ref.Type            { return types.MapType }
func (o *object) Value() any                { return o }

func (o *object) ConvertToNative(reflect.Type) (any, error) { return nil, errors.ErrUnsupported }

func (o *object) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return types.MapType
	}
	return types.WrapErr(errors.ErrUnsupported)
}

// keys walks an object. Its Val is there only because the library's iterators are values.
type keys struct {
	ref.Val
	left []entry
}

func (k *keys) HasNext() ref.Val { return types.Bool(len(k.left) > 0) }

func (k *keys) Next() ref.Val {
	key := k.left[0].key
	k.left = k.left[1:]
	return key
}
