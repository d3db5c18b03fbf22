package policy

import (
	"encoding/json"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// rulesUsedBy returns compiled rules with all that they can reach, "else" included.
func rulesUsedBy(compiler *ast.Compiler, rules []*ast.Rule) []*ast.Rule {
	var used []*ast.Rule
	seen := map[*ast.Rule]bool{nil: true}
	var visit func(*ast.Rule)
	visit = func(rule *ast.Rule) {
		if seen[rule] {
			return
		}
		seen[rule], used = true, append(used, rule)
		visit(rule.Else)
		for dependency := range compiler.Graph.Dependencies(rule) {
			visit(dependency.(*ast.Rule))
		}
	}
	for _, rule := range rules {
		visit(rule)
	}
	return used
}

// digestOf covers what rules say and the data that they read, but not where they stand.
func digestOf(rules []*ast.Rule, data map[string]any) string {
	var digests []string
	for _, rule := range rules {
		parts := []string{rule.Module.Package.Path.String(), string(rule.Location.Text)}
		walkReads(rule, func(ref ast.Ref, _ *ast.Location) {
			if ref = literalPrefix(ref); ref.HasPrefix(ast.InputRootRef) {
				parts = append(parts, ref.String())
			} else if ref.HasPrefix(ast.DefaultRootRef) {
				value, _ := json.Marshal(valueAt(data, ref[1:])) // it came from JSON
				parts = append(parts, ref.String()+string(value))
			}
		})
		slices.Sort(parts)
		digests = append(digests, hashOf(parts...))
	}
	slices.Sort(digests)
	return hashOf(digests...)[:16]
}

func valueAt(value any, path ast.Ref) any {
	for _, key := range path {
		object, _ := value.(map[string]any)
		value = object[textOf(key)]
	}
	return value
}

// keysNamed returns FIELD.KEY for each key that rules read of a field of the
// input, or nil if they may read any.
func keysNamed(rules []*ast.Rule, field string) []string {
	whole := ast.InputRootRef.Concat(splitPath(field))
	var keys []string
	open := false
	for _, rule := range rules {
		walkReads(rule, func(ref ast.Ref, _ *ast.Location) {
			if ref = literalPrefix(ref); whole.HasPrefix(ref) {
				open = true
			} else if ref.HasPrefix(whole) {
				keys = append(keys, field+"."+textOf(ref[len(whole)]))
			}
		})
	}
	if open {
		return nil
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
