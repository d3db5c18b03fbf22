package policy

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"
)

// In lib/match.rego, _shortlist returns a whole list of the settings, and Rego then judges each entry. For a long
// list, an index stands in for that function, and leaves out the entries whose selectors cannot fit.
// The cache notes which entries were left, not the name and the caller, so all the tools that no
// entry names share one evaluation.

// minIndexed is how many patterns a list needs for an index to pay.
const minIndexed = 16

var (
	shortlistRule = ast.MustParseRef("data.postern.lib.match._shortlist")

	// What each selector is compared with.
	upstreamFields = []string{"upstream.name"}
	callerFields   = []string{"caller.id", "caller.groups", "caller.email"}
	toolFields     = []string{"tool.name", "action.name"}

	shortlistFromIndex = register("shortlist", types.NewFunction(types.Args(types.A, types.S, types.S, types.A), types.A),
		func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			e := call.Context.Value(evaluationKey{}).(*evaluation)
			index := e.set.shortlists.of(operands[0], textOf(operands[1]), textOf(operands[2]))
			if index == nil {
				return yield(operands[0])
			}
			e.reads = appendNew(e.reads, index.field)
			return yield(index.shortlist(e.document, elementsOf(operands[3])))
		})
)

// useShortlists puts the index in the function's place, unless a team has changed what the index takes
// for granted: how the shipped selectors work, and that the input and the data are the real ones.
func useShortlists(compiler *ast.Compiler) {
	standIns := compiler.GetRulesExact(shortlistRule)
	for name, module := range compiler.Modules {
		if pkg := module.Package.Path.String(); !isShipped(name) && (pkg == "data.postern.lib.match" || pkg == "data.postern.lib.email") {
			return
		}
		for _, rule := range module.Rules {
			hasWith := false
			ast.WalkWiths(rule, func(*ast.With) bool { hasWith = true; return true })
			if hasWith && slices.ContainsFunc(rulesUsedBy(compiler, []*ast.Rule{rule}), func(used *ast.Rule) bool { return slices.Contains(standIns, used) }) {
				return
			}
		}
	}
	eachBranch(compiler, func(rule *ast.Rule) {
		ast.WalkExprs(rule.Body, func(expr *ast.Expr) bool {
			if expr.IsCall() && expr.Operator().Equal(shortlistRule) {
				expr.Terms.([]*ast.Term)[0] = ast.NewTerm(shortlistFromIndex.Ref())
			}
			return false
		})
	})
}

// fieldsShortlisted is what [fieldsRead] would be for the function, if it were written as the index works.
func fieldsShortlisted(rule *ast.Rule) (indexes []*ast.Term) {
	if !rule.Module.Package.Path.Extend(rule.Head.Ref()).Equal(shortlistRule) {
		return nil
	}
	for i, f := range fields {
		if slices.Contains(slices.Concat(upstreamFields, callerFields, toolFields), f.name) {
			indexes = append(indexes, ast.InternedTerm(i))
		}
	}
	return indexes
}

// shortlists holds the indexes of one policy, each made when it is first needed.
type shortlists struct {
	lists    map[*ast.Array]bool // those of the settings, as the store has them
	prefixes map[string]string
	made     sync.Map // of *entryIndex, by shortlistKey
}

type shortlistKey struct {
	list        *ast.Array
	has, naming string
}

func newShortlists(settings any, prefixes map[string]string) *shortlists {
	s := &shortlists{lists: map[*ast.Array]bool{}, prefixes: prefixes}
	if object, ok := settings.(ast.Object); ok {
		for _, key := range object.Keys() {
			if list, ok := object.Get(key).Value.(*ast.Array); ok {
				s.lists[list] = true
			}
		}
	}
	return s
}

// of returns nil for a list that is to be used whole.
func (s *shortlists) of(entries *ast.Term, has, naming string) *entryIndex {
	list, _ := entries.Value.(*ast.Array)
	if !s.lists[list] {
		return nil
	}
	key := shortlistKey{list, has, naming}
	index, found := s.made.Load(key)
	if !found {
		index, _ = s.made.LoadOrStore(key, newEntryIndex(elementsOf(entries), has, naming, s.prefixes))
	}
	return index.(*entryIndex)
}

// entryIndex finds the entries that may apply to a request. It may find too many, but never too few.
type entryIndex struct {
	entries                   []*ast.Term
	upstreams, callers, tools patternIndex
	field                     *field // for the cache, with the names of all the fields that it is worked out from
}

// newEntryIndex takes the entries that have one key, if that is given, and looks for the tool under another.
func newEntryIndex(entries []*ast.Term, has, naming string, prefixes map[string]string) *entryIndex {
	patterns := 0
	for _, entry := range entries {
		for _, key := range []string{"upstreams", "callers", "tools", "allow", "deny"} {
			patterns += len(elementsOf(member(entry, key)))
		}
	}
	if patterns < minIndexed {
		return nil
	}
	x := &entryIndex{entries: slices.DeleteFunc(slices.Clone(entries), func(entry *ast.Term) bool { return has != "" && member(entry, has) == nil })}
	distinctPrefixes := slices.Compact(slices.Sorted(maps.Values(prefixes)))
	x.upstreams = indexPatterns(x.entries, "upstreams", func(wanted string) []string { return []string{wanted} })
	x.callers = indexPatterns(x.entries, "callers", func(wanted string) []string { return []string{wanted} })
	x.tools = indexPatterns(x.entries, naming, func(wanted string) []string { return ownNamePatterns(wanted, distinctPrefixes) })
	x.field = &field{appendKey: x.appendChosen}
	for _, selector := range []struct {
		index  patternIndex
		fields []string
	}{{x.upstreams, upstreamFields}, {x.callers, callerFields}, {x.tools, toolFields}} {
		if selector.index.selects() {
			x.field.name += strings.Join(selector.fields, " ") + " "
		}
	}
	return x
}

// appendChosen appends a bit for each entry.
func (x *entryIndex) appendChosen(key []byte, d *document) []byte {
	start, size := len(key), len(x.upstreams.always)
	key = append(append(append(key, x.upstreams.always...), x.callers.always...), x.tools.always...)
	byUpstream, byCaller, byTool := key[start:start+size], key[start+size:start+2*size], key[start+2*size:]
	x.upstreams.mark(byUpstream, d.Upstream.Name)
	if x.callers.selects() {
		x.callers.mark(byCaller, d.Caller.ID)
		x.callers.mark(byCaller, "email:"+d.Caller.Email)
		for _, group := range d.Caller.Groups {
			x.callers.mark(byCaller, "group:"+group)
		}
	}
	if x.tools.mark(byTool, d.Tool.Name); d.Action.Name != d.Tool.Name {
		x.tools.mark(byTool, d.Action.Name)
	}
	for i := range size {
		byUpstream[i] &= byCaller[i] & byTool[i]
	}
	return key[:start+size]
}

// shortlist keeps the entries' order. One that fits another name of the tool stays for every
// caller, since the cache knows only those names and what appendChosen gives.
func (x *entryIndex) shortlist(d *document, otherNames []*ast.Term) *ast.Term {
	chosen := bitset(x.appendChosen(nil, d))
	for _, name := range otherNames {
		x.tools.mark(chosen, textOf(name))
	}
	var kept []*ast.Term
	for i, entry := range x.entries {
		if chosen.has(i) {
			kept = append(kept, entry)
		}
	}
	return ast.ArrayTerm(kept...)
}
