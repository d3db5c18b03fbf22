package wire

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Object is a JSON object whose values are kept as written, in order. Its
// methods never change it, and treat nil as empty.
type Object []Member

// Member is one name and value of an [Object].
type Member struct {
	name  []byte
	Value []byte
}

// Name is the member's decoded name.
func (m Member) Name() string { return string(m.name) }

// ObjectOf splits valid JSON, and takes anything but an object as empty.
func ObjectOf(valid []byte) Object {
	object, _ := ParseObject(valid)
	return object
}

// Get returns a member's value, or nil.
func (o Object) Get(name string) []byte {
	for _, member := range o {
		if string(member.name) == name {
			return member.Value
		}
	}
	return nil
}

// Value is like Get, but takes null as absent.
func (o Object) Value(name string) []byte {
	if value := o.Get(name); !IsNull(value) {
		return value
	}
	return nil
}

// String returns a member's text, or "" if it is not a string.
func (o Object) String(name string) string { return Text(o.Get(name)) }

// True reports whether a member is true.
func (o Object) True(name string) bool { return string(o.Get(name)) == "true" }

// Object splits a member that is an object.
func (o Object) Object(name string) Object { return ObjectOf(o.Get(name)) }

// With returns the object with a member set, or removed if value is nil.
func (o Object) With(name string, value []byte) Object {
	if value == nil {
		return o.Without(name)
	}
	changed := append(make(Object, 0, len(o)+1), o...)
	for i, member := range changed {
		if string(member.name) == name {
			changed[i].Value = value
			return changed
		}
	}
	return append(changed, Member{name: []byte(name), Value: value})
}

// WithObject is like With, but leaves the member out if value is empty.
func (o Object) WithObject(name string, value Object) Object {
	if len(value) == 0 {
		return o.Without(name)
	}
	return o.With(name, value.Bytes())
}

// Without returns the object less the named members.
func (o Object) Without(names ...string) Object {
	return o.WithoutFunc(func(name []byte) bool { return slices.Contains(names, string(name)) })
}

// WithoutFunc returns the object less the members whose names match. If none does, it is the same object.
func (o Object) WithoutFunc(match func(name []byte) bool) Object {
	matches := func(m Member) bool { return match(m.name) }
	if !slices.ContainsFunc(o, matches) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), matches)
}

// Bytes encodes the object.
func (o Object) Bytes() []byte {
	size := len("{}")
	for _, member := range o {
		size += len(member.name) + len(member.Value) + len(`"":,`)
	}
	out := append(make([]byte, 0, size), '{')
	for i, member := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(AppendQuote(out, member.name), ':'), member.Value...)
	}
	return append(out, '}')
}

// CheckCase refuses a key that differs only in case from a known one, since an
// app that ignores case would read a value that policy did not.
func (o Object) CheckCase(known []string) *Error {
	for _, member := range o {
		if slices.Contains(known, string(member.name)) {
			continue
		}
		for _, name := range known {
			if bytes.EqualFold(member.name, []byte(name)) {
				return Errorf(CodeInvalidRequest, "The key %q differs only in case from %q. Use that spelling.", member.name, name)
			}
		}
	}
	return nil
}

// Array encodes elements as a JSON array.
func Array(elements [][]byte) []byte {
	return slices.Concat([]byte("["), bytes.Join(elements, []byte(",")), []byte("]"))
}

// IsObject reports whether a value is a JSON object.
func IsObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }

// IsString reports whether a value is a JSON string.
func IsString(value []byte) bool { return len(value) > 0 && value[0] == '"' }

// IsNull reports whether a value is null.
func IsNull(value []byte) bool { return string(value) == "null" }

// Text decodes a JSON string. Any other value gives "".
func Text(valid []byte) string {
	if !IsString(valid) {
		return ""
	}
	return string(unquote(valid))
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // the input is valid
	return text
}

// Quote encodes text as a JSON string.
func Quote(text string) []byte { return AppendQuote(make([]byte, 0, len(text)+2), text) }

// AppendQuote appends text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendQuote[Text ~string | ~[]byte](dst []byte, text Text) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}
