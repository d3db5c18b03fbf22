package kanna

import (
	"bytes"
	"errors"
	"io"
	"maps"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// object is a JSON object whose members are kept as they were written.
type object map[string]jsontext.Value

// text returns the named member if it is a string.
func (o object) text(name string) string {
	var s string
	if json.Unmarshal(o[name], &s) != nil {
		return ""
	}
	return s
}

// into decodes the object's members into a struct.
func (o object) into(v any) error {
	return json.Unmarshal(encode(o), v)
}

// encode marshals values of this package's own types, which cannot fail.
func encode(v any) jsontext.Value {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err)
	}
	return data
}

func isNull(v jsontext.Value) bool {
	return len(v) == 0 || v.Kind() == 'n'
}

// cleanFrame drops every debugRaw member, which repeats a whole entry as a
// string. It also mends the half surrogate pairs that JavaScript leaves when
// it cuts a string, and that strict parsers refuse.
func cleanFrame(frame []byte) ([]byte, error) {
	var out bytes.Buffer
	from := jsontext.NewDecoder(bytes.NewBuffer(frame), jsontext.AllowInvalidUTF8(true))
	to := jsontext.NewEncoder(&out, jsontext.AllowInvalidUTF8(true))
	for {
		token, err := from.ReadToken()
		if errors.Is(err, io.EOF) {
			return out.Bytes(), nil
		}
		if err != nil {
			return nil, err
		}
		parent, tokens := from.StackIndex(from.StackDepth())
		if token.Kind() == '"' && parent == '{' && tokens%2 == 1 && token.String() == "debugRaw" {
			err = from.SkipValue()
		} else {
			err = to.WriteToken(token)
		}
		if err != nil {
			return nil, err
		}
	}
}

// object returns the named member if it is an object.
func (o object) object(name string) object {
	var member object
	if json.Unmarshal(o[name], &member) != nil {
		return nil
	}
	return member
}

func isEmpty(v jsontext.Value) bool {
	return isNull(v) || sameJSON(v, []byte("{}")) || sameJSON(v, []byte("[]"))
}

// canonical drops the differences of spacing, escapes and the order of members.
func canonical(v jsontext.Value) string {
	v = v.Clone()
	_ = v.Canonicalize() // what is missing stays empty
	return string(v)
}

func sameJSON(a, b jsontext.Value) bool { return canonical(a) == canonical(b) }

// mergePatch is JSON Merge Patch: https://www.rfc-editor.org/rfc/rfc7386#section-2
func mergePatch(target, patch object) object {
	merged := object{}
	maps.Copy(merged, target)
	for name, value := range patch {
		switch value.Kind() {
		case 'n':
			delete(merged, name)
		case '{':
			merged[name] = encode(mergePatch(target.object(name), patch.object(name)))
		default:
			merged[name] = value
		}
	}
	return merged
}
