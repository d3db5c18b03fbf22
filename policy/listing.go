package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Rule is one definition of a rule that Postern asks, or one named refusal that such a definition hands on.
type Rule struct {
	Stage, Effect string
	Name          string // the "rule" of its entries, where the source spells that out
	Place         string // FILE:LINE
	Source        string
	Settings      []string // that it reads, as keys with dots
	// Key is what [Set.Behind] calls it. It is empty for a rule that leaves no trace in a call's record.
	Key string
}

// Rules lists the rules in force, the team's own first.
func (s *Set) Rules() (rules []Rule) {
	for _, stage := range stages {
		for _, rule := range definitionsOf(s.compiler.Modules, stage, func(string) bool { return true }) {
			if rule.Default {
				continue
			}
			own := s.describe(stage, ruleName(rule), rule)
			before := len(rules)
			if own == nil && slices.Contains(namedEffects, ruleName(rule)) {
				for _, helper := range rulesUsedBy(s.compiler, []*ast.Rule{rule}) {
					own = append(own, s.describe(stage, ruleName(rule), helper)...)
				}
			}
			if rules = append(rules, own...); len(rules) == before {
				unnamed := s.ruleAt(stage, ruleName(rule), rule)
				if unnamed.Effect == "hide" && !isShipped(unnamed.Place) {
					unnamed.Key = keyOfHide(rule)
				}
				rules = append(rules, unnamed)
			}
		}
	}
	slices.SortStableFunc(rules, func(a, b Rule) int {
		return cmp.Compare(strings.Count(a.Place, shippedPrefix), strings.Count(b.Place, shippedPrefix))
	})
	return rules
}

// namedEffects are those whose entries have a "rule".
var namedEffects = []string{"deny", "hold", "record", "limit"}

// describe returns a Rule for each name that a definition spells out.
func (s *Set) describe(stage *stage, effect string, rule *ast.Rule) (found []Rule) {
	ast.WalkTerms(rule, func(term *ast.Term) bool {
		if _, isObject := term.Value.(ast.Object); isObject && slices.Contains(namedEffects, effect) {
			if name := textOf(member(term, "rule")); name != "" {
				described := s.ruleAt(stage, effect, rule)
				described.Name, described.Key = name, KeyOfRule(name)
				found = append(found, described)
			}
		}
		return false
	})
	return found
}

func (s *Set) ruleAt(stage *stage, effect string, rule *ast.Rule) Rule {
	described := Rule{Stage: stage.name, Effect: effect, Place: fileAndLine(rule.Location), Source: string(rule.Location.Text)}
	for _, used := range rulesUsedBy(s.compiler, []*ast.Rule{rule}) {
		walkReads(used, func(ref ast.Ref, _ *ast.Location) {
			if ref = literalPrefix(ref); ref.HasPrefix(settingsRoot) && len(ref) > len(settingsRoot) {
				described.Settings = append(described.Settings, strings.Join(textsOf(ast.ArrayTerm(ref[len(settingsRoot):]...)), "."))
			}
		})
	}
	described.Settings = distinct(described.Settings)
	return described
}

// KeyOfRule is the key of the rules of one name.
func KeyOfRule(name string) string { return "rule:" + name }

// KeyOfEntry is the key of one entry of a setting. It stays the same when the entry moves in its list.
func KeyOfEntry(setting string, entry json.RawMessage) string {
	return setting + ":" + hashOf(string(entry))[:16]
}

func keyOfHide(rule *ast.Rule) string { return "hide:" + hashOf(string(rule.Location.Text))[:16] }

// TracedSettings are those whose entries [Set.Behind] tells apart.
var TracedSettings = []string{"access", "tools", "caps", "sizes", "holds"}

var entriesBehind = ast.MustParseRef("data.postern.lib.behind.entries")

// Behind returns the keys of the entries of the settings, and of the team's hide rules, that led to a call's rules.
// It needs no arguments. What it cannot work out, it leaves out.
func (s *Set) Behind(ctx context.Context, in *RequestInput, rules []string) (keys []string) {
	request, list, end := s.beginBoth(ctx, in, in.listed())
	defer end()
	names := make([]*ast.Term, len(rules))
	for i, name := range rules {
		names[i] = ast.StringTerm(name)
	}
	found := ast.VarTerm("found")
	answers, _ := request.solve(ast.NewBody(ast.NewExpr([]*ast.Term{ast.NewTerm(entriesBehind), ast.SetTerm(names...), found})), found)
	if answers != nil && answers.Len() == 1 {
		for _, pair := range elementsOf(answers.Slice()[0]) {
			parts := elementsOf(pair)
			entry, _ := ast.JSON(parts[1].Value) // it came from JSON
			text, _ := json.Marshal(entry)
			keys = append(keys, KeyOfEntry(textOf(parts[0]), text))
		}
	}
	if hide := s.parts()[0]; slices.Contains(rules, "hidden") && in.Method == "tools/call" {
		places := hide.find(list).Places
		for _, rule := range hide.rules {
			if slices.Contains(places, fileAndLine(rule.Location)) && !isShipped(rule.Location.File) {
				keys = append(keys, keyOfHide(rule))
			}
		}
	}
	return keys
}
