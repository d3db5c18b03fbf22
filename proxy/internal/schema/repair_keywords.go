package schema

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
)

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
	// Generators write "anything or null" so, when they drop the empty branch.
	if reflect.DeepEqual(s.written["anyOf"], []any{map[string]any{"type": "null"}}) {
		s.flawed("anyOf", "has lost every branch but null")
	} else if branches, _ := s.list("anyOf", true); branches != nil {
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
