package rules

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"go.starlark.net/syntax"
)

// maxSteps bounds the work, and with it the memory, that a rules file can ask for.
const maxSteps = 1_000_000

// A rulesFile works out one of Codex's .rules files, which are Starlark. It knows
// strings, lists, variables, + and for. The library's interpreter knows the rest,
// but reserves 4 GiB of addresses in every process, and complains under `ulimit -v`.
type rulesFile struct {
	path string
	set  *Set
	// A value is a string or a []any.
	variables map[string]any
	steps     int
}

func (s *Set) addStarlark(path string, text []byte) error {
	file, err := new(syntax.FileOptions).Parse(filepath.Base(path), text, 0)
	if err != nil {
		return err
	}
	f := rulesFile{path: path, set: s, variables: map[string]any{}}
	return f.run(file.Stmts)
}

func unsupported(node syntax.Node) error {
	start, _ := node.Span()
	return fmt.Errorf("line %d: Cordon reads only rules made of strings, lists, variables, + and for", start.Line)
}

func (f *rulesFile) spend(steps int) error {
	f.steps += steps
	if f.steps > maxSteps {
		return errors.New("it takes too many steps")
	}
	return nil
}

func (f *rulesFile) run(statements []syntax.Stmt) error {
	for _, statement := range statements {
		if err := f.runOne(statement); err != nil {
			return err
		}
	}
	return nil
}

func (f *rulesFile) runOne(statement syntax.Stmt) (err error) {
	switch statement := statement.(type) {
	case *syntax.ExprStmt:
		call, isCall := statement.X.(*syntax.CallExpr)
		if isCall {
			return f.call(call)
		}
		_, err = f.value(statement.X) // such as a docstring
		return err
	case *syntax.AssignStmt:
		name := nameOf(statement.LHS)
		if name != "" && statement.Op == syntax.EQ {
			f.variables[name], err = f.value(statement.RHS)
			return err
		}
	case *syntax.ForStmt:
		return f.loop(statement)
	}
	return unsupported(statement)
}

func (f *rulesFile) loop(loop *syntax.ForStmt) error {
	over, err := f.value(loop.X)
	if err != nil {
		return err
	}
	items, isList := over.([]any)
	if !isList || nameOf(loop.Vars) == "" {
		return unsupported(loop)
	}
	for _, item := range items {
		f.variables[nameOf(loop.Vars)] = item
		if err := errors.Join(f.spend(1), f.run(loop.Body)); err != nil {
			return err
		}
	}
	return nil
}

func (f *rulesFile) call(call *syntax.CallExpr) error {
	switch nameOf(call.Fn) {
	case "host_executable", "network_rule":
		return nil // neither holds a command back
	case "prefix_rule":
		return f.prefixRule(call.Args)
	}
	return unsupported(call)
}

func (f *rulesFile) prefixRule(args []syntax.Expr) (err error) {
	parameters := []string{"pattern", "decision", "match", "not_match", "justification"}
	given := map[string]any{"decision": "allow"}
	for i, arg := range args {
		name := parameters[min(i, len(parameters)-1)]
		named, isBinary := arg.(*syntax.BinaryExpr)
		if isBinary && named.Op == syntax.EQ {
			name, arg = nameOf(named.X), named.Y
		}
		given[name], err = f.value(arg)
		if err != nil {
			return err
		}
	}
	places, _ := given["pattern"].([]any)
	var pattern [][]string
	for _, place := range places {
		pattern = append(pattern, stringsOf(place))
	}
	decision, _ := given["decision"].(string)
	reason, _ := given["justification"].(string)
	return f.set.addPrefix(f.path, pattern, decision, reason)
}

func (f *rulesFile) value(expr syntax.Expr) (any, error) {
	var value any
	var err error
	switch expr := expr.(type) {
	case *syntax.Literal:
		value = expr.Value
	case *syntax.Ident:
		value = f.variables[expr.Name]
	case *syntax.ParenExpr:
		value, err = f.value(expr.X)
	case *syntax.ListExpr:
		value, err = f.values(expr.List...)
	case *syntax.TupleExpr:
		value, err = f.values(expr.List...)
	case *syntax.BinaryExpr:
		value, err = f.sum(expr)
	}
	if err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case string:
		return value, f.spend(1 + len(value)/64)
	case []any:
		return value, f.spend(1 + len(value))
	}
	return nil, unsupported(expr)
}

func (f *rulesFile) values(exprs ...syntax.Expr) (values []any, err error) {
	for _, expr := range exprs {
		value, err := f.value(expr)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// sum is nil for any other operator, and for a string and a list.
func (f *rulesFile) sum(expr *syntax.BinaryExpr) (any, error) {
	sides, err := f.values(expr.X, expr.Y)
	if err != nil || expr.Op != syntax.PLUS {
		return nil, err
	}
	leftText, leftIsText := sides[0].(string)
	rightText, rightIsText := sides[1].(string)
	switch {
	case leftIsText && rightIsText:
		return leftText + rightText, nil
	case leftIsText || rightIsText:
		return nil, nil
	}
	return slices.Concat(sides[0].([]any), sides[1].([]any)), nil
}

// nameOf is empty for anything but a plain name.
func nameOf(expr syntax.Expr) string {
	ident, isName := expr.(*syntax.Ident)
	if !isName {
		return ""
	}
	return ident.Name
}
