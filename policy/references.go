package policy

import (
	"errors"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/postern-mcp/postern/policy/lint"
)

var settingsRoot = ast.MustParseRef("data.settings")

// walkReads visits the references that x reads, which the targets of "with" are not.
func walkReads(x any, visit func(ref ast.Ref, at *ast.Location)) {
	targets := map[*ast.Term]bool{}
	ast.WalkWiths(x, func(with *ast.With) bool {
		targets[with.Target] = true
		return false
	})
	ast.WalkTerms(x, func(term *ast.Term) bool {
		if ref, ok := term.Value.(ast.Ref); ok && !targets[term] {
			visit(ref, term.Location)
		}
		return false
	})
}

// literalPrefix is a reference up to its first key that is not a plain string.
func literalPrefix(ref ast.Ref) ast.Ref {
	for i := 1; i < len(ref); i++ {
		if _, ok := ref[i].Value.(ast.String); !ok {
			return ref[:i]
		}
	}
	return ref
}

// checkData refuses references to data that does not exist, which would leave a
// guard silently off. It returns the top-level settings that are read.
func checkData(compiler *ast.Compiler, modules []*ast.Module, data map[string]any) (read map[string]bool, err error) {
	var errs []error
	read = map[string]bool{maxPendingHoldsKey: true, maxSourceHoldsKey: true, dropArgumentsKey: true, lint.KnownNamesKey: true}
	for _, module := range modules {
		if isTest(module.Package.Location.File) {
			continue
		}
		for _, rule := range module.Rules {
			walkReads(rule, func(ref ast.Ref, at *ast.Location) {
				if ref = literalPrefix(ref); !ref.HasPrefix(ast.DefaultRootRef) {
					return
				}
				if at == nil {
					at = rule.Location
				}
				errs = append(errs, checkDataRef(compiler, data, ref, at))
				if ref.Equal(settingsRoot) {
					noteStrings(module, read) // it may pick any key that its file mentions
				} else if ref.HasPrefix(settingsRoot) {
					read[textOf(ref[2])] = true
				}
			})
		}
	}
	return read, errors.Join(errs...)
}

// checkSettingsAreRead refuses a setting that no policy reads, which is what a misspelt one is.
func checkSettingsAreRead(given []string, read map[string]bool) error {
	var errs []error
	for _, key := range given {
		if !read[key] {
			hint := suggest(key, slices.Collect(maps.Keys(read)))
			errs = append(errs, &SettingError{Path: []string{key}, Message: "no policy reads this setting" + hint})
		}
	}
	return errors.Join(errs...)
}

func noteStrings(module *ast.Module, seen map[string]bool) {
	ast.WalkTerms(module, func(term *ast.Term) bool {
		if text := textOf(term); text != "" {
			seen[text] = true
		}
		return false
	})
}

func checkDataRef(compiler *ast.Compiler, data map[string]any, ref ast.Ref, at *ast.Location) error {
	if len(ref) == 1 || ref.Equal(profileRoot) || len(compiler.GetRules(ref)) > 0 {
		return nil
	}
	if data[textOf(ref[1])] == nil {
		return mistakeAt(at, "%v is not defined; check its spelling, and keep data of your own under policy.settings", ref)
	}
	var value any = data
	for i, term := range ref[1:] {
		object, _ := value.(map[string]any)
		child, ok := object[textOf(term)]
		if !ok {
			return mistakeAt(at, "%v is not set under policy.settings or by default%s",
				ref[:i+2], suggest(textOf(term), slices.Collect(maps.Keys(object))))
		}
		value = child
	}
	return nil
}

// checkStageInputs refuses a rule that a stage can reach, in whatever package,
// if it reads a field that this stage's input lacks.
func checkStageInputs(compiler *ast.Compiler, modules []*ast.Module) error {
	type use struct {
		stage *stage
		rule  *ast.Rule
	}
	var errs []error
	seen := map[use]bool{}
	var visit func(s *stage, rule *ast.Rule)
	visit = func(s *stage, rule *ast.Rule) {
		if seen[use{s, rule}] || replacesInput(rule) {
			return
		}
		seen[use{s, rule}] = true
		walkReads(rule, func(ref ast.Ref, at *ast.Location) {
			if ref = literalPrefix(ref); ref.HasPrefix(ast.InputRootRef) && len(ref) > 1 && !s.has(textOf(ref[1])) {
				errs = append(errs, mistakeAt(at, "postern.%s uses this rule, but has no %v%s",
					s.name, ref[:2], suggest(textOf(ref[1]), slices.Collect(maps.Keys(s.input)))))
			}
		})
		for branch := rule; branch != nil; branch = branch.Else {
			for dependency := range compiler.Graph.Dependencies(branch) {
				visit(s, dependency.(*ast.Rule))
			}
		}
	}
	for _, module := range modules {
		for _, rule := range module.Rules {
			if s := askedBy(module, rule); s != nil {
				visit(s, rule)
			}
		}
	}
	return errors.Join(errs...)
}

// replacesInput reports whether a rule has "with input as", under which any field may exist.
func replacesInput(rule *ast.Rule) (found bool) {
	ast.WalkWiths(rule, func(with *ast.With) bool {
		found = found || with.Target.Value.Compare(ast.InputRootRef) == 0
		return found
	})
	return found
}

// askedBy returns the stage whose input a rule sees when Postern asks it. It is nil for a helper.
func askedBy(module *ast.Module, rule *ast.Rule) *stage {
	if s := stageOf(module.Package.Path); s != nil && slices.Contains(s.rules, ruleName(rule)) {
		return s
	}
	if profileOf(module.Package.Path) != "" {
		return profileRules[ruleName(rule)]
	}
	return nil
}
