package policy

import (
	"context"
	"fmt"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Finding is what one rule says of a request. Each definition of a set rule has
// its own; allow, hide and lookup have one each.
type Finding struct {
	Effect string // the rule's name, such as "deny"
	Name   string // the "rule" of its entries, where the source spells that out
	// Digest is equal in two policies if the rule, and every rule and setting that it uses, is.
	Digest string

	Places   []string  // FILE:LINE of the definitions that fired
	Decision *Decision // what they add; empty for allow and hide
	Err      error
	// Reads are the fields of the input that it reached, such as "caller.groups"
	// and "action.arguments.euros".
	Reads []string
}

// Explain asks each rule of postern.request on its own, and hide for a tool
// call. Pending look-ups and the errors of other rules do not stop it.
func (s *Set) Explain(ctx context.Context, in *RequestInput) []Finding {
	request, list, end := s.beginBoth(ctx, in, in.listed())
	defer end()
	parts := s.parts()
	findings := make([]Finding, 0, len(parts))
	for _, p := range parts {
		switch {
		case p.finding.Effect != "hide":
			findings = append(findings, p.find(request))
		case in.Method == "tools/call":
			findings = append(findings, p.find(list))
		}
	}
	return findings
}

// beginBoth starts the evaluations of a call and of its tool's listing, under one clock.
func (s *Set) beginBoth(ctx context.Context, call *RequestInput, tool *ListInput) (request, list *evaluation, end func()) {
	called, listed := call.document(), tool.document()
	called.clock, listed.clock = s.clock, s.clock
	request, end = s.begin(ctx, requestStage, &called)
	list = new(*request)
	list.stage, list.document, list.input = listStage, &listed, ast.ObjectTerm()
	list.ctx = context.WithValue(request.ctx, evaluationKey{}, list)
	return request, list, end
}

// part is the source of one [Finding].
type part struct {
	finding  Finding           // what is known without a request
	answer   *query[*Decision] // nil from it means that nothing fired
	branches []definitionBranch
	keys     map[string][]string // by field, the only keys of it that the rules name

	rules         []*ast.Rule
	preconditions sync.Map // by the variables that they leave out
}

// definitionBranch is a definition, or one "else" of it.
type definitionBranch struct {
	at         string
	holds      *query[bool] // nil if it is the part's only one
	isFallback bool         // it is a default, or an "else"
}

func (p *part) find(e *evaluation) Finding {
	f := p.finding
	e.allReads, e.reads = e.allReads[:0], nil
	f.Decision, f.Err = p.answer.run(e)
	for _, read := range namesOf(appendNew(e.allReads, e.reads...)) { // a failure leaves its reads in the second list
		if keys := p.keys[read]; keys != nil {
			f.Reads = append(f.Reads, keys...)
		} else {
			f.Reads = append(f.Reads, read)
		}
	}
	if f.Decision == nil || f.Err != nil {
		f.Decision = nothing
		return f
	}
	for _, branch := range p.branches {
		if holds, _ := branch.test(e); holds { // an error here is of a definition that did not fire
			f.Places = append(f.Places, branch.at)
		}
	}
	return f
}

var nothing = &Decision{}

func (p definitionBranch) test(e *evaluation) (bool, error) {
	if p.holds == nil {
		return true, nil
	}
	return p.holds.run(e)
}

func partsOf(program *program) []*part {
	flag := func(value *ast.Term) (*Decision, error) {
		if isTrue(value) {
			return nothing, nil
		}
		return nil, nil
	}
	parts := []*part{
		wholeRule(program, listStage, "hide", flag),
		wholeRule(program, requestStage, "allow", flag),
		wholeRule(program, requestStage, "lookup", func(value *ast.Term) (*Decision, error) {
			lookups, err := lookupsOf(value)
			if len(lookups) == 0 {
				return nil, err
			}
			return &Decision{Lookups: lookups}, err
		}),
	}
	for _, rule := range definitionsOf(program.compiler.Modules, requestStage, isSetRule) {
		parts = append(parts, oneDefinition(program, rule))
	}
	return parts
}

func wholeRule(program *program, s *stage, name string, decode func(*ast.Term) (*Decision, error)) *part {
	rules := definitionsOf(program.compiler.Modules, s, func(other string) bool { return other == name })
	p := newPart(program, name, rules)
	p.answer = ruleQuery(s.ref(name), decode)
	for _, rule := range rules {
		for branch := rule; branch != nil; branch = branch.Else {
			holds := &query[bool]{body: branch.Body, value: branch.Head.Value, decode: func(values ast.Set) (bool, error) {
				return values.Len() > 0 && !values.Contains(ast.InternedTerm(false)), nil
			}}
			p.branches = append(p.branches, definitionBranch{fileAndLine(branch.Location), holds, branch != rule || rule.Default})
		}
	}
	return p
}

func oneDefinition(program *program, rule *ast.Rule) *part {
	p := newPart(program, ruleName(rule), []*ast.Rule{rule})
	p.finding.Name = program.entryNames[fileAndLine(rule.Location)]
	p.branches = []definitionBranch{{at: fileAndLine(rule.Location)}}
	p.answer = definitionQuery(rule)
	decode := p.answer.decode
	p.answer.decode = func(entries ast.Set) (*Decision, error) {
		if entries.Len() == 0 {
			return nil, nil
		}
		return decode(entries)
	}
	return p
}

func newPart(program *program, effect string, rules []*ast.Rule) *part {
	used := rulesUsedBy(program.compiler, rules)
	return &part{
		rules:   rules,
		finding: Finding{Effect: effect, Digest: digestOf(used, program.data)},
		keys:    map[string][]string{"action.arguments": keysNamed(used, "action.arguments"), "item": keysNamed(used, "item")},
	}
}

func fileAndLine(at *ast.Location) string { return fmt.Sprintf("%s:%d", at.File, at.Row) }
