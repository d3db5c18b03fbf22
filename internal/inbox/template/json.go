package template

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
	"github.com/postern-mcp/postern/internal/wire"
)

// JSON is a JSON object whose string values may have placeholders.
//
// A string that is exactly one placeholder takes that value with its type.
// {"from": NAME, "map": {…}, "default": …} becomes what map has under the value of NAME.
type JSON struct {
	root node
	used []jsonpath.Path
}

type node interface {
	fill(values []byte) ([]byte, error)
}

type (
	constant []byte
	list     []node
	object   []member
	member   struct {
		name  string
		value node
	}
	translation struct {
		from     jsonpath.Path
		table    wire.Object
		fallback []byte
	}
)

// ParseJSON allows the placeholders that [ParseText] would.
func ParseJSON(text []byte, names ...string) (*JSON, error) {
	compact := jsontext.Value(text).Clone()
	if compact.Format() != nil || !wire.IsObject(compact) || isTranslation(wire.ObjectOf(compact)) {
		return nil, errors.New("expected the tool's arguments, as keys with values")
	}
	t := &JSON{}
	var err error
	if t.root, err = t.parse(compact, names); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *JSON) parse(value []byte, names []string) (node, error) {
	switch value[0] {
	case '"':
		text, err := ParseText(wire.Text(value), names...)
		for _, p := range text {
			t.used = append(t.used, p.path)
		}
		return text, err
	case '[':
		var parsed list
		for _, element := range wire.Elements(value) {
			inner, err := t.parse(element, names)
			if err != nil {
				return nil, err
			}
			parsed = append(parsed, inner)
		}
		return parsed, nil
	case '{':
		return t.parseObject(wire.ObjectOf(value), names)
	}
	return constant(value), nil
}

// isTranslation leaves alone an ordinary argument named "from", such as an email has.
func isTranslation(o wire.Object) bool { return o.Get("from") != nil && o.Get("map") != nil }

func (t *JSON) parseObject(o wire.Object, names []string) (node, error) {
	if isTranslation(o) {
		if !wire.IsObject(o.Get("map")) || len(o.Without("from", "map", "default")) > 0 {
			return nil, errors.New("a translation is written {from: message.FIELD, map: {old: new}}, and may have a default")
		}
		from, err := parseName(strings.TrimSuffix(strings.TrimPrefix(o.String("from"), "{{"), "}}"), names)
		t.used = append(t.used, from)
		return translation{from, o.Object("map"), o.Get("default")}, err
	}
	var parsed object
	for _, m := range o {
		inner, err := t.parse(m.Value, names)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, member{m.Name(), inner})
	}
	return parsed, nil
}

// Uses reports whether the template has the named placeholder.
func (t *JSON) Uses(name jsonpath.Path) bool { return slices.Contains(t.used, name) }

// UsesFieldOf reports whether any placeholder is a path below name.
func (t *JSON) UsesFieldOf(name string) bool {
	return slices.ContainsFunc(t.used, func(path jsonpath.Path) bool { return strings.HasPrefix(string(path), name+".") })
}

// Fill returns the JSON for a valid object of values. A missing or empty value is an error.
func (t *JSON) Fill(values []byte) ([]byte, error) { return t.root.fill(values) }

func need(path jsonpath.Path, values []byte) ([]byte, error) {
	value := path.Pick(values)
	switch {
	case value == nil:
		return nil, fmt.Errorf("{{%s}} is missing", path)
	case strings.TrimSpace(jsonpath.Text(value)) == "", !wire.IsString(value) && len(bytes.Trim(value, "[]{} \t\r\n")) == 0:
		return nil, fmt.Errorf("{{%s}} is empty", path)
	}
	return value, nil
}

func (c constant) fill([]byte) ([]byte, error) { return c, nil }

func (t Text) fill(values []byte) ([]byte, error) {
	var out strings.Builder
	for _, p := range t {
		if p.path == "" {
			out.WriteString(p.literal)
			continue
		}
		value, err := need(p.path, values)
		if err != nil || len(t) == 1 {
			return value, err
		}
		out.WriteString(jsonpath.Text(value))
	}
	return wire.Quote(out.String()), nil
}

func (l list) fill(values []byte) (_ []byte, err error) {
	elements := make([][]byte, len(l))
	for i, element := range l {
		if elements[i], err = element.fill(values); err != nil {
			return nil, err
		}
	}
	return wire.Array(elements), nil
}

func (o object) fill(values []byte) ([]byte, error) {
	var out wire.Object
	for _, m := range o {
		value, err := m.value.fill(values)
		if err != nil {
			return nil, err
		}
		out = out.With(m.name, value)
	}
	return out.Bytes(), nil
}

func (t translation) fill(values []byte) ([]byte, error) {
	value, err := need(t.from, values)
	if err != nil {
		return nil, err
	}
	if translated := t.table.Get(jsonpath.Text(value)); translated != nil {
		return translated, nil
	}
	if t.fallback == nil {
		return nil, fmt.Errorf("{{%s}} is %.60q, for which there is no entry in the map and no default", t.from, jsonpath.Text(value))
	}
	return t.fallback, nil
}
