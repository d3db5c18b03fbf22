// Package lint finds guards that would do nothing.
//
// [Read] gathers the names that a team's settings and rules mention, and finds the values that a field can never have.
// [Names.Compare] later holds those names against the tools and callers that a server has seen.
package lint

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Place is a line of Rego, or else a value in the settings.
type Place struct {
	File    string
	Line    int
	Setting []string // keys and list indexes
}

func (p Place) String() string {
	if p.File == "" {
		return "settings." + strings.Join(p.Setting, ".")
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Finding is a guard that may do nothing.
type Finding struct {
	Place
	Message string
	// Mistake is false for what may be meant, such as a tool that an app does not list yet.
	Mistake bool
}

// Policy is compiled rules with their data.
type Policy struct {
	Compiler *ast.Compiler
	Modules  []*ast.Module // the compiled ones to read
	Data     map[string]any
	// StageOf names the stage that asks a rule. It is "" for a helper.
	StageOf func(*ast.Rule) string
}

// Names is what a policy mentions. It never changes.
type Names struct {
	mentions []mention
	slips    findings        // the faults that need nothing seen, and yet load
	expected []string        // the setting known_names
	made     map[kind][]name // the marks and look-ups that rules make
	// caught has the tests by which a rule stops a call that lacks a value, by the value's path.
	caught map[string][]*scope
}

// Read also returns the values that can never fit, with which the policy must not load.
func Read(p Policy) (*Names, []Finding) {
	r := &reader{
		Policy: p, names: &Names{made: map[kind][]name{}, caught: map[string][]*scope{}},
		data: map[string]*ast.Term{}, reached: map[*ast.Rule]bool{}, mentioned: map[sharedName]bool{},
	}
	r.readSettings()
	r.readRules()
	r.readLookups()
	return r.names, r.impossible.list
}

// IsEmpty reports whether there is nothing to compare.
func (n *Names) IsEmpty() bool { return len(n.mentions)+len(n.slips.list) == 0 }

type reader struct {
	Policy
	names      *Names
	impossible findings

	data      map[string]*ast.Term // converted, by reference
	reached   map[*ast.Rule]bool
	mentioned map[sharedName]bool
	visits    int // of helpers, for the rule in hand
}

// kind is what a name stands for, as a message calls it.
type kind string

const (
	upstreamKind   kind = "upstream"
	profileKind    kind = "profile"
	toolKind       kind = "tool"
	riskKind       kind = "risk"
	operationKind  kind = "operation"
	argumentKind   kind = "argument"
	annotationKind kind = "annotation"
	callerKind     kind = "caller"
	groupKind      kind = "group"
	emailKind      kind = "address"
	attributeKind  kind = "attribute"
	issuerKind     kind = "issuer"
	sourceKind     kind = "source"
	markKind       kind = "mark"
	lookupKind     kind = "look-up"
)

// name is a text to be equal to, or a pattern.
type name struct {
	text    string
	pattern *regexp.Regexp // nil for a plain name
	isGlob  bool           // only * is special in its text
	// selector is true where the settings' way of matching applies, which also takes a tool's name with its prefix.
	selector bool
}

func glob(text string) name {
	n := name{text: text, isGlob: true}
	if strings.Contains(text, "*") {
		n.pattern, _ = regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + `$`) // if it is not UTF-8, nothing fits
	}
	return n
}

func selector(text string) name {
	n := glob(text)
	n.selector = true
	return n
}

func (n name) fits(text string) bool {
	if n.pattern != nil {
		return n.pattern.MatchString(text)
	}
	return n.text == text
}

// mention is one name at one place.
type mention struct {
	name
	kind   kind
	at     Place
	scope  *scope
	prefix string   // that stands before the name where it is written, such as group:
	beside []string // the list that it is in
	// optional is for a name that may well be something else's, so that only a near miss counts.
	optional bool
	use      argumentUse
}

// scope is what an entry or a rule's body says about the calls that it is for. It takes from its parent what it does not say.
type scope struct {
	parent      *scope
	tools       []name
	upstreams   []name
	otherMethod bool
	present     []string // the paths of the values that it has tested for
}

func (s *scope) nearest(of func(*scope) []name) []name {
	for ; s != nil; s = s.parent {
		if names := of(s); len(names) > 0 {
			return names
		}
	}
	return nil
}

func (s *scope) any(holds func(*scope) bool) bool {
	return s != nil && (holds(s) || s.parent.any(holds))
}

func toolsOf(s *scope) []name     { return s.tools }
func upstreamsOf(s *scope) []name { return s.upstreams }

// maxFindings is more than anyone mends in one go.
const maxFindings = 200

// findings leaves out repeats.
type findings struct {
	list []Finding
	has  map[string]bool
}

func (f *findings) add(at Place, mistake bool, format string, args ...any) {
	found := Finding{Place: at, Message: fmt.Sprintf(format, args...), Mistake: mistake}
	if f.has == nil {
		f.has = map[string]bool{}
	}
	if key := at.String() + found.Message; !f.has[key] {
		f.has[key], f.list = true, append(f.list, found)
	}
}
