package policy

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"
)

// Before each expression that mentions the input, markReads puts a call that
// names the fields concerned. The call converts them, and notes them for the
// cache. So an evaluation pays for, and depends on, only what it reaches.
//
// That holds only if nothing else looks at the input, so rule indexing is off.

// readInput takes the indexes of the fields, and whether to convert all the others too.
var readInput = register("read", types.NewFunction(types.Args(types.A, types.B), types.B),
	func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		e := call.Context.Value(evaluationKey{}).(*evaluation)
		if err := e.read(operands[0].Value.(*ast.Array), isTrue(operands[1])); err != nil {
			return halt(call, err)
		}
		return yield(ast.InternedTerm(true))
	})

// markReads works on a compiled rule, in which imports are resolved.
func markReads(rule *ast.Rule) {
	var body []*ast.Expr
	mark := func(x any, at *ast.Location) {
		if indexes, copies := fieldsRead(x), copiesInput(x); len(indexes) > 0 || copies {
			body = append(body, readInput.Expr(ast.ArrayTerm(indexes...), ast.BooleanTerm(copies)).SetLocation(at))
		}
	}
	mark(rule.Head, rule.Location)
	for _, expr := range rule.Body {
		mark(expr, expr.Location)
		body = append(body, expr)
	}
	rule.Body = ast.NewBody(body...)
}

// fieldsRead returns the indexes of the fields that x may read, in nested bodies too.
func fieldsRead(x any) []*ast.Term {
	var indexes []*ast.Term
	walkReads(x, func(ref ast.Ref, _ *ast.Location) {
		if !ref.HasPrefix(ast.InputRootRef) {
			return
		}
		path := literalPrefix(ref)[1:]
		for i, f := range fields {
			shared := min(len(path), len(f.path))
			if path[:shared].Equal(ast.Ref(f.path[:shared])) {
				indexes = append(indexes, ast.InternedTerm(i))
			}
		}
	})
	return indexes
}

// copiesInput reports whether x has "with input.field as". That works on a
// copy of the input, which later conversions would not reach.
func copiesInput(x any) (found bool) {
	ast.WalkWiths(x, func(with *ast.With) bool {
		target, _ := with.Target.Value.(ast.Ref)
		found = found || (len(target) > 1 && target.HasPrefix(ast.InputRootRef))
		return found
	})
	return found
}

func (e *evaluation) read(indexes *ast.Array, convertAll bool) error {
	for i := range indexes.Len() {
		index, _ := indexes.Elem(i).Value.(ast.Number).Int()
		if f := fields[index]; e.stage.has(f.top()) {
			e.reads = appendNew(e.reads, f)
			if err := e.convert(f); err != nil {
				return err
			}
		}
	}
	if convertAll {
		return e.convertAll()
	}
	return nil
}

func (e *evaluation) convertAll() error {
	for _, f := range fields {
		if e.stage.has(f.top()) {
			if err := e.convert(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *evaluation) convert(f *field) error {
	if slices.Contains(e.converted, f) {
		return nil
	}
	value, err := f.value(e.document)
	if err != nil {
		return fmt.Errorf("%v: %w", ast.InputRootRef.Concat(f.path), err)
	}
	e.converted = append(e.converted, f)
	e.input.Value = withMember(e.input, f.path, value).Value
	return nil
}

// withMember returns a copy of an object, which may be nil, with a value at path.
// Objects remember their hashes, so they are never changed in place.
func withMember(object *ast.Term, path []*ast.Term, value *ast.Term) *ast.Term {
	if len(path) == 0 {
		return value
	}
	var child *ast.Term
	copied := ast.NewObject()
	if object != nil {
		object.Value.(ast.Object).Foreach(func(key, member *ast.Term) {
			if key.Equal(path[0]) {
				child = member
			} else {
				copied.Insert(key, member)
			}
		})
	}
	copied.Insert(path[0], withMember(child, path[1:], value))
	return ast.NewTerm(copied)
}

func appendNew(list []*field, more ...*field) []*field {
	for _, f := range more {
		if !slices.Contains(list, f) {
			list = append(list, f)
		}
	}
	return list
}
