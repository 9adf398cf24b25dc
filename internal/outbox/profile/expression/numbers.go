package expression

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// These bound the time that one exact operation takes. Beyond them numbers are worked on as doubles.
const (
	maxExactDigits = 48
	maxExactSize   = 1e40
	maxPrecision   = 100
)

var arithmetic = map[string]func(result, a, b *big.Rat) *big.Rat{
	operators.Add: (*big.Rat).Add, operators.Subtract: (*big.Rat).Sub,
	operators.Multiply: (*big.Rat).Mul, operators.Divide: (*big.Rat).Quo, operators.Modulo: remainder,
}

// remainder has the sign of a, as that of whole numbers has.
func remainder(result, a, b *big.Rat) *big.Rat {
	times := new(big.Rat).Quo(a, b)
	times.SetInt(new(big.Int).Quo(times.Num(), times.Denom()))
	return result.Sub(a, times.Mul(times, b))
}

// mixedArithmetic lets whole numbers meet fractions. JSON has one kind of number, so a price may be 20 in one event
// and 19.99 in the next.
func mixedArithmetic() (options []cel.EnvOption) {
	for operator := range arithmetic {
		options = append(options, cel.Function(operator,
			cel.Overload(operator+"int_double", []*cel.Type{cel.IntType, cel.DoubleType}, cel.DoubleType),
			cel.Overload(operator+"double_int", []*cel.Type{cel.DoubleType, cel.IntType}, cel.DoubleType)))
	}
	return append(options, cel.Function(operators.Modulo,
		cel.Overload("modulo_double", []*cel.Type{cel.DoubleType, cel.DoubleType}, cel.DoubleType)))
}

// inDecimals works on fractions as they were written, so that 19.99 * 100 is 1999 and not just below.
func inDecimals(operator string, library functions.FunctionOp) functions.FunctionOp {
	return func(args ...ref.Val) ref.Val {
		if !hasFraction(args[0], args[1]) {
			return library(args...)
		}
		a, b := decimal(args[0]), decimal(args[1])
		divides := operator == operators.Divide || operator == operators.Modulo
		if a == nil || b == nil || divides && b.Sign() == 0 {
			return library(args[0].ConvertToType(types.DoubleType), args[1].ConvertToType(types.DoubleType))
		}
		nearest, _ := arithmetic[operator](a, a, b).Float64()
		return types.Double(nearest)
	}
}

// negate is the sign -. It leaves 0.00 as it is, of which the library would make -0.
func negate(library functions.FunctionOp) functions.FunctionOp {
	return func(args ...ref.Val) ref.Val {
		if args[0] == types.Double(0) {
			return args[0]
		}
		return library(args...)
	}
}

// hasFraction reports whether both are numbers, and one at least is a double.
func hasFraction(a, b ref.Val) bool {
	return isNumber(a) && isNumber(b) && (a.Type() == types.DoubleType || b.Type() == types.DoubleType)
}

func isNumber(v ref.Val) bool {
	switch v.(type) {
	case types.Int, types.Uint, types.Double, longNumber:
		return true
	}
	return false
}

// decimal returns nil for what is no number, or too long a one.
func decimal(v ref.Val) *big.Rat {
	var digits string
	switch n := v.(type) {
	case types.Int:
		return new(big.Rat).SetInt64(int64(n))
	case types.Uint:
		return new(big.Rat).SetUint64(uint64(n))
	case longNumber:
		if len(n.digits) > maxExactDigits || strings.ContainsAny(n.digits, "eE") {
			return decimal(n.Double)
		}
		digits = n.digits
	case types.Double:
		if size := math.Abs(float64(n)); size > maxExactSize || size != 0 && size < 1/maxExactSize {
			return nil
		}
		digits = plainDigits(float64(n))
	}
	exact, _ := new(big.Rat).SetString(digits)
	return exact
}

// plainDigits are the fewest that give the same double, without an exponent.
func plainDigits(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// plainString is string().
func plainString(library functions.FunctionOp) functions.FunctionOp {
	return func(args ...ref.Val) ref.Val {
		n, isDouble := args[0].(types.Double)
		switch {
		case !isDouble:
			return library(args...)
		case math.IsInf(float64(n), 0) || math.IsNaN(float64(n)):
			return types.WrapErr(reason("met a number that is not finite, as after a division by zero"))
		}
		return types.String(plainDigits(float64(n)))
	}
}

var formatClause = regexp.MustCompile(`%(\.\d*)?.`)

// decimalFormat is format(), with numbers rounded as on an invoice: 2.675 becomes 2.68. The library would round
// the nearest double, which is just below. So each such number is handed to it as a text.
func decimalFormat(library functions.FunctionOp) functions.FunctionOp {
	return func(args ...ref.Val) ref.Val {
		layout, isText := args[0].(types.String)
		list, isList := args[1].(traits.Lister)
		if !isText || !isList {
			return types.NoSuchOverloadErr()
		}
		var values []ref.Val
		rewritten := formatClause.ReplaceAllStringFunc(string(layout), func(clause string) string {
			if clause == "%%" || len(values) == sizeOf(list) {
				return clause
			}
			value := list.Get(types.Int(len(values)))
			if digits := formatNumber(clause, value); digits != "" {
				value, clause = types.String(digits), "%s"
			}
			values = append(values, value)
			return clause
		})
		return library(types.String(rewritten), types.NewRefValList(types.DefaultTypeAdapter, values))
	}
}

// formatNumber returns "" for what it leaves to the library.
func formatNumber(clause string, value ref.Val) string {
	if long, isLong := value.(longNumber); isLong && (clause == "%s" || clause == "%d") {
		return long.digits
	}
	if clause == "%f" {
		clause = "%.6f"
	}
	places, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(clause, "%."), "f"))
	if err != nil || !strings.HasSuffix(clause, "f") || places > maxPrecision {
		return ""
	}
	exact := decimal(value)
	if exact == nil {
		return ""
	}
	digits := exact.FloatString(places)
	if strings.Trim(digits, "-0.") == "" {
		return strings.TrimPrefix(digits, "-")
	}
	return digits
}
