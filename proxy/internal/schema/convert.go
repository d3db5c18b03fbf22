package schema

import (
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/postern-mcp/postern/internal/wire"
)

// maxDepth ends JSON inside strings inside JSON at the depth that a request may have.
const maxDepth = 64

// typeSet holds JSON types. An integer is a number too.
type typeSet uint8

const (
	nullType typeSet = 1 << iota
	booleanType
	integerType
	fractionType
	stringType
	arrayType
	objectType
	numberType = integerType | fractionType
	anyType    = objectType<<1 - 1
)

var typesByName = map[string]typeSet{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": numberType,
	"string": stringType, "array": arrayType, "object": objectType, "any": anyType, // the last is draft 3's
}

func (t typeSet) names() (names []any) {
	for _, name := range []string{"null", "boolean", "number", "integer", "string", "array", "object"} {
		if named := typesByName[name]; t&named == named {
			names, t = append(names, name), t&^named
		}
	}
	return names
}

func typesOfValues(values ...any) (types typeSet) {
	for _, value := range values {
		switch value.(type) {
		case nil:
			types |= nullType
		case bool:
			types |= booleanType
		case json.Number:
			types |= numberType
		case string:
			types |= stringType
		case []any:
			types |= arrayType
		default:
			types |= objectType
		}
	}
	return types
}

var typesByKind = map[jsontext.Kind]typeSet{'n': nullType, 't': booleanType, 'f': booleanType, '0': numberType, '[': arrayType, '{': objectType}

// convert replaces each string with the JSON that it holds, such as "42" or "[1]", where the
// schema allows that type and no branch of it a string. It returns nil if nothing changed.
func convert(arguments []byte, root *jsonschema.Schema) []byte {
	converted := converter{}.value(arguments, schemas{root}, 0)
	if !wire.WithinBounds(converted) {
		return nil
	}
	return converted
}

// converter remembers the types that each schema allows.
type converter map[*jsonschema.Schema]typeSet

func (c converter) value(value []byte, given schemas, depth int) []byte {
	switch {
	case len(given) == 0 || depth > maxDepth:
		return nil
	case wire.IsString(value):
		return c.text(wire.Text(value), given, depth)
	case wire.IsObject(value):
		members, changed := slices.Clone(wire.ObjectOf(value)), false
		described := slices.DeleteFunc(applicable(nil, given...), func(s *jsonschema.Schema) bool { return isOtherVariant(s, members) })
		for i, member := range members {
			if converted := c.value(member.Value, ofMember(described, member.Name()), depth+1); converted != nil {
				members[i].Value, changed = converted, true
			}
		}
		if changed {
			return members.Bytes()
		}
	case value[0] == '[':
		elements, described, changed := wire.Elements(value), applicable(nil, given...), false
		for i, element := range elements {
			if converted := c.value(element, ofElement(described, i), depth+1); converted != nil {
				elements[i], changed = converted, true
			}
		}
		if changed {
			return wire.Array(elements)
		}
	}
	return nil
}

func (c converter) text(text string, given schemas, depth int) []byte {
	var wanted typeSet
	for _, s := range given {
		if allowed := c.types(s); allowed != anyType { // one that names no type only adds to another
			wanted |= allowed
		}
	}
	// Compact is as strict as the parser of requests: it refuses repeated keys and broken Unicode.
	inner := jsontext.Value(text)
	if wanted&stringType != 0 || wanted&typesByKind[inner.Kind()] == 0 ||
		inner.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)) != nil || !wire.WithinBounds(inner) {
		return nil
	}
	if converted := c.value(inner, given, depth+1); converted != nil {
		return converted
	}
	return inner
}

func (c converter) types(s *jsonschema.Schema) typeSet {
	if s == nil {
		return anyType
	}
	if known, ok := c[s]; ok {
		return known
	}
	allowed := c.types(s.Ref)
	if s.Bool != nil && !*s.Bool || s.Not != nil && s.Not.Bool != nil && *s.Not.Bool {
		allowed = 0
	}
	if s.Types != nil {
		var named typeSet
		for _, name := range s.Types.ToStrings() {
			named |= typesByName[name]
		}
		allowed &= named
	}
	if values := listedValues(s); values != nil {
		allowed &= typesOfValues(values...)
	}
	for _, part := range s.AllOf {
		allowed &= c.types(part)
	}
	for _, branches := range []schemas{s.AnyOf, s.OneOf} {
		var some typeSet
		for _, branch := range branches {
			some |= c.types(branch)
		}
		if len(branches) > 0 {
			allowed &= some
		}
	}
	c[s] = allowed
	return allowed
}

func listedValues(s *jsonschema.Schema) []any {
	switch {
	case s.Const != nil:
		return []any{*s.Const}
	case s.Enum != nil:
		return s.Enum.Values
	}
	return nil
}

// isOtherVariant reports whether a member such as "kind" rules the schema out for the object.
func isOtherVariant(s *jsonschema.Schema, object wire.Object) bool {
	return slices.ContainsFunc(object, func(member wire.Member) bool {
		property := s.Properties[member.Name()]
		if property == nil || !wire.IsString(member.Value) {
			return false
		}
		tags := listedValues(property)
		return typesOfValues(tags...) == stringType && !slices.Contains(tags, any(wire.Text(member.Value)))
	})
}
