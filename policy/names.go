package policy

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/postern-mcp/postern/policy/lint"
)

// readNames gathers what the settings and the team's rules mention, and refuses a value that can never fit.
func (p *program) readNames(files []source) error {
	var own []*ast.Module
	for _, file := range files {
		// A copy of a shipped profile names the tools of every version of its app.
		if !isShipped(file.name) && !isTest(file.name) && (!file.stock || !strings.HasPrefix(file.relative, "profiles/")) {
			own = append(own, p.compiler.Modules[file.name])
		}
	}
	var impossible []lint.Finding
	p.names, impossible = lint.Read(lint.Policy{Compiler: p.compiler, Modules: own, Data: p.data, StageOf: stageAsking})
	var errs []error
	for _, f := range impossible {
		if f.File == "" {
			errs = append(errs, p.ownData.locate(&SettingError{Path: f.Setting, Message: f.Message}))
		} else {
			errs = append(errs, mistakeAt(&ast.Location{File: f.File, Row: f.Line}, "%s", f.Message))
		}
	}
	return errors.Join(errs...)
}

func stageAsking(rule *ast.Rule) string {
	if s := askedBy(rule.Module, rule); s != nil {
		return s.name
	}
	return ""
}

// MentionsNames reports whether [Set.Lint] could find anything.
func (s *Set) MentionsNames() bool { return !s.names.IsEmpty() || !s.OnTrial().names.IsEmpty() }

// Lint holds the names in the settings, the team's rules and the trial against what a server has seen.
// It fills in the profiles, and each tool's risk and other names. Listed has the tools by upstream and name.
func (s *Set) Lint(ctx context.Context, seen lint.Seen, listed map[string]map[string]Tool) []lint.Finding {
	seen.Profiles = slices.Concat(s.OnTrial().profiles, shippedProfiles())
	for i := range seen.Upstreams {
		s.OnTrial().addOtherNames(ctx, &seen.Upstreams[i], listed[seen.Upstreams[i].Name])
	}
	findings := s.names.Compare(seen)
	if s.trial != nil {
		for _, f := range s.trial.names.Compare(seen) {
			if !slices.ContainsFunc(findings, func(live lint.Finding) bool { return live.Message == f.Message && live.String() == f.String() }) {
				findings = append(findings, f)
			}
		}
	}
	return findings
}

func shippedProfiles() (names []string) {
	for _, file := range Shipped() {
		if parts := strings.Split(file, "/"); len(parts) == 3 && parts[0] == "profiles" {
			names = append(names, parts[1])
		}
	}
	return slices.Compact(names)
}

// actionName is how shipped profiles spell the actions that are no tool, as in chat.send.
var actionName = regexp.MustCompile(`^[a-z][A-Za-z]*(\.[\w-]+)+$`)

func (s *Set) addOtherNames(ctx context.Context, upstream *lint.Upstream, listed map[string]Tool) {
	if len(upstream.Tools) == 0 {
		upstream.Expected = knownTools()[upstream.Profile]
	}
	for _, rule := range s.compiler.GetRulesExact(profileRoot.Append(ast.StringTerm(upstream.Profile)).Append(ast.StringTerm("action"))) {
		if strings.Contains(string(rule.Location.Text), `"name"`) || !isShipped(rule.Location.File) {
			upstream.AnyAction = upstream.AnyAction || !isShipped(rule.Location.File)
			for _, used := range rulesUsedBy(s.compiler, []*ast.Rule{rule}) {
				ast.WalkTerms(used, func(term *ast.Term) bool {
					if text := textOf(term); actionName.MatchString(text) || text != "" && upstream.AnyAction {
						upstream.Actions = append(upstream.Actions, text)
					}
					return false
				})
			}
		}
	}
	for i := range upstream.Tools {
		tool := &upstream.Tools[i]
		tool.Prefixed = PrefixedName(upstream.Prefix, tool.Name)
		in := RequestInput{Method: "tools/call", Action: Action{Name: tool.Name}, Tool: listed[tool.Name], Upstream: Upstream{Name: upstream.Name, Profile: upstream.Profile}}
		in.Tool.Name = tool.Name
		// After an error the tool has its own name only, and any risk.
		if action, varies, err := s.mapAction(ctx, in, variables{"action.arguments": "arguments", "caller": "caller"}); err == nil {
			if tool.Action = action.Name; varies == "" {
				tool.Risk = action.Risk
			}
		}
	}
}
