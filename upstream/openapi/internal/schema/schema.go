// Package schema turns the schemas of Swagger 2.0 and OpenAPI 3 into finite JSON Schema 2020-12 without references.
//
// What is flawed, or too large, is left for the app to check. So the result
// may allow more than the document does, but never less.
package schema

import (
	"cmp"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
)

// Schema describes one value of a request.
type Schema struct {
	Description string
	Types       []string // any if empty; null is not among them
	Properties  []Property
	Items       *Schema
	File        bool // the value is a file's content, given as fileForms
	XML         XML

	nullable, readOnly bool
	enum               [][]byte
	required           []string
	closed             bool    // to further properties
	additional         *Schema // of those
	prefixItems        []*Schema
	choices            [][]*Schema // the value fits one schema of each list
	keywords           wire.Object // those that are passed on as they are
}

// Property is one member of an object.
type Property struct {
	Name string
	*Schema
}

// XML is how a value is written as XML.
type XML struct {
	Name, Prefix, Namespace string
	Attribute, Wrapped      bool
}

// Object returns the schema of an object that has only these properties.
func Object(properties []Property, required []string) *Schema {
	return &Schema{Types: []string{"object"}, Properties: properties, required: required, closed: true}
}

// Is reports whether the schema names a type, or has the keywords of one.
func (s *Schema) Is(name string) bool { return slices.Contains(s.types(), name) }

// Branches returns the schema itself and all its alternatives.
func (s *Schema) Branches() []*Schema {
	all := []*Schema{s}
	for _, branch := range slices.Concat(s.choices...) {
		all = append(all, branch.Branches()...)
	}
	return all
}

func (s *Schema) types() []string {
	switch {
	case len(s.Types) > 0 || len(s.choices) > 0:
		return s.Types
	case len(s.Properties) > 0:
		return []string{"object"}
	case s.Items != nil:
		return []string{"array"}
	}
	return nil
}

// merge adds what another schema says of the same value. Where the two disagree, s wins.
func (s *Schema) merge(other *Schema) *Schema {
	if s == nil || other == nil {
		return cmp.Or(s, other)
	}
	if len(s.Types) == 0 {
		s.Types = other.Types
	}
	if s.enum == nil {
		s.enum = other.enum
	}
	if s.prefixItems == nil {
		s.prefixItems = other.prefixItems
	}
	// Authors close each part of an allOf, though strictly no object could then fit.
	s.closed = s.closed && len(other.Properties) == 0 || other.closed && len(s.Properties) == 0
	s.Description, s.XML = cmp.Or(s.Description, other.Description), cmp.Or(s.XML, other.XML)
	s.File, s.nullable, s.readOnly = s.File || other.File, s.nullable || other.nullable, s.readOnly || other.readOnly
	s.Items, s.additional = s.Items.merge(other.Items), s.additional.merge(other.additional)
	s.required, s.choices = append(s.required, other.required...), append(s.choices, other.choices...)
	own := make(map[string]*Schema, len(s.Properties))
	for _, property := range s.Properties {
		own[property.Name] = property.Schema
	}
	for _, property := range other.Properties {
		if twin := own[property.Name]; twin != nil {
			twin.merge(property.Schema)
		} else {
			s.Properties = append(s.Properties, property)
		}
	}
	for _, keyword := range other.keywords {
		if s.keywords.Get(keyword.Name()) == nil {
			s.keywords = append(s.keywords, keyword)
		}
	}
	return s
}

const fileForms = `[{"type":"string","description":"The file's text."},{"type":"object","properties":{` +
	`"text":{"type":"string"},"base64":{"type":"string","description":"In place of text, for a binary file."},` +
	`"filename":{"type":"string"},"content_type":{"type":"string"}},"additionalProperties":false}]`

// JSON encodes the schema.
func (s *Schema) JSON() []byte {
	var out wire.Object
	if s.Description != "" {
		out = out.With("description", wire.Quote(s.Description))
	}
	if s.File {
		return out.With("anyOf", []byte(fileForms)).Bytes()
	}
	switch types := s.types(); {
	case len(types) == 0:
	case s.nullable && types[0] != "null":
		out = out.With("type", wire.Strings(append(slices.Clip(types), "null")))
	case len(types) == 1:
		out = out.With("type", wire.Quote(types[0]))
	default:
		out = out.With("type", wire.Strings(types))
	}
	if enum := s.enum; enum != nil {
		if s.nullable && !slices.ContainsFunc(enum, wire.IsNull) {
			enum = append(slices.Clip(enum), []byte("null"))
		}
		out = out.With("enum", wire.Array(enum))
	}
	return slices.Concat(out, s.keywords, s.objectKeywords(), s.arrayKeywords(), s.choiceKeywords()).Bytes()
}

// objectKeywords leaves out the properties that only the app sets.
func (s *Schema) objectKeywords() (out wire.Object) {
	var properties wire.Object
	settled := map[string]bool{}
	for _, property := range s.Properties {
		if settled[property.Name] = property.readOnly; !property.readOnly {
			properties = append(properties, wire.Object{}.With(property.Name, property.JSON())...)
		}
	}
	if len(properties) > 0 || s.closed {
		out = out.With("properties", properties.Bytes())
	}
	var required []string
	for _, name := range s.required {
		if !settled[name] {
			required, settled[name] = append(required, name), true
		}
	}
	if required != nil {
		out = out.With("required", wire.Strings(required))
	}
	switch {
	case s.closed && len(properties) == len(s.Properties) && len(s.choices) == 0:
		out = out.With("additionalProperties", []byte("false"))
	case s.additional != nil && len(s.choices) == 0:
		out = out.With("additionalProperties", s.additional.JSON())
	}
	return out
}

func (s *Schema) arrayKeywords() (out wire.Object) {
	if s.prefixItems != nil {
		out = out.With("prefixItems", list(s.prefixItems))
	}
	switch {
	case s.Items != nil:
		out = out.With("items", s.Items.JSON())
	case s.Is("array"):
		out = out.With("items", wire.EmptyObject) // OpenAI's API refuses an array without
	}
	return out
}

func (s *Schema) choiceKeywords() wire.Object {
	var all [][]byte
	for _, branches := range s.choices {
		if s.nullable {
			branches = append(slices.Clip(branches), &Schema{Types: []string{"null"}})
		}
		choice := wire.Object{}.With("anyOf", list(branches))
		if len(s.choices) == 1 {
			return choice
		}
		all = append(all, choice.Bytes())
	}
	if all == nil {
		return nil
	}
	return wire.Object{}.With("allOf", wire.Array(all))
}

func list(schemas []*Schema) []byte {
	encoded := make([][]byte, len(schemas))
	for i, s := range schemas {
		encoded[i] = s.JSON()
	}
	return wire.Array(encoded)
}
