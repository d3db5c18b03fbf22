package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// checkStructure refuses packages and rules that nothing would ever ask, which
// is what a misspelt one is.
func checkStructure(modules []*ast.Module) error {
	var errs []error
	helpers := map[string]string{} // a stage's helper, and the file that it belongs to
	for _, module := range modules {
		if s := stageOf(module.Package.Path); s != nil {
			for _, rule := range module.Rules {
				errs = append(errs, checkRuleName(s, rule, helpers))
			}
		} else if !isTest(module.Package.Location.File) {
			errs = append(errs, checkPackage(module.Package))
		}
	}
	return errors.Join(errs...)
}

func checkPackage(pkg *ast.Package) error {
	if pkg.Path.HasPrefix(libRoot) || (pkg.Path.HasPrefix(profileRoot) && len(pkg.Path) > len(profileRoot)) {
		return nil
	}
	name := strings.TrimPrefix(pkg.Path.String(), "data.")
	known := []string{"postern.lib.NAME", "postern.profile.NAME"}
	for _, s := range stages {
		known = append(known, "postern."+s.name)
	}
	return mistakeAt(pkg.Location, "Postern never asks package %s%s", name, suggest(name, known))
}

func checkRuleName(s *stage, rule *ast.Rule, helpers map[string]string) error {
	name, file := ruleName(rule), rule.Location.File
	switch {
	case slices.Contains(s.rules, name) && isTest(file):
		return mistakeAt(rule.Location, "the server never loads a test file, so this %s would hold only in tests; move it to another file", name)
	case s == loginStage && name == "limit" && asksToHold(rule):
		return mistakeAt(rule.Location, `only postern.request can ask a person; remove "over"`)
	case slices.Contains(s.rules, name), isTestRule(name):
		return nil
	case !strings.HasPrefix(name, "_"):
		return mistakeAt(rule.Location, "postern.%s has no rule %q, and a helper's name starts with _%s", s.name, name, suggest(name, s.rules))
	}
	key := s.name + "." + name
	if owner, taken := helpers[key]; taken && owner != file {
		return mistakeAt(rule.Location, "the helper %s is also defined in %s; rename one, or share it from a package under postern.lib", name, owner)
	}
	helpers[key] = file
	return nil
}

func asksToHold(limit *ast.Rule) bool {
	return limit.Head.Key != nil && textOf(member(limit.Head.Key, "over")) == "hold"
}

// checkProfileRules refuses a profile's rule that neither Postern nor another rule reads.
func checkProfileRules(compiler *ast.Compiler, modules []*ast.Module) error {
	var errs []error
	for _, module := range modules {
		if profileOf(module.Package.Path) == "" || isTest(module.Package.Location.File) {
			continue
		}
		for _, rule := range module.Rules {
			name := ruleName(rule)
			if profileRules[name] == nil && name[0] != '_' && !isTestRule(name) && len(compiler.Graph.Dependents(rule)) == 0 {
				errs = append(errs, mistakeAt(rule.Location,
					"nothing reads %q; Postern reads a profile's action, annotations, secret_arguments and unmasked, and a helper's name may start with _", name))
			}
		}
	}
	return errors.Join(errs...)
}

func ruleName(rule *ast.Rule) string { return rule.Head.Ref()[0].Value.String() }

func isTestRule(name string) bool {
	return strings.HasPrefix(name, "test_") || strings.HasPrefix(name, "todo_test_")
}
