package config

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
)

const (
	maxDepth  = 64
	maxValues = 100_000 // with aliases written out
)

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
	broken // already reported
)

// node is a YAML value with its aliases resolved. A scalar keeps its text as
// written, because YAML's own typing would turn a password 0123 into 83.
type node struct {
	kind    kind
	line    int
	text    string
	quoted  bool
	items   []*node
	entries []entry
	size    int
}

type entry struct {
	key   string
	line  int
	value *node
}

// parseYAML returns nil if the text cannot be read at all.
func parseYAML(text []byte, src *source) *node {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		src.failLine(1, "the file is not UTF-8 text; save it as UTF-8")
		return nil
	}
	clean := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(text), "\ufeff"))
	tokens := lexer.Tokenize(clean)
	if line := tooDeep(tokens); line > 0 {
		src.failLine(line, "values are nested more than %d deep", maxDepth)
		return nil
	}
	if misread(tokens, src) {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		failSyntax(err, clean, src)
		return nil
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); doc.Body == nil || directive {
			continue
		}
		if body != nil {
			src.failLine(lineOf(doc.Body), "a second YAML document starts here; remove the `---` above")
			return nil
		}
		body = doc.Body
	}
	r := resolver{source: src, anchors: map[string]*anchor{}}
	root := r.resolve(body)
	for _, a := range r.declared {
		if !a.used {
			src.failLine(a.line, "`&` starts an anchor that nothing uses; if it is part of the value, put the value in quotes")
		}
	}
	if root.size > maxValues {
		src.failLine(1, "the aliases expand to more than %d values", maxValues)
		return nil
	}
	return root
}

func lineOf(n ast.Node) int {
	return n.GetToken().Position.Line
}

type resolver struct {
	*source
	anchors  map[string]*anchor
	declared []*anchor
}

type anchor struct {
	value *node
	line  int
	used  bool
}

func (r *resolver) resolve(in ast.Node) *node {
	if in == nil {
		return &node{kind: null}
	}
	out := &node{kind: scalar, line: lineOf(in), size: 1}
	switch in := in.(type) {
	case *ast.NullNode:
		out.kind = null
	case *ast.LiteralNode:
		out.text, out.quoted = in.Value.Value, true
	case *ast.StringNode:
		out.text, out.quoted = in.Value, isQuoted(in.Token)
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		out.text = in.GetToken().Value
	case *ast.SequenceNode:
		out.kind = list
		for _, value := range in.Values {
			item := r.resolve(value)
			out.items = append(out.items, item)
			out.size = min(out.size+item.size, maxValues+1)
		}
	case *ast.MappingNode:
		r.resolveMapping(in.Values, out)
	case *ast.MappingValueNode:
		r.resolveMapping([]*ast.MappingValueNode{in}, out)
	case *ast.AnchorNode:
		a := &anchor{value: r.resolve(in.Value), line: out.line}
		r.anchors[in.Name.GetToken().Value] = a
		r.declared = append(r.declared, a)
		return a.value
	case *ast.AliasNode:
		if a := r.anchors[in.Value.GetToken().Value]; a != nil {
			a.used = true
			return a.value
		}
		out.kind = broken
		r.failLine(out.line, "`*` names no anchor above; if it is part of the value, put the value in quotes")
	default:
		out.kind = broken
		r.failLine(out.line, "YAML gives the first character of this value a meaning of its own; put the value in quotes")
	}
	return out
}

func (r *resolver) resolveMapping(pairs []*ast.MappingValueNode, out *node) {
	out.kind = mapping
	seen := map[string]int{}
	var merged []*node
	for _, pair := range pairs {
		value := r.resolve(pair.Value)
		if out.size = min(out.size+value.size, maxValues+1); out.size > maxValues {
			continue
		}
		line := lineOf(pair.Key)
		if pair.Key.IsMergeKey() {
			sources := []*node{value}
			if value.kind == list {
				sources = value.items
			}
			if slices.ContainsFunc(sources, func(n *node) bool { return n.kind != mapping }) {
				r.failLine(line, "`<<` takes an alias of keys with values")
			}
			merged = append(merged, sources...)
			continue
		}
		key := r.resolve(pair.Key)
		if key.kind != scalar {
			r.failLine(line, "this key is not text; put it in quotes")
		} else if first, repeated := seen[key.text]; repeated {
			r.failLine(line, "this key is already set on line %d; keep one of them", first)
		} else {
			seen[key.text] = line
			out.entries = append(out.entries, entry{key.text, line, value})
		}
	}
	for _, source := range merged {
		for _, e := range source.entries {
			if _, overridden := seen[e.key]; !overridden {
				seen[e.key] = e.line
				out.entries = append(out.entries, e)
			}
		}
	}
}
