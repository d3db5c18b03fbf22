package policy

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// precondition is a definition without the expressions that read anything variable. If that much
// does not hold, no call makes the definition fire, in whatever order its author wrote the tests.
type precondition struct {
	rest    *query[bool]
	helpers [][]*precondition // of each variable helper that it needs, the definitions
}

// mayFire reports whether some values of the variables might make a part fire.
func (p *part) mayFire(e *evaluation, v variables) bool {
	key := strings.Join(slices.Sorted(maps.Keys(v)), " ")
	known, found := p.preconditions.Load(key)
	if !found {
		known, _ = p.preconditions.LoadOrStore(key, preconditionsOf(e.set.compiler, p.rules, v, maxHelperDepth))
	}
	return anyMet(e, known.([]*precondition))
}

// alwaysHolds reports whether a definition of allow or hide holds without reaching anything variable.
func (p *part) alwaysHolds(e *evaluation, v variables) bool {
	return slices.ContainsFunc(p.branches, func(branch definitionBranch) bool {
		e.allReads = e.allReads[:0]
		holds, _ := branch.test(e) // one that fails does not hold
		return holds && !branch.isFallback && v.among(namesOf(e.allReads)) == nil
	})
}

func anyMet(e *evaluation, alternatives []*precondition) bool {
	return slices.ContainsFunc(alternatives, func(c *precondition) bool {
		met, err := c.rest.run(e) // a test that was left out may be what prevents the error
		return (met || err != nil) && !slices.ContainsFunc(c.helpers, func(helper []*precondition) bool { return !anyMet(e, helper) })
	})
}

const maxHelperDepth = 3

func preconditionsOf(compiler *ast.Compiler, rules []*ast.Rule, v variables, depth int) (all []*precondition) {
	for _, rule := range rules {
		for ; rule != nil; rule = rule.Else {
			if !rule.Default || rule.Head.Value.Value != ast.Boolean(false) {
				all = append(all, preconditionOf(compiler, rule.Body, v, depth))
			}
		}
	}
	return all
}

func preconditionOf(compiler *ast.Compiler, body ast.Body, v variables, depth int) *precondition {
	c := &precondition{}
	kept := []*ast.Expr{ast.NewExpr(ast.BooleanTerm(true))}
	bound, unbound := ast.NewVarSet(ast.InputRootDocument.Value.(ast.Var), ast.DefaultRootDocument.Value.(ast.Var)), ast.NewVarSet()
	for _, expr := range body {
		used := expr.Vars(ast.VarVisitorParams{SkipRefCallHead: true})
		isGuard := expr.Location != nil && bytes.Equal(expr.Location.Text, guardText)
		if !isGuard && len(used.Intersect(unbound)) == 0 && !readsVariable(compiler, expr, v) {
			kept = append(kept, expr.Copy())
			bound.Update(used)
			continue
		}
		unbound.Update(used.Diff(bound))
		if helper := helperTestedBy(compiler, expr); helper != nil && depth > 0 {
			c.helpers = append(c.helpers, preconditionsOf(compiler, helper, v, depth-1))
		}
	}
	c.rest = &query[bool]{
		body: ast.NewBody(kept...), value: ast.BooleanTerm(true),
		decode: func(values ast.Set) (bool, error) { return values.Len() > 0, nil },
	}
	return c
}

// readsVariable reports whether an expression, or any rule that it uses, can read a variable.
func readsVariable(compiler *ast.Compiler, expr *ast.Expr, v variables) bool {
	read := fieldsRead(expr)
	walkReads(expr, func(ref ast.Ref, _ *ast.Location) {
		if ref.HasPrefix(ast.DefaultRootRef) {
			for _, rule := range rulesUsedBy(compiler, compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})) {
				read = append(append(read, fieldsRead(rule)...), fieldsShortlisted(rule)...)
			}
		}
	})
	return slices.ContainsFunc(read, func(index *ast.Term) bool {
		i, _ := index.Value.(ast.Number).Int()
		return v.of(fields[i].name) != ""
	})
}

// helperTestedBy returns the definitions of the rule whose bare name an expression is, if one of them must hold for it to.
func helperTestedBy(compiler *ast.Compiler, expr *ast.Expr) []*ast.Rule {
	term, isTerm := expr.Terms.(*ast.Term)
	if !isTerm || expr.Negated || expr.With != nil {
		return nil
	}
	ref, _ := term.Value.(ast.Ref)
	if !ref.HasPrefix(ast.DefaultRootRef) || !ref.IsGround() {
		return nil
	}
	rules := compiler.GetRulesExact(ref)
	if slices.ContainsFunc(rules, func(rule *ast.Rule) bool { return rule.Head.DocKind() != ast.CompleteDoc }) {
		return nil
	}
	return rules
}
