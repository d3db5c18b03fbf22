package policy

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/shopspring/decimal"
)

// The verdicts of an [Access].
const (
	AccessAllowed = "allowed"
	AccessHeld    = "held"
	AccessRefused = "refused"
	AccessDepends = "depends"
)

// Access is what becomes of any call by one caller to one tool.
type Access struct {
	Verdict string `json:"verdict"`
	Risk    string `json:"risk"` // of a call with no arguments
	// Rules are those that refuse or hold, or may. One whose name is computed may be given as FILE:LINE.
	Rules []string `json:"rules,omitempty"`
	// DependsOn has "arguments", "lookups", "time", "marks", "address", "client" or "attributes".
	DependsOn []string `json:"depends_on,omitempty"`
	AtBest    string   `json:"at_best,omitempty"` // with AccessDepends: allowed or held
	Limits    []string `json:"limits,omitempty"`  // that a call counts against
	Hidden    bool     `json:"hidden,omitempty"`  // it is refused, and not listed either
}

// variables names, by field of the input, what can differ between two calls. A field stands for all below it.
type variables map[string]string

func (v variables) of(field string) string {
	for v[field] == "" && strings.Contains(field, ".") {
		field = field[:strings.LastIndex(field, ".")]
	}
	return v[field]
}

func (v variables) among(reads []string) (names []string) {
	for _, field := range reads {
		if name := v.of(field); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// onAnyCall are the shipped rules that look at the arguments of every tool, and would make each verdict "depends".
var onAnyCall = []string{"placeholder", "outgoing-secret"}

var fixedActionRule = ast.MustParseRef("data.postern.lib.action.fixed")

// Access judges every call that a caller could make to a listed tool. It tries one with no arguments: a rule that never
// reaches anything variable says the same of them all. Unknown names further parts of the caller that may vary, such as
// "client". Limits count as empty, and the arguments as carrying no credential and no placeholder.
func (s *Set) Access(ctx context.Context, tool *ListInput, unknown ...string) Access {
	var t tally
	for _, revision := range append([]*Set{s}, s.earlier...) {
		revision.tallyAccess(ctx, *tool, unknown, &t)
	}
	return t.access()
}

func (s *Set) tallyAccess(ctx context.Context, tool ListInput, unknown []string, t *tally) {
	listed := variables{"time": "time", "caller.marks": "marks"}
	for _, part := range unknown {
		listed["caller."+part] = part
	}
	called := variables{
		"action.arguments": "arguments", "action.secrets": "arguments", "action.has_placeholder": "arguments",
		"facts": "lookups", "address": "address",
	}
	maps.Copy(called, listed)
	in := RequestInput{Method: "tools/call", Action: Action{Name: tool.Tool.Name}, Tool: tool.Tool, Upstream: tool.Upstream, Caller: tool.Caller}
	action, varies, err := s.mapAction(ctx, in, called)
	if err != nil {
		t.refusing = append(t.refusing, rulePolicyError)
		return
	}
	if varies != "" {
		called["action.name"], called["action.risk"] = varies, varies
	}
	in.Action, tool.Action, tool.Requested, t.risk = action, action, true, cmp.Or(t.risk, action.Risk)

	request, list, end := s.beginBoth(ctx, &in, &tool)
	defer end()
	for _, p := range s.parts() {
		switch {
		case p.finding.Effect == "hide":
			t.addFlag(p, list, listed)
		case p.finding.Effect == "allow":
			t.addFlag(p, request, called)
		case !slices.Contains(onAnyCall, p.finding.Name) || !isShipped(p.branches[0].at):
			t.addEntries(p, request, called)
		}
	}
}

// mapAction also says what the action's name and risk depend on, if anything.
func (s *Set) mapAction(ctx context.Context, in RequestInput, v variables) (action Action, varies string, err error) {
	d := in.document()
	d.clock = s.clock
	e, end := s.begin(ctx, requestStage, &d)
	defer end()
	if action, err = s.action.decide(e); err != nil {
		return action, "", err
	}
	action.Name = cmp.Or(action.Name, in.Tool.Name)
	if varies = cmp.Or(v.among(namesOf(e.allReads))...); varies != "" {
		if fixed, _ := ruleQuery(fixedActionRule, flagOf).run(e); fixed { // after an error, it varies
			varies = ""
		}
	}
	return action, varies, nil
}

func namesOf(reads []*field) (names []string) {
	for _, read := range reads {
		names = append(names, strings.Fields(read.name)...) // a shortlist has several
	}
	return names
}

const rulePolicyError = "policy-error"

// tally gathers the names of the rules that have a say.
type tally struct {
	risk               string
	hidden             bool
	refusing, holding  []string // every call
	mayRefuse, mayHold doubts
	limits             []string
}

type doubts struct{ rules, dependsOn []string }

func (d *doubts) add(rules, dependsOn []string) {
	d.rules, d.dependsOn = append(d.rules, rules...), append(d.dependsOn, dependsOn...)
}

// addFlag is for hide and allow.
func (t *tally) addFlag(p *part, e *evaluation, v variables) {
	f := p.find(e)
	holds, dependsOn := len(f.Places) > 0, v.among(f.Reads)
	if dependsOn != nil && (p.alwaysHolds(e, v) || !p.mayFire(e, v)) {
		dependsOn = nil
	}
	switch isHide := p.finding.Effect == "hide"; {
	case dependsOn != nil && isHide:
		t.mayRefuse.add([]string{"hidden"}, dependsOn)
	case dependsOn != nil:
		t.mayRefuse.add([]string{notAllowed.Rule}, dependsOn)
	case f.Err != nil:
		t.refusing = append(t.refusing, rulePolicyError)
	case isHide && holds:
		t.hidden = true
		t.refusing = append(t.refusing, slices.DeleteFunc(f.Places, isShipped)...) // a shipped one has a deny beside it
	case !isHide && !holds:
		t.refusing = append(t.refusing, notAllowed.Rule)
	}
}

func (t *tally) addEntries(p *part, e *evaluation, v variables) {
	f := p.find(e)
	dependsOn := v.among(f.Reads)
	decides := f.Effect == "deny" || f.Effect == "hold" || f.Effect == "limit" && slices.Contains(dependsOn, "arguments") || f.Err != nil
	var names []string
	for _, denial := range f.Decision.Denials {
		names = append(names, denial.Rule)
	}
	for _, hold := range f.Decision.Holds {
		names = append(names, hold.Rule)
	}
	for _, limit := range f.Decision.Limits {
		t.addLimit(limit, dependsOn == nil)
		names = append(names, limit.Rule)
	}
	switch {
	case !decides:
	case dependsOn != nil:
		if names == nil && len(p.branches) > 0 {
			names = []string{cmp.Or(f.Name, guardAt(p.branches[0].at))}
		}
		if !p.mayFire(e, v) {
			return
		}
		if f.Effect == "hold" && f.Err == nil {
			t.mayHold.add(names, dependsOn)
		} else {
			t.mayRefuse.add(names, dependsOn)
		}
	case f.Err != nil:
		t.refusing = append(t.refusing, rulePolicyError)
	case f.Effect == "deny":
		t.refusing = append(t.refusing, names...)
	default:
		t.holding = append(t.holding, names...)
	}
}

// guardAt stands in for the name of a rule that computes it: the place of the team's own, or what a shipped file is about.
func guardAt(place string) string {
	switch file, _, _ := strings.Cut(path.Base(place), "."); {
	case !isShipped(place):
		return place
	case file == "servers" || strings.HasPrefix(place, shippedPrefix+"profiles/"):
		return "profile"
	default:
		return file
	}
}

func (t *tally) addLimit(limit Limit, isFixed bool) {
	amount := decimal.RequireFromString // amountOf wrote them
	switch {
	case !isFixed || !amount(string(limit.Cost)).GreaterThan(amount(string(limit.Max))):
		t.limits = append(t.limits, limit.Rule)
	case limit.Hold:
		t.holding = append(t.holding, limit.Rule)
	default:
		t.refusing = append(t.refusing, limit.Rule)
	}
}

func (t *tally) access() Access {
	a := Access{Verdict: AccessAllowed, Risk: t.risk, Limits: distinct(t.limits)}
	switch {
	case t.hidden && t.refusing == nil:
		return Access{Verdict: AccessRefused, Risk: t.risk, Rules: []string{"hidden"}, Hidden: true}
	case t.refusing != nil:
		return Access{Verdict: AccessRefused, Risk: t.risk, Rules: distinct(t.refusing), Hidden: t.hidden}
	case t.holding != nil:
		a.Verdict, a.Rules = AccessHeld, distinct(t.holding)
	default:
		t.mayRefuse.add(t.mayHold.rules, t.mayHold.dependsOn)
	}
	if t.mayRefuse.dependsOn != nil {
		a.Verdict, a.AtBest = AccessDepends, a.Verdict
		a.Rules, a.DependsOn = distinct(append(a.Rules, t.mayRefuse.rules...)), distinct(t.mayRefuse.dependsOn)
	}
	return a
}

func distinct(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
