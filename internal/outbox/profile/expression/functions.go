package expression

import (
	"slices"
	"sync"

	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// reason is why one of this package's functions failed. It continues a sentence that begins with the call.
type reason string

func (r reason) Error() string { return string(r) }

// libraryFunctions has the library's own implementations, by name.
var libraryFunctions = sync.OnceValue(func() map[string]*functions.Overload {
	found := map[string]*functions.Overload{}
	env, _ := language() // Nothing is planned without it.
	for name, function := range env.Functions() {
		bindings, _ := function.Bindings()
		for _, binding := range bindings {
			if binding.Operator == name {
				found[name] = binding
			}
		}
	}
	return found
})

func libraryFunction(name string) functions.FunctionOp {
	binding := libraryFunctions()[name]
	return func(args ...ref.Val) ref.Val {
		switch {
		case binding.OperandTrait != 0 && !args[0].Type().HasTrait(binding.OperandTrait):
			return types.NoSuchOverloadErr()
		case len(args) == 1 && binding.Unary != nil:
			return binding.Unary(args[0])
		case len(args) == 2 && binding.Binary != nil:
			return binding.Binary(args[0], args[1])
		}
		return binding.Function(args...)
	}
}

// ownFunction replaces a call whose result in plain CEL would surprise its author. A time, a duration or a zone that
// is written out is tried at once, so that a mistake in it is refused and does not fail each event.
func (p *planner) ownFunction(call interpreter.InterpretableCall) (interpreter.InterpretableCall, error) {
	name, args := call.Function(), call.Args()
	library := libraryFunction(name)
	var own functions.FunctionOp
	var trial []ref.Val
	switch {
	case arithmetic[name] != nil:
		own = inDecimals(name, library)
	case name == operators.Negate:
		own = negate(library)
	case (name == operators.Equals || name == operators.NotEquals) && slices.ContainsFunc(args, p.isTime):
		own = sameTime(name)
	case name == overloads.TypeConvertString:
		own = plainString(library)
	case name == "format":
		own = decimalFormat(library)
	case name == overloads.TypeConvertTimestamp:
		own, trial = readTimestamp(library), []ref.Val{literalOf(args[0])}
	case name == overloads.TypeConvertDuration:
		own, trial = readDuration(library), []ref.Val{literalOf(args[0])}
	case slices.Contains(timeParts, name) && len(args) == 2:
		own, trial = inZone(library), []ref.Val{types.Timestamp{}, literalOf(args[1])}
	default:
		return call, nil
	}
	if trial != nil && trial[len(trial)-1] != nil {
		if failure, failed := own(trial...).(*types.Err); failed {
			return nil, p.program.failureIn(args[len(args)-1].ID(), "this %v", failure)
		}
	}
	return interpreter.NewCall(call.ID(), name, call.OverloadID(), args, own), nil
}

func (p *planner) isTime(operand interpreter.InterpretableV2) bool {
	return p.program.tree.GetType(operand.ID()).Kind() == types.TimestampKind
}

var timeParts = []string{
	overloads.TimeGetFullYear, overloads.TimeGetMonth, overloads.TimeGetDayOfYear, overloads.TimeGetDayOfMonth,
	overloads.TimeGetDate, overloads.TimeGetDayOfWeek, overloads.TimeGetHours, overloads.TimeGetMinutes,
	overloads.TimeGetSeconds, overloads.TimeGetMilliseconds,
}

// literalOf returns nil unless the operand is written out.
func literalOf(operand interpreter.InterpretableV2) ref.Val {
	if node, isNode := operand.(*meteredNode); isNode {
		if literal, isLiteral := node.InterpretableV2.(interpreter.InterpretableConst); isLiteral {
			return literal.Value()
		}
	}
	return nil
}
