package schema

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
)

// asNames reads a list of strings without repeats, or one string alone.
func asNames(value any) (names []any, ok bool) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	names, seen := []any{}, map[string]bool{}
	for _, element := range list {
		name, isString := element.(string)
		if !isString {
			return nil, false
		}
		if !seen[name] {
			names, seen[name] = append(names, name), true
		}
	}
	return names, true
}

func (s *subschemaRepair) copyTypes() {
	if value, given := s.written["const"]; given {
		s.n.keywords["const"] = value
	}
	allowed := s.writtenTypes()
	values, _ := s.written["enum"].([]any)
	switch listed := typesOfValues(values...); {
	case s.written["enum"] == nil:
	case listed&allowed == 0:
		s.flawed("enum", "lists no value of the schema's type")
		if len(values) > 0 { // either of the two may be the mistake
			allowed = anyType
		}
	default:
		s.n.keywords["enum"], allowed = values, allowed|listed&nullType
	}
	if allowed != anyType {
		s.n.keywords["type"] = allowed.names()
	}
}

func (s *subschemaRepair) writtenTypes() (allowed typeSet) {
	names, _ := asNames(s.written["type"])
	for _, name := range names {
		named := typesByName[strings.ToLower(name.(string))] // Google's APIs write STRING
		if named == 0 {
			allowed = 0
			break
		}
		allowed |= named
	}
	if s.from.pointer == "" { // arguments are always an object
		allowed &= objectType
	}
	if allowed == 0 && s.written["type"] != nil {
		s.flawed("type", "names no type that JSON has here")
	}
	if allowed == 0 {
		return anyType
	}
	return allowed
}

// allowNull follows OpenAPI's nullable, and a default of null, which can mean nothing else.
func (s *subschemaRepair) allowNull() {
	fallback, hasDefault := s.written["default"]
	if s.written["nullable"] == true || s.written["x-nullable"] == true || hasDefault && fallback == nil {
		s.n.schema = map[string]any{"anyOf": []any{s.n.keywords, map[string]any{"type": "null"}}}
	}
}

func (s *subschemaRepair) copyBounds() {
	number := func(keyword string, valid func(float64) bool) {
		written, _ := s.written[keyword].(json.Number)
		if n, err := written.Float64(); err == nil && valid(n) {
			s.n.keywords[keyword] = written
		} else if s.written[keyword] != nil {
			s.flawed(keyword, "is not a number that it may be")
		}
	}
	for _, keyword := range []string{"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"} {
		number(keyword, func(n float64) bool { return n >= 0 && n == math.Floor(n) && n < math.MaxInt })
	}
	number("multipleOf", func(n float64) bool { return n > 0 })
	for _, pair := range [][2]string{{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}} {
		bound, exclusive := pair[0], pair[1]
		number(bound, func(float64) bool { return true })
		// In draft 4 and OpenAPI 3.0, the second is a flag on the first.
		if flag, isFlag := s.written[exclusive].(bool); !isFlag {
			number(exclusive, func(float64) bool { return true })
		} else if flag && s.n.keywords[bound] != nil {
			s.n.keywords[exclusive] = s.n.keywords[bound]
		}
	}
	if unique, isFlag := s.written["uniqueItems"].(bool); isFlag {
		s.n.keywords["uniqueItems"] = unique
	} else if s.written["uniqueItems"] != nil {
		s.flawed("uniqueItems", "is not true or false")
	}
	if pattern, isText := s.written["pattern"].(string); isText && s.usablePattern("pattern", pattern) {
		s.n.keywords["pattern"] = pattern
	} else if !isText && s.written["pattern"] != nil {
		s.flawed("pattern", "is not a string")
	}
}

func (s *subschemaRepair) usablePattern(keyword, source string) bool {
	compiled, err := compilePattern(source, nil)
	_, backtracks := compiled.(*backtrackingPattern)
	s.backtracks = s.backtracks || backtracks
	if err != nil || backtracks && !s.mayBacktrack {
		s.flawed(keyword, "is not a regular expression")
		return false
	}
	return true
}

// copyRequired also takes draft 3's "required": true inside a property.
func (s *subschemaRepair) copyRequired(forbidden func(name string) bool) {
	names, ok := asNames(s.written["required"])
	if _, isFlag := s.written["required"].(bool); !ok && !isFlag && s.written["required"] != nil {
		s.flawed("required", "is not a list of names")
	}
	properties, _ := s.written["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if property, _ := properties[name].(map[string]any); property["required"] == true {
			names = append(names, name)
		}
	}
	names, _ = asNames(names)
	names = slices.DeleteFunc(names, func(name any) bool {
		property, _ := properties[name.(string)].(map[string]any)
		switch {
		case forbidden(name.(string)):
			s.flawed("required", "names a property that is not allowed")
		// The app supplies these: OpenAPI requires a readOnly one only in answers, and Zod lists one with a default.
		case property["readOnly"] == true, property["default"] != nil:
			s.n.loosen()
		default:
			return false
		}
		return true
	})
	if len(names) > 0 {
		s.n.keywords["required"] = names
	}
}
