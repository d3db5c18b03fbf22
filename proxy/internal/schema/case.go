package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

type schemas = []*jsonschema.Schema

// checkCase refuses a key that differs only in case from one that the schema
// names, or at the top from another key: an app that ignores case would take
// it for the other, and policy would not.
func checkCase(value any, given schemas, top bool) error {
	if len(given) == 0 {
		return nil
	}
	switch value := value.(type) {
	case map[string]any:
		return checkObject(value, applicable(nil, given...), top)
	case []any:
		described := applicable(nil, given...)
		for i, element := range value {
			if err := checkCase(element, ofElement(described, i), false); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkObject(object map[string]any, described schemas, top bool) error {
	var spellings map[string]string // by folded name; made only once a key is unknown
	for key, member := range object {
		if !slices.ContainsFunc(described, func(s *jsonschema.Schema) bool { return names(s, key) }) {
			if spellings == nil {
				spellings = namedSpellings(described)
			}
			folded := fold(key)
			if other, clashes := spellings[folded]; clashes {
				return fmt.Errorf("the key %.100q differs only in case from %.100q", key, other)
			}
			if top {
				spellings[folded] = key
			}
		}
		switch member.(type) {
		case map[string]any, []any:
			if err := checkCase(member, ofMember(described, key), false); err != nil {
				return err
			}
		}
	}
	return nil
}

func names(s *jsonschema.Schema, key string) bool {
	return s.Properties[key] != nil || slices.Contains(s.Required, key)
}

func namedSpellings(described schemas) map[string]string {
	spellings := map[string]string{}
	for _, s := range described {
		for _, name := range slices.AppendSeq(slices.Clone(s.Required), maps.Keys(s.Properties)) {
			spellings[fold(name)] = name
		}
	}
	return spellings
}

// fold goes both ways, so that ſ meets s and the Kelvin sign meets k.
func fold(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}

// applicable adds every schema that may describe the same value as the given ones.
func applicable(found schemas, given ...*jsonschema.Schema) schemas {
	for _, s := range given {
		if s == nil || slices.Contains(found, s) {
			continue
		}
		found = applicable(append(found, s), s.Ref, s.If, s.Then, s.Else)
		found = applicable(found, s.AllOf...)
		found = applicable(found, s.AnyOf...)
		found = applicable(found, s.OneOf...)
		for _, dependent := range s.DependentSchemas {
			found = applicable(found, dependent)
		}
	}
	return found
}

func ofMember(described schemas, key string) (found schemas) {
	for _, s := range described {
		if property := s.Properties[key]; property != nil {
			found = append(found, property)
		} else {
			found = appendSchema(found, s.AdditionalProperties, s.UnevaluatedProperties)
		}
		for pattern, property := range s.PatternProperties {
			if pattern.MatchString(key) {
				found = append(found, property)
			}
		}
	}
	return found
}

func ofElement(described schemas, i int) (found schemas) {
	for _, s := range described {
		if i < len(s.PrefixItems) {
			found = append(found, s.PrefixItems[i])
		} else {
			found = appendSchema(found, s.Items2020, s.UnevaluatedItems)
		}
	}
	return found
}

func appendSchema(found schemas, keywords ...any) schemas {
	for _, keyword := range keywords {
		if s, ok := keyword.(*jsonschema.Schema); ok && s != nil {
			found = append(found, s)
		}
	}
	return found
}
