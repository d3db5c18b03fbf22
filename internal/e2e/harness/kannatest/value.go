package kannatest

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"
)

// Value is any JSON value, read by paths such as "chats.0.title". What is missing is empty.
type Value struct{ value any }

// Parse reads JSON. Other text becomes a string.
func Parse(text string) Value {
	var v Value
	if json.Unmarshal([]byte(text), &v.value) != nil {
		v.value = text
	}
	return v
}

// Get returns the value at a path. The empty path is the value itself.
func (v Value) Get(path string) Value {
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		list, _ := v.value.([]any)
		object, _ := v.value.(Object)
		v.value = object[step]
		if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			v.value = list[i]
		}
	}
	return v
}

// Text returns a string as it is, null as "", and anything else as JSON.
func (v Value) Text(path string) string {
	switch value := v.Get(path).value.(type) {
	case nil:
		return ""
	case string:
		return value
	default:
		return toJSON(value)
	}
}

// List returns the elements of an array.
func (v Value) List(path string) []Value {
	elements, _ := v.Get(path).value.([]any)
	list := make([]Value, len(elements))
	for i, element := range elements {
		list[i].value = element
	}
	return list
}

// Find returns the first element of an array whose field has the given text.
func (v Value) Find(path, field, text string) Value {
	for _, element := range v.List(path) {
		if element.Text(field) == text {
			return element
		}
	}
	return Value{}
}

func (v Value) String() string { return v.Text("") }

// MarshalJSON lets a value be passed on as an argument.
func (v Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.value) }

func (v Value) object(path string) Object {
	object, _ := v.Get(path).value.(Object)
	return object
}

func (v Value) number(path string, fallback int) int {
	if n, ok := v.Get(path).value.(float64); ok {
		return int(n)
	}
	return fallback
}

// with returns a copy of an object, with more members.
func with(object, more Object) Object {
	joined := Object{}
	maps.Copy(joined, object)
	maps.Copy(joined, more)
	return joined
}
