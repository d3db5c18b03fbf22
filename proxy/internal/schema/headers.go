package schema

import (
	"net/http"
	"slices"

	"github.com/shopspring/decimal"
	"golang.org/x/net/http/httpguts"

	"github.com/postern-mcp/postern/internal/wire"
)

// mirror is an argument that x-mcp-header repeats in a header.
type mirror struct {
	header string
	path   []string
}

func findMirrors(schema wire.Object, path []string) (found []mirror) {
	for _, member := range schema.Object("properties") {
		property, at := wire.ObjectOf(member.Value), append(slices.Clip(path), member.Name())
		if name := property.String("x-mcp-header"); httpguts.ValidHeaderFieldName(name) {
			found = append(found, mirror{header: http.CanonicalHeaderKey(wire.HeaderParamPrefix + name), path: at})
		}
		found = append(found, findMirrors(property, at)...)
	}
	return found
}

// Headers returns the Mcp-Param-* headers that go with the arguments, and
// refuses those of the client's that disagree. A modern client must send them all.
func (s *Schema) Headers(arguments []byte, sent http.Header, required bool) (http.Header, *wire.Error) {
	if len(s.headers) == 0 {
		return nil, nil
	}
	headers := http.Header{}
	for _, m := range s.headers {
		value := arguments
		for _, key := range m.path {
			value = wire.ObjectOf(value).Value(key)
		}
		text, present := headerText(value)
		switch values := sent[m.header]; {
		case len(values) == 0 && present && required:
			return nil, wire.Errorf(wire.CodeHeaderMismatch, "The header %s is missing.", m.header)
		case len(values) > 0 && (len(values) > 1 || !present || !agrees(values[0], text, value)):
			return nil, wire.Errorf(wire.CodeHeaderMismatch, "The header %s does not match its argument.", m.header)
		case present:
			headers.Set(m.header, wire.EncodeHeader(text))
		}
	}
	return headers, nil
}

func headerText(value []byte) (text string, present bool) {
	switch {
	case value == nil || value[0] == '{' || value[0] == '[':
		return "", false
	case wire.IsString(value):
		return wire.Text(value), true
	}
	if number, err := decimal.NewFromString(string(value)); err == nil {
		return number.String(), true // 42.0 and 42 are the same header
	}
	return string(value), true
}

func agrees(header, text string, value []byte) bool {
	decoded, ok := wire.DecodeHeader(header)
	return ok && (decoded == text || !wire.IsString(value) && decoded == string(value))
}
