package lint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

const shippedLibrary = "data.postern.lib."

func (b *body) readCall(operator ast.Ref, operands []*ast.Term) {
	// Package policy stands in for some built-ins under such names.
	function := strings.TrimSuffix(strings.TrimPrefix(operator.String(), "__postern_"), "__")
	if function == ast.Equality.Name {
		b.unify(operands[0], operands[1])
		return
	}
	var result *ast.Term
	if arity := b.Compiler.GetArity(operator); arity >= 0 && len(operands) > arity {
		operands, result = operands[:arity], operands[arity]
	}
	arguments := make([]value, len(operands))
	for i, operand := range operands {
		arguments[i] = b.resolve(operand)
		b.bind(operand, value{})
	}
	tested := result == nil
	var returned value
	if operator.HasPrefix(ast.DefaultRootRef) {
		if !b.readShipped(strings.TrimPrefix(function, shippedLibrary), arguments, tested) {
			returned = b.readHelper(b.Compiler.GetRulesExact(operator), arguments, tested)
		}
	} else {
		returned = b.readBuiltin(function, arguments, tested)
	}
	if result != nil {
		b.bind(result, returned)
	}
}

func (b *body) unify(left, right *ast.Term) {
	switch {
	case b.isFree(left):
		b.bind(left, b.resolve(right))
	case b.isFree(right):
		b.bind(right, b.resolve(left))
	default:
		b.compare(b.resolve(left), b.resolve(right), comparison{narrows: true})
		b.bind(left, value{})
		b.bind(right, value{})
	}
}

func (b *body) readBuiltin(function string, arguments []value, tested bool) value {
	if len(arguments) == 0 {
		return value{}
	}
	first, last := arguments[0], arguments[len(arguments)-1]
	matches := func(field, patterns value, as func(string) name) {
		if field.isField {
			b.compare(field, patterns, comparison{narrows: tested, as: as})
		}
	}
	switch function {
	case ast.Equal.Name:
		b.compare(first, last, comparison{narrows: tested})
	case ast.NotEqual.Name:
		b.compare(first, last, comparison{unequal: true})
	case ast.Member.Name:
		if last.relation == keysOf && first.text() != "" {
			member := value{field: last.field, isField: true}.child(first.text())
			b.mentionKeys(member)
			b.notePresent(member)
			break
		}
		if last.text() != "" && !last.isData || last.relation == itself && isText(last.path()) {
			b.impossible.add(b.place(nil), true, "in looks into a list or a set, and never holds for a text; write == or contains")
			break
		}
		b.compare(first, last.elements(), comparison{narrows: tested})
	case ast.And.Name:
		b.compare(first.elements(), last.elements(), comparison{})
	case ast.GreaterThan.Name, ast.GreaterThanEq.Name, ast.LessThan.Name, ast.LessThanEq.Name:
		b.compare(first, last, comparison{ordered: true})
	case ast.StartsWith.Name:
		matches(first, last, around("", "*"))
	case ast.EndsWith.Name:
		matches(first, last, around("*", ""))
	case ast.Contains.Name:
		matches(first, last, around("*", "*"))
	case ast.GlobMatch.Name:
		matches(last, first, plainGlob)
	case ast.RegexMatch.Name:
		matches(last, first, expression)
	case ast.ObjectGet.Name:
		return b.readGet(first, arguments[1])
	case ast.ObjectKeys.Name:
		if first.isField && first.relation == itself {
			return value{field: first.field, isField: true, relation: keysOf}
		}
		return value{literals: []*ast.Term{ast.SetTerm(first.keys().literals...)}, shared: true, isData: first.isData}
	}
	switch {
	case !first.isField || first.relation == collected:
	case tested && strings.HasPrefix(function, "is_"):
		b.notePresent(first)
	case function == ast.Lower.Name && first.relation == itself:
		first.relation = lowered
		return first
	default:
		first.relation = computed
		return first
	}
	return value{}
}

func around(before, after string) func(string) name {
	return func(text string) name {
		if text == "" || strings.Contains(text, "*") {
			return name{}
		}
		return glob(before + text + after)
	}
}

func plainGlob(text string) name {
	if strings.ContainsAny(text, `?[{\`) {
		return name{}
	}
	return glob(text)
}

func expression(text string) name {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return name{}
	}
	return name{text: text, pattern: pattern}
}

func (b *body) readGet(object, key value) value {
	if key.isField {
		b.compare(key, object.keys(), comparison{optional: true})
	}
	keys := key.elements().texts()
	if key.text() != "" {
		keys = []string{key.text()}
	}
	if !object.isField || object.relation != itself || len(key.literals) != 1 || len(keys) == 0 {
		return value{}
	}
	for _, key := range keys {
		object = object.child(key)
	}
	b.mentionKeys(object)
	object.hasDefault = true
	return object
}

// readShipped reports whether a function is one of the shipped helpers that take names.
func (b *body) readShipped(function string, arguments []value, tested bool) bool {
	if len(arguments) == 0 {
		return false
	}
	var literals []setting
	for _, literal := range arguments[0].literals {
		if plain, err := ast.JSON(literal.Value); err == nil {
			literals = append(literals, setting{plain, b.place(literal)})
		}
	}
	switch function {
	case "match.tool":
		for _, list := range literals {
			if tools := b.readNames(list, toolKind, b.scope); tested {
				b.scope.tools = append(b.scope.tools, tools...)
			}
		}
	case "match.caller":
		for _, list := range literals {
			b.readCallers(list)
		}
	case "match.applies":
		for _, entry := range literals {
			selectors := map[string]any{}
			for _, key := range []string{"upstreams", "tools", "callers", "except_callers"} {
				selectors[key] = entry.get(key).value
			}
			b.readEntry(setting{selectors, entry.at})
		}
	case "match.pattern":
		b.compare(arguments[1], arguments[0], comparison{narrows: tested, as: glob})
	case "path.values":
		if arguments[0].path() == argumentsField && arguments[1].text() != "" {
			b.mentionPath(arguments[1].text(), b.place(nil), b.scope)
		}
	default:
		return false
	}
	return !slices.ContainsFunc(b.Modules, func(module *ast.Module) bool { // unless the team has its own copy
		return strings.HasPrefix(shippedLibrary+function, module.Package.Path.String()+".")
	})
}
