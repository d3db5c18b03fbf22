package config

import (
	"encoding"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

type object = map[string]any

// Schema returns a JSON Schema of the file, for editors. It walks the types as [decode] does, so it has the same keys.
// The schemas named settings.schema.json in policies describe policy.settings. What spans several keys is left to [Load].
func Schema(types Types, policies fs.FS) ([]byte, error) {
	settings, defs, err := settingsSchema(policies)
	if err != nil {
		return nil, err
	}
	root := schemaOf(reflect.TypeFor[Config](), types)
	root["properties"].(object)["policy"].(object)["properties"].(object)["settings"] = settings
	defs["text"] = object{"type": []string{"string", "number", "boolean"}}
	defs["variable"] = object{"type": "string", "pattern": `\$\{[A-Za-z_]\w*\}`}
	maps.Copy(root, object{
		"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Postern's configuration",
		"type": "object", "required": []string{"upstreams"}, "$defs": defs,
	})
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func ref(name string) object { return object{"$ref": "#/$defs/" + name} }

func orVariable(schema object) object { return object{"anyOf": []any{schema, ref("variable")}} }

func schemaOf(t reflect.Type, types Types) object {
	switch target := reflect.New(t).Interface().(type) {
	case *json.RawMessage:
		return object{}
	case *Upstream:
		return upstreamSchema(types)
	case Shorthand:
		return object{"anyOf": []any{ref("text"), schemaOf(reflect.TypeOf(target.InFull()).Elem(), types)}}
	case encoding.TextUnmarshaler:
		return ref("text")
	case *time.Duration:
		return orVariable(object{"anyOf": []any{object{"const": 0}, object{"type": "string", "pattern": `^(0|([\d.]+(ns|us|µs|ms|s|m|h))+)$`}}})
	}
	// A key with nothing after it is an empty mapping or list.
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), types)
	case reflect.Struct:
		return keysSchema(types, t)
	case reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": schemaOf(t.Elem(), types)}
	case reflect.Slice:
		return object{"type": []string{"array", "null"}, "items": schemaOf(t.Elem(), types)}
	case reflect.Bool:
		return orVariable(object{"type": "boolean"})
	}
	if reflect.Zero(t).CanInt() {
		return orVariable(object{"type": "integer"})
	}
	return ref("text")
}

func keysSchema(types Types, structs ...reflect.Type) object {
	properties := object{}
	for _, t := range structs {
		for key, field := range fieldsOf(t) {
			properties[key] = schemaOf(field.Type, types)
		}
	}
	return object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
}

func upstreamSchema(types Types) object {
	names := slices.Sorted(maps.Keys(types))
	var cases []any
	for _, name := range names {
		cases = append(cases, object{
			"if":   object{"properties": object{"type": object{"const": name}}, "required": []string{"type"}},
			"then": keysSchema(types, reflect.TypeFor[Upstream](), reflect.TypeOf(types[name]()).Elem()),
		})
	}
	return object{"type": "object", "required": []string{"type"}, "properties": object{"type": object{"enum": names}}, "allOf": cases}
}

// settingsSchema joins the schemas, each of which describes some settings from the top. It allows other keys, for a team's own rules.
func settingsSchema(policies fs.FS) (settings, defs object, err error) {
	defs = object{}
	var parts []any
	err = fs.WalkDir(policies, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "settings.schema.json" {
			return err
		}
		text, err := fs.ReadFile(policies, name)
		if err != nil {
			return err
		}
		key := strings.ReplaceAll(strings.TrimSuffix(name, ".schema.json"), "/", ".")
		var part object
		if err := json.Unmarshal([]byte(strings.ReplaceAll(string(text), `"#/`, `"#/$defs/`+key+"/")), &part); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		delete(part, "$schema")
		defs[key], parts = part, append(parts, ref(key))
		return nil
	})
	return object{"anyOf": []any{object{"type": "null"}, object{"allOf": parts}}}, defs, err
}
