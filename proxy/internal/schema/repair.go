package schema

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
)

// repaired is a schema of any draft, or of OpenAPI, rewritten as valid draft 2020-12.
// What made no sense is left out, so it never refuses what its author meant to allow.
type repaired struct {
	document   any
	flaws      []string
	refers     bool
	backtracks bool // a pattern needs the backtracking engine
}

type repairer struct {
	repaired
	mayBacktrack bool
	oldDraft     bool             // draft 7 or earlier, where a $ref hides the keywords beside it
	nodes        map[string]*node // by JSON pointer
	references
	lastSteps []func() // run once every node knows whether it is loose
}

// source is a subschema as the app wrote it.
type source struct {
	value   any
	pointer string
	base    *url.URL // of the schema around it
}

// node is a repaired subschema.
type node struct {
	schema   any            // a boolean, keywords, or a wrapper around them
	keywords map[string]any // nil for a boolean
	parents  []*node
	inPlace  []*node // the children that describe the same value
	// loose says that a check was left out here or below. Such a node matches too
	// much, which under not, oneOf or if would refuse good arguments.
	loose bool
	// lostMembers says that it no longer names every property and item that it did.
	lostMembers bool
}

var oldDraft = regexp.MustCompile(`/draft-0\d/`)

func repair(document any, mayBacktrack bool) repaired {
	top, _ := document.(map[string]any)
	dialect, _ := top["$schema"].(string)
	r := &repairer{mayBacktrack: mayBacktrack, oldDraft: oldDraft.MatchString(dialect), nodes: map[string]*node{}}
	r.root = source{value: document, base: &url.URL{Scheme: "postern", Path: "/inputSchema"}}
	root := r.subschema(r.root)
	definitions := r.linkReferences()
	for _, step := range r.lastSteps {
		step()
	}
	if r.document, r.refers = root.schema, len(definitions) > 0; r.refers {
		r.document = map[string]any{"allOf": []any{root.schema}, "$defs": definitions}
	}
	return r.repaired
}

func (r *repairer) subschema(from source) *node {
	if n := r.nodes[from.pointer]; n != nil {
		return n
	}
	n := &node{schema: true}
	r.nodes[from.pointer] = n
	written, isObject := asObject(from.value)
	switch allowed, isBool := from.value.(bool); {
	case isBool:
		n.schema = allowed
	case !isObject && from.value != nil:
		r.flaw(n, from.pointer, "is not a schema")
	case len(written) > 0:
		n.keywords = map[string]any{}
		n.schema = n.keywords
		(&subschemaRepair{r, n, from, written}).run()
	}
	return n
}

// asObject takes [] for {}, since PHP writes both alike.
func asObject(value any) (map[string]any, bool) {
	if list, isList := value.([]any); isList {
		return nil, len(list) == 0
	}
	object, ok := value.(map[string]any)
	return object, ok
}

func (r *repairer) flaw(n *node, pointer, what string) {
	if len(r.flaws) < maxProblems {
		r.flaws = append(r.flaws, fmt.Sprintf("#%.*s %s", maxTextRunes, pointer, what))
	}
	n.loosen()
}

func (n *node) loosen() {
	if !n.loose {
		n.loose = true
		for _, parent := range n.parents {
			parent.loosen()
		}
	}
}

func (n *node) adopt(child *node, inPlace bool) {
	child.parents = append(child.parents, n)
	if inPlace {
		n.inPlace = append(n.inPlace, child)
	}
	if child.loose {
		n.loosen()
	}
}

// anyInPlace tries the node and all that describe the same value.
func (n *node) anyInPlace(seen map[*node]bool, match func(*node) bool) bool {
	if seen[n] {
		return false
	}
	seen[n] = true
	return match(n) || slices.ContainsFunc(n.inPlace, func(child *node) bool { return child.anyInPlace(seen, match) })
}

// subschemaRepair copies the keywords of one subschema that check something. Annotations
// are left behind, and so is format: apps disagree on it, and the standard takes it as a note.
type subschemaRepair struct {
	*repairer
	n       *node
	from    source
	written map[string]any
}

func (s *subschemaRepair) run() {
	if hasRef := s.noteReferences(); !hasRef || !s.oldDraft {
		s.copyTypes()
		s.copyBounds()
		s.copyObject()
		s.copyArray()
		s.copyLogic()
	}
	s.allowNull()
}

func (s *subschemaRepair) flawed(keyword, what string) {
	s.flaw(s.n, s.from.pointer+"/"+keyword, what)
}

func (s *subschemaRepair) child(inPlace bool, value any, steps ...string) *node {
	child := s.subschema(s.from.below(value, steps...))
	s.n.adopt(child, inPlace)
	return child
}

// copyOne copies a keyword that holds one subschema. Here as everywhere, null counts as absent.
func (s *subschemaRepair) copyOne(keyword string, inPlace bool) *node {
	if s.written[keyword] == nil {
		return nil
	}
	child := s.child(inPlace, s.written[keyword], keyword)
	s.n.keywords[keyword] = child.schema
	return child
}

// list repairs a keyword that holds a list of subschemas.
func (s *subschemaRepair) list(keyword string, inPlace bool) (repaired []any, children []*node) {
	written, _ := s.written[keyword].([]any)
	if len(written) == 0 && s.written[keyword] != nil {
		s.flawed(keyword, "is not a list of schemas")
		s.n.lostMembers = true
	}
	for i, value := range written {
		child := s.child(inPlace, value, keyword, strconv.Itoa(i))
		repaired, children = append(repaired, child.schema), append(children, child)
	}
	return repaired, children
}

// copyMap copies a keyword that holds named subschemas or, for a dependency, lists of names.
func (s *subschemaRepair) copyMap(keyword string, dependency bool) map[string]any {
	written, isObject := asObject(s.written[keyword])
	if !isObject && s.written[keyword] != nil {
		s.flawed(keyword, "is not an object")
		s.n.lostMembers = true
	}
	copied := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		switch needed, areNames := asNames(written[name]); {
		case keyword == "patternProperties" && !s.usablePattern(keyword, name):
			s.n.lostMembers = true
		case dependency && areNames:
			copied[name] = map[string]any{"required": needed}
		default:
			copied[name] = s.child(dependency, written[name], keyword, name).schema
		}
	}
	if len(copied) > 0 {
		s.n.keywords[keyword] = copied
	}
	return copied
}

func (s *subschemaRepair) copyObject() {
	properties, patterns := s.copyMap("properties", false), s.copyMap("patternProperties", false)
	for _, keyword := range []string{"dependencies", "dependentRequired", "dependentSchemas"} {
		if dependent := s.copyMap(keyword, true); len(dependent) > 0 {
			delete(s.n.keywords, keyword)
			s.also(map[string]any{"dependentSchemas": dependent})
		}
	}
	s.copyOne("propertyNames", false)
	if !s.n.lostMembers {
		s.copyOne("additionalProperties", false)
	}
	s.copyRequired(func(name string) bool {
		return properties[name] == nil && len(patterns) == 0 && s.n.keywords["additionalProperties"] == false
	})
}

// also adds a schema that must match too.
func (s *subschemaRepair) also(schemas ...any) {
	if all, _ := s.n.keywords["allOf"].([]any); len(schemas) > 0 {
		s.n.keywords["allOf"] = append(all, schemas...)
	}
}

func (s *subschemaRepair) copyArray() {
	tuple, rest := "prefixItems", "items"
	if items, isList := s.written["items"].([]any); isList && len(items) > 0 { // before 2020
		tuple, rest = "items", "additionalItems"
	}
	prefix, _ := s.list(tuple, false)
	if prefix != nil {
		s.n.keywords["prefixItems"] = prefix
	}
	if s.written[rest] != nil && (prefix != nil || s.written[tuple] == nil) {
		s.n.keywords["items"] = s.child(false, s.written[rest], rest).schema
	}
	if contains := s.copyOne("contains", false); contains != nil {
		s.ifLoose([]*node{contains}, func() { delete(s.n.keywords, "maxContains") })
	}
}

func (s *subschemaRepair) ifLoose(children []*node, step func()) {
	s.lastSteps = append(s.lastSteps, func() {
		if slices.ContainsFunc(children, func(n *node) bool { return n.loose }) {
			step()
		}
	})
}

func (s *subschemaRepair) copyLogic() {
	keywords := s.n.keywords
	all, _ := s.list("allOf", true)
	s.also(all...)
	if branches, _ := s.list("anyOf", true); branches != nil {
		keywords["anyOf"] = branches
	}
	if branches, children := s.list("oneOf", true); branches != nil && s.written["discriminator"] != nil {
		s.also(map[string]any{"anyOf": branches}) // in OpenAPI a property picks the branch, so they may overlap
	} else if branches != nil {
		keywords["oneOf"] = branches
		s.ifLoose(children, func() {
			delete(keywords, "oneOf")
			s.also(map[string]any{"anyOf": branches})
		})
	}
	if not := s.copyOne("not", true); not != nil {
		s.ifLoose([]*node{not}, func() { delete(keywords, "not") })
	}
	if condition := s.copyOne("if", true); condition != nil {
		then, otherwise := s.copyOne("then", true), s.copyOne("else", true)
		// A loose condition is certain only when it fails. When it holds, either branch may be the right one.
		s.ifLoose([]*node{condition}, func() {
			if then != nil {
				keywords["then"] = map[string]any{"anyOf": []any{then.schema, schemaOf(otherwise)}}
			}
		})
	}
	for _, keyword := range []string{"unevaluatedProperties", "unevaluatedItems"} {
		if s.copyOne(keyword, false) != nil {
			s.lastSteps = append(s.lastSteps, func() {
				if s.n.anyInPlace(map[*node]bool{}, func(n *node) bool { return n.lostMembers || n.loose && n.keywords == nil }) {
					delete(keywords, keyword)
				}
			})
		}
	}
}

func schemaOf(n *node) any {
	if n == nil {
		return true
	}
	return n.schema
}
