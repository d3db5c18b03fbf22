package schema

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

const (
	usualBytes = 24 << 10
	// MaxBytes bounds a schema that is large even without what is nested in it.
	MaxBytes = 1 << 20

	nodeBytes       = 24 // about what a schema takes, apart from its texts
	maxNesting      = 48
	maxDefaultBytes = 1 << 10
)

// detail is how much of a schema is kept.
type detail struct {
	depth      int // of the deepest value whose members are described
	prose      int // of the deepest value that keeps its description
	proseRunes int
	bytes      int
}

// details are tried in order. Words go before structure does.
var details = []detail{
	{16, 16, 1000, usualBytes}, {16, 16, 160, usualBytes}, {16, 1, 160, usualBytes}, {6, 1, 160, usualBytes},
	{4, 1, 160, usualBytes}, {3, 1, 160, usualBytes}, {2, 1, 160, usualBytes}, {1, 1, 160, MaxBytes},
}

// Converter reads the schemas of one tool.
type Converter struct {
	root *tree.Node
	detail
	left   int
	files  bool
	open   []*tree.Node
	broken error
}

// Fit calls build with less and less detail, until its schema is small enough for a model to read.
// It returns nil if none is. The error is a reference that led nowhere, and so allows any value.
func Fit(document *tree.Node, build func(*Converter) *Schema) (*Schema, error) {
	for _, detail := range details {
		c := &Converter{root: document, detail: detail, left: detail.bytes}
		if built := build(c); c.left >= 0 {
			return built, c.broken
		}
	}
	return nil, nil
}

// Convert reads the schema of one argument. With files, binary strings are taken as files.
func (c *Converter) Convert(n *tree.Node, description string, files bool) *Schema {
	c.files = files
	s := c.convert(n, 0)
	s.Description, s.readOnly = cmp.Or(c.words(description, 0), s.Description), false
	return s
}

func (c *Converter) convert(n *tree.Node, depth int) *Schema {
	s := &Schema{}
	if c.left -= nodeBytes; c.left < 0 || n.Kind() != tree.Map {
		return s
	}
	c.readOwn(s, n, depth)
	if len(c.open) >= maxNesting || slices.Contains(c.open, n) { // it contains itself
		return s.outline(n)
	}
	c.open = append(c.open, n)
	defer func() { c.open = c.open[:len(c.open)-1] }()
	if depth < c.depth {
		c.readObject(s, n, depth+1)
	} else {
		s.outline(n)
	}
	c.readArray(s, n, depth)
	if reference := n.Get("$ref"); reference.Kind() == tree.String {
		target := c.root.At(reference.Text())
		if target == nil && c.broken == nil {
			c.broken = tree.BrokenReference(reference.Text())
		}
		s.merge(c.convert(target, depth))
	}
	for _, part := range n.Get("allOf").Items() {
		s.merge(c.convert(part, depth))
	}
	// The branches of a oneOf often overlap, and do so all the more once they are cut short.
	for _, keyword := range []string{"oneOf", "anyOf"} {
		c.readChoice(s, n.Get(keyword).Items(), depth)
	}
	return s
}

// outline says no more of an object than that it is one.
func (s *Schema) outline(n *tree.Node) *Schema {
	if len(s.Types) == 0 && n.Get("properties") != nil {
		s.Types = []string{"object"}
	}
	return s
}

var typeNames = []string{"string", "number", "integer", "boolean", "object", "array"}

// readOwn reads all that holds no other schema.
func (c *Converter) readOwn(s *Schema, n *tree.Node, depth int) {
	s.Description = c.words(n.Get("description").Text(), depth)
	s.readOnly, s.nullable = n.Get("readOnly").True(), n.Get("nullable").True() || n.Get("x-nullable").True()
	format := n.Get("format").Text()
	binary := format == "binary" || n.Get("contentEncoding").Text() == "binary" || n.Get("contentMediaType") != nil && n.Get("contentEncoding") == nil
	for _, name := range n.Get("type").Texts() {
		switch name = strings.ToLower(name); {
		case name == "file":
			binary = true
		case name == "null" || name == "": // YAML reads a bare null as no text
			s.nullable = true
		case slices.Contains(typeNames, name) && !slices.Contains(s.Types, name):
			s.Types = append(s.Types, name)
		}
	}
	switch s.File = binary && c.files && !s.Is("array") && !s.Is("object"); {
	case s.File:
		c.left -= len(fileForms)
	case slices.Equal(n.Get("type").Texts(), []string{"null"}):
		s.Types = []string{"null"}
	case format == "int-or-string": // Kubernetes
		s.Types = []string{"string", "integer"}
	case format != "" && !binary:
		c.keep(s, "format", wire.Quote(format))
	}
	if xml := n.Get("xml"); xml != nil {
		s.XML = XML{xml.Get("name").Text(), xml.Get("prefix").Text(), xml.Get("namespace").Text(), xml.Get("attribute").True(), xml.Get("wrapped").True()}
	}
	c.readValues(s, n)
	c.readBounds(s, n)
	if pattern := n.Get("pattern").Text(); pattern != "" && isPortable(pattern) {
		c.keep(s, "pattern", wire.Quote(pattern))
	} else if pattern != "" {
		s.Description = strings.TrimSpace(s.Description + " " + c.words("Pattern: "+pattern, depth))
	}
}

func (c *Converter) keep(s *Schema, keyword string, value []byte) {
	s.keywords = s.keywords.With(keyword, value)
	c.left -= len(keyword) + len(value)
}

func (c *Converter) words(text string, depth int) string {
	if depth > c.prose {
		return ""
	}
	text = Shorten(text, c.proseRunes)
	c.left -= len(text)
	return text
}

// Shorten cuts a text to so many characters, and marks the cut.
func Shorten(text string, runes int) string {
	text = strings.TrimSpace(text)
	for at := range text {
		if runes--; runes < 0 {
			return text[:at] + "…"
		}
	}
	return text
}

func (c *Converter) readValues(s *Schema, n *tree.Node) {
	values := n.Get("enum").Items()
	if constant := n.Get("const"); constant != nil {
		values = []*tree.Node{constant}
	}
	seen := map[string]bool{}
	for _, value := range values {
		s.nullable = s.nullable || value.Kind() == tree.Null
		encoded := s.typed(value, max(c.left, 0))
		if encoded == nil { // either the type or the list is a mistake
			s.enum, c.left = nil, c.left-len(value.Text())
			break
		}
		if key := string(wire.Canonical(encoded)); !seen[key] {
			s.enum, seen[key], c.left = append(s.enum, encoded), true, c.left-len(encoded)-1
		}
	}
	if fallback := n.Get("default"); fallback.Kind() != tree.Null {
		if encoded := s.typed(fallback, maxDefaultBytes); encoded != nil {
			c.keep(s, "default", encoded)
		}
	}
}

// typed encodes a value as the schema's type, since authors write 1 for "1" and the other way round.
// It returns nil if the value cannot be of that type.
func (s *Schema) typed(value *tree.Node, limit int) (encoded []byte) {
	kind, text := value.Kind(), value.Text()
	numeric, scalar := s.Is("number") || s.Is("integer"), kind != tree.List && kind != tree.Map
	switch {
	case len(s.Types) == 0, kind == tree.Null, kind == tree.String && s.Is("string"), kind == tree.List && s.Is("array"), kind == tree.Map && s.Is("object"):
		encoded = value.JSON(limit)
	case numeric && isNumber(text):
		encoded = []byte(text)
	case s.Is("boolean") && (value.True() || strings.EqualFold(text, "false")):
		encoded = []byte(strings.ToLower(text))
	case s.Is("string") && scalar:
		encoded = wire.Quote(text)
	}
	if len(encoded) > limit || !wire.WithinBounds(encoded) {
		return nil
	}
	return encoded
}

func isNumber(text string) bool {
	value := jsontext.Value(text)
	_, err := strconv.ParseFloat(text, 64) // JavaScript reads a larger one as Infinity
	return err == nil && value.Kind() == '0' && value.IsValid() && wire.WithinBounds(value)
}

func (c *Converter) readBounds(s *Schema, n *tree.Node) {
	for _, keyword := range []string{"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"} {
		if count, err := strconv.ParseUint(n.Get(keyword).Text(), 10, 31); err == nil {
			c.keep(s, keyword, wire.Int(int64(count)))
		}
	}
	for _, pair := range [][2]string{{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}} {
		inclusive, exclusive := n.Get(pair[0]), n.Get(pair[1])
		if exclusive.True() { // until OpenAPI 3.1, a flag on the other
			inclusive, exclusive = nil, inclusive
		}
		for i, bound := range []*tree.Node{inclusive, exclusive} {
			if isNumber(bound.Text()) {
				c.keep(s, pair[i], []byte(bound.Text()))
			}
		}
	}
	if step := n.Get("multipleOf").Text(); isNumber(step) {
		if size, _ := strconv.ParseFloat(step, 64); size > 0 {
			c.keep(s, "multipleOf", []byte(step))
		}
	}
	if n.Get("uniqueItems").True() {
		c.keep(s, "uniqueItems", []byte("true"))
	}
}

func (c *Converter) readObject(s *Schema, n *tree.Node, depth int) {
	if required := n.Get("required"); required.Kind() == tree.List {
		s.required = required.Texts()
		c.left -= len(s.required)
	}
	for name, property := range n.Get("properties").Members() {
		if c.left -= len(name); c.left < 0 {
			return
		}
		s.Properties = append(s.Properties, Property{name, c.convert(property, depth)})
		if property.Get("required").Kind() == tree.Bool && property.Get("required").True() { // as on a parameter
			s.required = append(s.required, name)
		}
	}
	switch additional := n.Get("additionalProperties"); {
	case n.Get("patternProperties") != nil, n.Get("discriminator") != nil: // more may come than are named here
	case additional.Kind() == tree.Bool:
		s.closed = !additional.True()
	case additional.Kind() == tree.Map:
		s.additional = c.convert(additional, depth)
	}
}

// readArray keeps the depth, so that an array that is described at all has the type of its items.
func (c *Converter) readArray(s *Schema, n *tree.Node, depth int) {
	items, tuple := n.Get("items"), n.Get("prefixItems")
	if items.Kind() == tree.List {
		items, tuple = nil, items
	}
	for _, item := range tuple.Items() {
		s.prefixItems = append(s.prefixItems, c.convert(item, depth+1))
	}
	if items.Kind() == tree.Map {
		s.Items = c.convert(items, depth)
		s.Items.readOnly = false
	}
}

func (c *Converter) readChoice(s *Schema, written []*tree.Node, depth int) {
	var branches []*Schema
	for _, n := range written {
		if branch := c.convert(n, depth); slices.Equal(branch.Types, []string{"null"}) {
			s.nullable = true
		} else {
			branches = append(branches, branch)
		}
	}
	if len(branches) == 1 {
		s.merge(branches[0])
	} else if branches != nil {
		s.choices = append(s.choices, branches)
	}
}
