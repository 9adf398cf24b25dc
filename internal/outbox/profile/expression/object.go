package expression

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"sort"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// object is a CEL map, sorted by key. The library's have a random order, and take ten times the
// memory when they are small.
type object struct{ entries }

type entries interface {
	count() int
	keyAt(i int) ref.Val
	valAt(i int) ref.Val
}

// builtEntries are those of a map that an expression made.
type builtEntries []entry

type entry struct{ key, value ref.Val }

func (b builtEntries) count() int          { return len(b) }
func (b builtEntries) keyAt(i int) ref.Val { return b[i].key }
func (b builtEntries) valAt(i int) ref.Val { return b[i].value }

// lastOfEach sorts, and of those that compare equal keeps the last.
func lastOfEach[T any](list []T, compare func(a, b T) int) []T {
	slices.Reverse(list)
	slices.SortStableFunc(list, compare)
	return slices.CompactFunc(list, func(a, b T) bool { return compare(a, b) == 0 })
}

func inOrder(m traits.Mapper) ref.Val {
	var built []entry
	for keys := m.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		if t := key.Type(); t != types.StringType && t != types.IntType && t != types.BoolType {
			return types.NewErrFromString("a key is no string, int or bool")
		}
		built = append(built, entry{key, m.Get(key)})
	}
	return &object{builtEntries(lastOfEach(built, func(a, b entry) int { return compareKeys(a.key, b.key) }))}
}

func compareKeys(a, b ref.Val) int {
	if first, ordered := a.(traits.Comparer); ordered && a.Type() == b.Type() {
		order, _ := first.Compare(b).(types.Int)
		return int(order)
	}
	return cmp.Compare(a.Type().TypeName(), b.Type().TypeName())
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	if n, isDouble := key.(types.Double); isDouble && types.Double(types.Int(n)) == n {
		key = types.Int(n) // An event's 2.0 finds the key 2.
	}
	i, found := sort.Find(o.count(), func(i int) int { return compareKeys(key, o.keyAt(i)) })
	if !found {
		return nil, false
	}
	return o.valAt(i), true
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
	that, same := other.(*object)
	same = same && o.count() == that.count()
	for i := 0; same && i < o.count(); i++ {
		same = o.keyAt(i) == that.keyAt(i) && types.Equal(o.valAt(i), that.valAt(i)) == types.True
	}
	return types.Bool(same)
}

func (o *object) Iterator() traits.Iterator { return &keys{Val: types.NullValue, of: o} }
func (o *object) Size() ref.Val             { return types.Int(o.count()) }
func (o *object) IsZeroValue() bool         { return o.count() == 0 }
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
	of    *object
	given int
}

func (k *keys) HasNext() ref.Val { return types.Bool(k.given < k.of.count()) }

func (k *keys) Next() ref.Val {
	k.given++
	return k.of.keyAt(k.given - 1)
}
