package expression

import (
	"cmp"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

const (
	errNoTime      = reason(`is no time; give one like "2026-01-31T09:00:00Z" or "2026-01-31", or Unix time`)
	errNoZone      = reason(`is a time without a zone; add + "Z" if it is in UTC, or else its offset`)
	errNoDuration  = reason(`is no duration; give one like "90s", "1h30m" or "7d"`)
	errUnread      = reason(`compares a time with a text or a number; put that inside timestamp()`)
	errUnknownZone = reason(`names no known time zone; give one like "Europe/Berlin", in just that letter case, ` +
		`or "UTC", or "+02:00"`)

	// endOfTime is the start of the year 10000, in Unix seconds.
	endOfTime = 253402300800
	// maxTimeBytes bounds the text of a time or a duration.
	maxTimeBytes = 80
)

var (
	// unixTime has only the lengths that it has in our days, so that 20260131 and 20260131090000 are not taken for it.
	unixTime = regexp.MustCompile(`^(\d{9,10}|\d{13}|\d{16}|\d{19})(\.\d+)?$`)
	// isoTime has the spellings of SQL, Python, Ruby and Java too.
	isoTime = regexp.MustCompile(
		`^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(?:(Z|UTC|GMT)|([+-]\d\d):?(\d\d)?)?(?:\[.*\])?$`)
	days = regexp.MustCompile(`^(-?)(\d{1,5})d(.*)$`)
)

// readTimestamp is timestamp(), for each common way to write a time that leaves no doubt.
func readTimestamp(library functions.FunctionOp) functions.FunctionOp {
	return func(args ...ref.Val) ref.Val {
		text, isText := args[0].(types.String)
		switch {
		case isNumber(args[0]):
			return fromUnix(decimal(args[0]))
		case !isText:
			return library(args...)
		case len(text) > maxTimeBytes:
			return types.WrapErr(errNoTime)
		}
		return parseTime(strings.ToUpper(strings.TrimSpace(string(text))))
	}
}

func parseTime(text string) ref.Val {
	if unixTime.MatchString(text) {
		count, _ := new(big.Rat).SetString(text)
		return fromUnix(count)
	}
	if part := isoTime.FindStringSubmatch(text); part != nil {
		if part[4]+part[5] == "" {
			return types.WrapErr(errNoZone)
		}
		text = part[1] + "T" + part[2] + cmp.Or(part[3], ":00") + cmp.Or(part[5], "+00") + ":" + cmp.Or(part[6], "00")
	}
	for _, layout := range []string{
		time.RFC3339, time.DateOnly, "Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2 Jan 2006 15:04:05 GMT",
	} {
		if at, err := time.Parse(layout, text); err == nil && at.Year() > 0 {
			return types.Timestamp{Time: at}
		}
	}
	return types.WrapErr(errNoTime)
}

// fromUnix takes seconds, or if those would be past the year 9999, milli-, micro- or nanoseconds.
func fromUnix(count *big.Rat) ref.Val {
	for perUnit := int64(time.Second); count != nil && perUnit > 0; perUnit /= 1000 {
		nanos := new(big.Int).Mul(count.Num(), big.NewInt(perUnit))
		seconds, rest := nanos.Div(nanos, count.Denom()).DivMod(nanos, big.NewInt(int64(time.Second)), new(big.Int))
		switch whole := seconds.Int64(); {
		case !seconds.IsInt64() || whole >= endOfTime || whole < (time.Time{}).Unix():
		case perUnit < int64(time.Second) && whole >= 1e10 && whole < 1e11:
			return types.WrapErr(errNoTime) // 20260131090000 is a date's digits, and no day in 2612.
		default:
			return types.Timestamp{Time: time.Unix(whole, rest.Int64()).UTC()}
		}
	}
	return types.WrapErr(errNoTime)
}

// readDuration is duration(), with days of 24 hours.
func readDuration(library functions.FunctionOp) functions.FunctionOp {
	return func(args ...ref.Val) ref.Val {
		given, isText := args[0].(types.String)
		if !isText {
			return library(args...)
		}
		text := strings.TrimSpace(string(given))
		if part := days.FindStringSubmatch(text[:min(len(text), maxTimeBytes)]); part != nil {
			count, _ := strconv.Atoi(part[2])
			text = part[1] + strconv.Itoa(24*count) + "h" + text[len(part[0])-len(part[3]):]
		}
		length, err := time.ParseDuration(text)
		if err != nil {
			return types.WrapErr(errNoDuration)
		}
		return types.Duration{Duration: length}
	}
}

// inZone is getHours() or one of its kin, with a zone.
func inZone(library functions.FunctionOp) functions.FunctionOp {
	return func(args ...ref.Val) ref.Val {
		given, isText := args[1].(types.String)
		if !isText || args[0].Type() != types.TimestampType {
			return library(args...)
		}
		// The first two would be the machine's own zone, which may differ between replicas.
		zone := strings.TrimSpace(string(given))
		if zone != "Local" && zone != "localtime" {
			if part := library(args[0], types.String(zone)); !types.IsError(part) {
				return part
			}
		}
		return types.WrapErr(errUnknownZone)
	}
}

// sameTime is == or != beside a time. In plain CEL the text of that very time would silently differ from it.
func sameTime(operator string) functions.FunctionOp {
	return func(args ...ref.Val) ref.Val {
		for _, operand := range args {
			if operand.Type() == types.StringType || isNumber(operand) {
				return types.WrapErr(errUnread)
			}
		}
		areEqual := types.Equal(args[0], args[1]) == types.True
		return types.Bool(areEqual == (operator == operators.Equals))
	}
}
