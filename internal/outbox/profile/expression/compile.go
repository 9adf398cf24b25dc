package expression

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
)

const (
	maxSourceBytes = 4096
	maxNodes       = 2048
	maxDepth       = 32
)

// language is built on first use. Its libraries' versions are fixed, since each function must be
// one whose work the meter can count.
var language = sync.OnceValues(func() (*cel.Env, error) {
	// The library writes to this shared error until it has a label, which would be a data race.
	types.LabelErrNode(-1, types.NoSuchOverloadErr())
	return cel.NewEnv(append(mixedArithmetic(),
		cel.Variable("data", cel.DynType),
		cel.Variable("event.id", cel.StringType),
		cel.Variable("event.type", cel.StringType),
		cel.Variable("event.timestamp", cel.TimestampType),
		cel.OptionalTypes(cel.OptionalTypesVersion(1)),
		ext.Strings(ext.StringsVersion(5)),
		cel.CrossTypeNumericComparisons(true),
		cel.Function(overloads.TypeConvertTimestamp,
			cel.Overload("double_to_timestamp", []*cel.Type{cel.DoubleType}, cel.TimestampType)),
		cel.ParserRecursionLimit(maxDepth), cel.ExpressionNodeLimit(maxNodes), cel.ParserErrorRecoveryLimit(1),
	)...)
})

// program is a compiled expression.
type program struct {
	tree *ast.AST
	plan cel.Program
	// bytes is about how much memory it takes.
	bytes int
}

func compile(t text) (*program, error) {
	if len(t.source) > maxSourceBytes {
		return nil, &Failure{cause: fmt.Sprintf("is longer than %d bytes", maxSourceBytes)}
	}
	env, err := language()
	if err != nil {
		return nil, &Failure{cause: err.Error()}
	}
	tree, issues := env.Parse(t.source)
	if issues.Err() == nil {
		untypeLoops(tree.NativeRep())
		tree, issues = env.Check(tree)
	}
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, failureAt(first.Location, "%.200s%s", first.Message, advice(first.Message))
	}
	if gives := tree.OutputType(); t.kind == Filter && !gives.IsAssignableType(cel.BoolType) {
		return nil, notACondition(gives.String())
	}

	p := &program{tree: tree.NativeRep()}
	p.bytes = 2048 + 512*int(ast.MaxID(p.tree))
	p.plan, err = env.Program(tree, cel.CustomDecoratorV2((&planner{program: p}).meter))
	if _, isOurs := errors.AsType[*Failure](err); err != nil && !isOurs {
		err = &Failure{cause: fmt.Sprintf("%.200v", err)}
	}
	return p, err
}

// advice adds to the library's message what someone who is used to another language needs to know.
func advice(message string) string {
	switch {
	case strings.Contains(message, "double, int)"), strings.Contains(message, "int, double)"):
		return "; write the whole number as a fraction, such as 20.0"
	case strings.Contains(message, "reference to 'round'"), strings.Contains(message, "reference to 'math'"):
		return `; there is no such function, but double("%.2f".format([x])) rounds`
	case strings.HasPrefix(message, "undeclared reference") && !strings.Contains(message, "did you mean"):
		return "; the variables are data, event.type, event.id and event.timestamp, and a text or a key needs quotes"
	case strings.Contains(message, "token recognition error"):
		for _, r := range message {
			if r > unicode.MaxASCII {
				return fmt.Sprintf("; %U may only stand inside quotes, so type plain quotes and spaces", r)
			}
		}
	}
	return ""
}

// untypeLoops makes each loop's variables dyn. Otherwise a chain of .map(a, {a: a}) doubles a type
// at each link, and checking it never ends.
func untypeLoops(tree *ast.AST) {
	build, nextID := ast.NewExprFactory(), ast.MaxID(tree)
	untyped := func(e ast.Expr) ast.Expr {
		nextID++
		return build.NewCall(nextID, overloads.TypeConvertDyn, e)
	}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.ComprehensionKind {
			return
		}
		loop := e.AsComprehension()
		start := loop.AccuInit()
		if start.Kind() == ast.CallKind { // As optMap binds its variable.
			start = untyped(start)
		}
		e.SetKindCase(build.NewComprehension(e.ID(), untyped(loop.IterRange()), loop.IterVar(), loop.AccuVar(),
			start, loop.LoopCondition(), loop.LoopStep(), loop.Result()))
	}))
}

func (p *program) failureIn(node int64, format string, args ...any) *Failure {
	return failureAt(p.tree.SourceInfo().GetStartLocation(node), format, args...)
}

func failureAt(place common.Location, format string, args ...any) *Failure {
	cause := fmt.Sprintf(format, args...)
	switch line, column := place.Line(), place.Column()+1; {
	case line > 1:
		cause = fmt.Sprintf("at line %d, column %d: %s", line, column, cause)
	case column > 0:
		cause = fmt.Sprintf("at column %d: %s", column, cause)
	}
	return &Failure{cause: cause}
}

func notACondition(typeName string) *Failure {
	return &Failure{cause: fmt.Sprintf("gives %.64s, and must give true or false, as data.amount > 100 does", typeName)}
}
