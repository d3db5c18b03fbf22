package policy

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Plain Rego drops an entry whose value is undefined, and the guard with it. So
//
//	deny contains VALUE if BODY
//
// is rewritten to
//
//	deny contains entry if { BODY; entry = check("deny", [v | v = VALUE])[_] }
//
// where check fails on an empty list, and on an entry of the wrong shape.

// guardText marks the locations of the expressions that the rewrite adds.
var guardText = []byte("the rule's value")

// guardEntries rewrites every rule that Postern asks, and checks now what is literal.
func guardEntries(modules []*ast.Module) error {
	var errs []error
	for _, module := range modules {
		for _, rule := range module.Rules {
			if askedBy(module, rule) == nil {
				continue
			}
			for branch := rule; branch != nil; branch = branch.Else {
				if err := guardRule(ruleName(rule), branch); err != nil {
					errs = append(errs, mistakeAt(branch.Location, "%s: %w", ruleName(rule), err))
				}
			}
		}
	}
	return errors.Join(errs...)
}

func guardRule(name string, rule *ast.Rule) error {
	head, shape := rule.Head, shapes[name]
	isSet, keys := head.RuleKind() == ast.MultiValue, len(head.Ref())-1
	if len(head.Args) > 0 || isSet != shape.isSet || keys != shape.headKeys {
		return fmt.Errorf("write it as: %s", shape.example)
	}
	value := &head.Value
	if isSet {
		value = &head.Key
	}
	if err := shape.checkWritten(*value); err != nil {
		return err
	}
	if !rule.Default && (isSet || !isLiteral(*value)) {
		*value = appendGuard(rule, name, *value)
	}
	if keys > 0 && textOf(head.Reference[1]) == "" {
		head.Key = appendGuard(rule, lookupName, head.Reference[1])
		head.Reference = ast.Ref{head.Reference[0], head.Key}
	}
	return nil
}

// appendGuard adds the check of one value to a rule's body, and returns the variable that holds it.
func appendGuard(rule *ast.Rule, shape string, value *ast.Term) *ast.Term {
	at := *rule.Location
	at.Text = guardText
	variable := func(name string) *ast.Term {
		return ast.VarTerm(fmt.Sprintf("__%s%d__", name, len(rule.Body))).SetLocation(&at)
	}
	each, all, index, entry := variable("each"), variable("all"), variable("index"), variable("entry")
	values := ast.ArrayComprehensionTerm(each, ast.NewBody(ast.Equality.Expr(each, value).SetLocation(&at)))
	rule.Body.Append(checkEntries.Expr(ast.StringTerm(shape), values.SetLocation(&at), all).SetLocation(&at))
	rule.Body.Append(ast.Equality.Expr(entry, ast.RefTerm(all, index).SetLocation(&at)).SetLocation(&at))
	return entry
}

// moveGuardsLast undoes any reordering by the compiler that would check a value
// before the whole body is known to hold.
func moveGuardsLast(rule *ast.Rule) {
	rank := func(expr *ast.Expr) int {
		if expr.Location != nil && bytes.Equal(expr.Location.Text, guardText) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(rule.Body, func(a, b *ast.Expr) int { return rank(a) - rank(b) })
	rule.Body = ast.NewBody(rule.Body...)
}
