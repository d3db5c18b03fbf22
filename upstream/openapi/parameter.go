package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/postern-mcp/postern/upstream/openapi/internal/schema"
	"github.com/postern-mcp/postern/upstream/openapi/internal/tree"
)

// The places of a parameter. The last two are Swagger 2.0's.
const (
	inPath   = "path"
	inQuery  = "query"
	inHeader = "header"
	inCookie = "cookie"
	inBody   = "body"
	inForm   = "formdata"
)

const maxParameters = 2000 // of one operation

// parameter is an argument that goes anywhere but in the body.
type parameter struct {
	name, in string
	argument string
	required bool
	style
	shape string // a pattern for the values of one in the path, if not any will do
}

func placeOf(n *tree.Node) string { return strings.ToLower(n.Get("in").Text()) }

// declaredParameters lets the operation's own replace those of its path.
func (e *entry) declaredParameters() (declared []*tree.Node, err error) {
	all := slices.Concat(e.item.Get("parameters").Items(), e.node.Get("parameters").Items())
	if len(all) > maxParameters {
		return nil, fmt.Errorf("it has over %d parameters", maxParameters)
	}
	places := map[[2]string]int{}
	for _, written := range all {
		n, err := e.document.Resolve(written)
		if err != nil {
			return nil, err
		}
		key := [2]string{placeOf(n), n.Get("name").Text()}
		switch key[0] {
		case inHeader:
			key[1] = strings.ToLower(key[1])
		case inBody:
			key[1] = bodyArgument
		}
		if key[1] == "" {
			return nil, errors.New("one of its parameters has no name")
		}
		if at, seen := places[key]; seen {
			declared[at] = n
		} else {
			places[key], declared = len(declared), append(declared, n)
		}
	}
	return declared, nil
}

// readParameters puts those of the path first, so that they keep their names.
func (e *entry) readParameters(op *operation, declared []*tree.Node, reserved reserved) error {
	seen := map[[2]string]bool{}
	add := func(p parameter, n *tree.Node) {
		if key := [2]string{p.in, p.name}; !seen[key] && !reserved.has(p.in, p.name) {
			p.required, p.style, seen[key] = p.required || n.Get("required").True(), styleOf(n, p.in), true
			op.parameters, e.written = append(op.parameters, p), append(e.written, n)
		}
	}
	find := func(in, name string) *tree.Node {
		for _, n := range declared {
			if placeOf(n) == in && strings.Trim(n.Get("name").Text(), "+*") == name {
				return n
			}
		}
		return nil
	}
	for _, s := range op.segments {
		for _, name := range s.names {
			n := find(inPath, name)
			add(parameter{name: name, in: inPath, required: true, shape: e.shapeOf(n)}, n)
		}
	}
	for _, p := range op.implied {
		add(p, cmp.Or(find(inQuery, p.name), find(inPath, p.argument)))
	}
	for _, pair := range op.query {
		if name, _, isFixed := strings.Cut(pair, "="); isFixed {
			seen[[2]string{inQuery, unescape(name)}] = true
		}
	}
	for _, n := range declared {
		switch p := (parameter{name: n.Get("name").Text(), in: placeOf(n)}); {
		case p.in == inPath, p.in == inBody, p.in == inForm:
		case p.in == inQuery, (p.in == inHeader || p.in == inCookie) && httpguts.ValidHeaderFieldName(p.name):
			add(p, n)
		case n.Get("required").True():
			return fmt.Errorf("its parameter %.100q cannot be sent in %.20q", p.name, p.in)
		default:
			e.unclear = fmt.Errorf("its parameter %.100q cannot be sent in %.20q", p.name, p.in)
		}
	}
	return nil
}

func (e *entry) shapeOf(n *tree.Node) string {
	s, _ := e.document.Resolve(schemaOf(n))
	values := s.Get("enum").Texts()
	for i, value := range values {
		values[i] = regexp.QuoteMeta(value)
	}
	if values == nil && s.Get("type").Text() == "integer" {
		return `-?\d+`
	}
	return strings.Join(values, "|")
}

// schemaOf a parameter is, in Swagger 2.0, the parameter itself.
func schemaOf(n *tree.Node) *tree.Node {
	for _, media := range n.Get("content").Members() {
		return media.Get("schema")
	}
	return cmp.Or(n.Get("schema"), n)
}

func (p *parameter) schema(c *schema.Converter, written *tree.Node) *schema.Schema {
	s := c.Convert(schemaOf(written), written.Get("description").Text(), false)
	if written == nil {
		s.Types = []string{"string", "number"}
		if p.in == inQuery {
			s.Types = append(s.Types, "boolean")
		}
	}
	// Generators describe a class, such as a version, that the path has as text.
	if p.in == inPath && slices.Equal(s.Types, []string{"object"}) {
		s.Types = append(s.Types, "string")
	}
	return s
}
