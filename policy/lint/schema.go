package lint

import (
	"slices"
	"strconv"
	"strings"
)

// maxSchemaParts bounds the references and alternatives that are followed for one value. They may form a loop.
const maxSchemaParts = 200

// schema is one part of a tool's JSON Schema.
type schema struct{ keywords, root map[string]any }

func (s schema) part(value any) schema {
	keywords, _ := value.(map[string]any)
	return schema{keywords, s.root}
}

func (s schema) object(keyword string) map[string]any { return s.part(s.keywords[keyword]).keywords }

func (s schema) list(keyword string) []any {
	list, _ := s.keywords[keyword].([]any)
	return list
}

// parts returns a schema with what it refers to, and with what stands under the given keywords.
func (s schema) parts(keywords ...string) []schema {
	all := []schema{s}
	for i := 0; i < len(all) && len(all) < maxSchemaParts; i++ {
		if ref, isRef := all[i].keywords["$ref"].(string); isRef {
			target := schema{s.root, s.root}
			for _, key := range strings.Split(ref, "/")[1:] {
				target = s.part(target.keywords[strings.NewReplacer("~1", "/", "~0", "~").Replace(key)])
			}
			all = append(all, target)
		}
		for _, keyword := range keywords {
			for _, each := range all[i].list(keyword) {
				all = append(all, s.part(each))
			}
		}
	}
	return all
}

func allParts(schemas []schema) (all []schema) {
	for _, s := range schemas[:min(len(schemas), maxSchemaParts)] {
		all = append(all, s.parts("allOf", "anyOf", "oneOf")...)
	}
	return all
}

// miss is where a path leaves a schema.
type miss struct {
	depth  int
	keys   []string // that the schema has there
	isList bool
	isOpen bool // it takes other keys too
}

// follow returns the schemas of the value at a path.
func (s schema) follow(path []string, ignoreCase bool) ([]schema, miss) {
	at := []schema{s}
	for depth, key := range path {
		var next []schema
		missed := miss{depth: depth}
		_, notIndex := strconv.Atoi(key)
		for _, part := range allParts(at) {
			for property, value := range part.object("properties") {
				if missed.keys = append(missed.keys, property); key == "*" || key == property || ignoreCase && strings.EqualFold(key, property) {
					next = append(next, s.part(value))
				}
			}
			if items := part.keywords["items"]; items != nil && (key == "*" || notIndex == nil) {
				next = append(next, s.part(items))
			} else if items != nil {
				missed.isList = true
			}
			others := part.keywords["additionalProperties"]
			missed.isOpen = missed.isOpen || others != nil && others != false || part.keywords["patternProperties"] != nil
		}
		if next == nil {
			missed.isOpen = missed.isOpen || key == "*" || depth > 0 && missed.keys == nil && !missed.isList
			return nil, missed
		}
		at = next
	}
	return at, miss{}
}

// requires reports whether every call has the value at a path, given the elements that its last * stands for.
func (s schema) requires(path []string) bool {
	at := []schema{s}
	for i, key := range slices.Backward(path) {
		if key == "*" {
			at, _ = s.follow(path[:i+1], false)
			path = path[i+1:]
			break
		}
	}
	for _, key := range path {
		var next []schema
		required := false
		for _, outer := range at {
			for _, part := range outer.parts("allOf") {
				required, next = required || slices.Contains(part.list("required"), any(key)), append(next, s.part(part.object("properties")[key]))
			}
		}
		if at = next[:min(len(next), maxSchemaParts)]; !required {
			return false
		}
	}
	return true
}

// valuesOf returns the types that a value may have, and the texts that it may be. Each is nil where that is open.
func valuesOf(schemas []schema) (types, choices []string) {
	anyText := false
	for _, part := range allParts(schemas) {
		own := append(slices.Clone(part.list("type")), part.keywords["type"])
		listed := append(slices.Clone(part.list("enum")), part.keywords["const"])
		isWrapper := slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf"}, func(keyword string) bool { return part.keywords[keyword] != nil })
		if part.keywords["type"] == nil && !isWrapper || len(schemas) > maxSchemaParts {
			return nil, nil
		}
		for _, each := range own {
			if name, isName := each.(string); isName && name != "null" {
				types = append(types, strings.Replace(name, "integer", "number", 1))
				anyText = anyText || name == "string" && len(listed) == 1 && listed[0] == nil
			}
		}
		for _, each := range listed {
			if text, isText := each.(string); isText {
				choices = append(choices, text)
			}
		}
	}
	if anyText {
		choices = nil
	}
	return slices.Compact(slices.Sorted(slices.Values(types))), slices.Compact(slices.Sorted(slices.Values(choices)))
}
