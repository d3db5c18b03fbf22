package mcp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const headerAnnotation = "x-mcp-header"

// listTools leaves out the tools with an invalid x-mcp-header, as a modern HTTP client must:
// https://modelcontextprotocol.io/specification/2026-07-28/server/tools#x-mcp-header
// Any other client may use them. Since Postern's own clients come by HTTP, they get such a tool without the annotation.
func (a *app) listTools(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
	_, overHTTP := dest.transport.(*streamableTransport)
	return a.roundTrip(ctx, dest, message, intercept(to, func(m wire.Message) error {
		if !bytes.Contains(m.Result, []byte(headerAnnotation)) {
			return to.Receive(m)
		}
		result, kept := wire.ObjectOf(m.Result), [][]byte{}
		for _, raw := range wire.Elements(result.Get("tools")) {
			tool, scan := wire.ObjectOf(raw), headerScan{taken: map[string]bool{}}
			switch schema := scan.clean(tool.Get("inputSchema"), atRoot); {
			case scan.fault == "":
				kept = append(kept, raw)
			case overHTTP && wire.IsModern(dest.revision):
				a.log.Warn("a tool with an invalid x-mcp-header is left out; mend it in the app", "tool", fmt.Sprintf("%.200s", tool.String("name")), "cause", scan.fault)
			default:
				kept = append(kept, tool.With("inputSchema", schema).Bytes())
			}
		}
		m.Result = result.With("tools", wire.Array(kept)).Bytes()
		return to.Receive(m)
	}))
}

// schemaPosition says how a subschema is reached. Only a chain of properties leads to one argument.
type schemaPosition int

const (
	atRoot schemaPosition = iota
	inProperties
	elsewhere
)

var (
	// The spec forbids "number", but its conformance suite and the official client allow it.
	headerTypes     = []string{"string", "integer", "boolean", "number"}
	namedSubschemas = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
	subschemas      = strings.Fields(`items prefixItems contains additionalProperties unevaluatedProperties unevaluatedItems
		propertyNames oneOf anyOf allOf not if then else`)
)

type headerScan struct {
	taken map[string]bool
	fault string // the first
}

// clean returns a schema, or a list of them, without its invalid annotations.
func (s *headerScan) clean(schema []byte, at schemaPosition) []byte {
	if !bytes.Contains(schema, []byte(headerAnnotation)) {
		return schema
	}
	if elements := wire.Elements(schema); elements != nil {
		for i := range elements {
			elements[i] = s.clean(elements[i], elsewhere)
		}
		return wire.Array(elements)
	}
	keywords := wire.ObjectOf(schema)
	if fault := s.judge(keywords, at); fault != "" {
		keywords, s.fault = keywords.Without(headerAnnotation), cmp.Or(s.fault, fault)
	}
	for i, keyword := range keywords {
		switch name := keyword.Name(); {
		case slices.Contains(subschemas, name):
			keywords[i].Value = s.clean(keyword.Value, elsewhere)
		case slices.Contains(namedSubschemas, name) && wire.IsObject(keyword.Value):
			members, below := wire.ObjectOf(keyword.Value), elsewhere
			if name == "properties" && at != elsewhere {
				below = inProperties
			}
			for j := range members {
				members[j].Value = s.clean(members[j].Value, below)
			}
			keywords[i].Value = members.Bytes()
		}
	}
	return keywords.Bytes()
}

func (s *headerScan) judge(keywords wire.Object, at schemaPosition) (fault string) {
	switch name := strings.ToLower(keywords.String(headerAnnotation)); {
	case keywords.Get(headerAnnotation) == nil:
	case at != inProperties:
		return "it is not on a property that is reached through properties alone"
	case !httpguts.ValidHeaderFieldName(keywords.String(headerAnnotation)):
		return "it is not a header's name"
	case !slices.Contains(headerTypes, keywords.String("type")):
		return "its property is not a string, integer or boolean"
	case s.taken[name]:
		return "two properties name the same header"
	default:
		s.taken[name] = true
	}
	return ""
}
