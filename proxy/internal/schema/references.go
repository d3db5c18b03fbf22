package schema

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// references turns each $ref into one to a numbered definition, so that the validator meets no ids, anchors or other documents:
// https://json-schema.org/draft/2020-12/json-schema-core#section-8.2
type references struct {
	root     source
	named    map[string]source // by absolute URI, with a fragment for an anchor
	unlinked []reference
}

type reference struct {
	in      *subschemaRepair
	keyword string
}

var (
	escapeStep   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeStep = strings.NewReplacer("~1", "/", "~0", "~")
)

// below returns a value inside the source.
func (s source) below(value any, steps ...string) source {
	inner := source{value, s.pointer, s.ownBase()}
	for _, step := range steps {
		inner.pointer += "/" + escapeStep.Replace(step)
	}
	return inner
}

// id returns the $id, or draft 4's id.
func (s source) id() string {
	object, _ := s.value.(map[string]any)
	if id, ok := object["$id"].(string); ok {
		return id
	}
	id, _ := object["id"].(string)
	return id
}

func (s source) ownBase() *url.URL {
	id, _, _ := strings.Cut(s.id(), "#")
	if base, err := s.base.Parse(id); id != "" && err == nil {
		return base
	}
	return s.base
}

// A dynamic reference is taken as a plain one. They differ only where a schema extends another document.
func (s *subschemaRepair) noteReferences() (found bool) {
	for _, keyword := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
		if s.written[keyword] != nil {
			s.unlinked, found = append(s.unlinked, reference{s, keyword}), true
		}
	}
	return found
}

// linkReferences repairs what is referred to, which may bring more references, and returns the definitions.
func (r *repairer) linkReferences() map[string]any {
	definitions, names := map[string]any{}, map[*node]string{}
	for i := 0; i < len(r.unlinked); i++ {
		s, keyword := r.unlinked[i].in, r.unlinked[i].keyword
		var target *node
		if text, ok := s.written[keyword].(string); ok {
			if found, ok := r.find(text, s.from.ownBase()); ok {
				target = r.subschema(found)
			}
		}
		if target == nil || target.anyInPlace(map[*node]bool{}, func(n *node) bool { return n == s.n }) {
			s.flawed(keyword, "leads nowhere, outside the schema, or only back to itself")
			s.n.lostMembers = true
			continue
		}
		if names[target] == "" {
			names[target] = strconv.Itoa(len(names))
			definitions[names[target]] = target.schema
		}
		s.n.adopt(target, true)
		s.also(map[string]any{"$ref": "#/$defs/" + names[target]})
	}
	return definitions
}

func (r *references) find(ref string, base *url.URL) (source, bool) {
	if r.named == nil {
		r.named = map[string]source{}
		r.index(r.root)
	}
	address, fragment, _ := strings.Cut(ref, "#")
	if decoded, err := url.PathUnescape(fragment); err == nil {
		fragment = decoded
	}
	uri, err := base.Parse(address)
	switch {
	case err != nil:
		return source{}, false
	case address == "":
		uri = base
	}
	if fragment != "" && fragment[0] != '/' {
		found, ok := r.named[uri.String()+"#"+fragment]
		return found, ok
	}
	document, known := r.named[uri.String()]
	if found, ok := document.follow(fragment); known && ok {
		return found, true
	}
	if address == "" { // generators give a part an id, and still mean the whole by "#"
		return r.root.follow(fragment)
	}
	return source{}, false
}

func (r *references) index(s source) {
	name := func(uri string) {
		if _, taken := r.named[uri]; !taken {
			r.named[uri] = s
		}
	}
	switch value := s.value.(type) {
	case map[string]any:
		base := s.ownBase().String()
		name(base)
		_, oldAnchor, _ := strings.Cut(s.id(), "#")
		for _, anchor := range []any{oldAnchor, value["$anchor"], value["$dynamicAnchor"]} {
			if anchor, _ := anchor.(string); anchor != "" {
				name(base + "#" + anchor)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			r.index(s.below(value[key], key))
		}
	case []any:
		for i, element := range value {
			r.index(s.below(element, strconv.Itoa(i)))
		}
	}
}

// follow takes a JSON pointer.
func (s source) follow(pointer string) (source, bool) {
	for _, step := range strings.Split(pointer, "/")[1:] {
		step = unescapeStep.Replace(step)
		object, _ := s.value.(map[string]any)
		next := object[step]
		list, _ := s.value.([]any)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			next = list[i]
		}
		if next == nil {
			return source{}, false
		}
		s = s.below(next, step)
	}
	return s, true
}
