// Package jsonpath picks a value out of JSON by a path such as a.b.0.c.
package jsonpath

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
)

const maxSteps = 32

// Path is keys and list indexes joined by dots. "." is the whole value, and "" picks nothing.
type Path string

// UnmarshalText reads a path that is not empty.
func (p *Path) UnmarshalText(text []byte) error {
	steps := strings.Split(string(text), ".")
	if string(text) != "." && (slices.Contains(steps, "") || len(steps) > maxSteps || steps[0] == "$" || strings.ContainsAny(string(text), "[]{}*")) {
		return errors.New("expected keys and list indexes joined by dots, such as data.messages.0.text, or a lone dot for the whole value")
	}
	*p = Path(text)
	return nil
}

// Pick returns the value at the path in valid JSON, as it was written, or nil.
func (p Path) Pick(value []byte) []byte {
	switch p {
	case "":
		return nil
	case ".":
		return value
	}
	for step := range strings.SplitSeq(string(p), ".") {
		if wire.IsObject(value) {
			value = wire.ObjectOf(value).Get(step)
			continue
		}
		elements := wire.Elements(value)
		index, err := strconv.ParseUint(step, 10, 31)
		if err != nil || int(index) >= len(elements) {
			return nil
		}
		value = elements[index]
	}
	return value
}

// Text is a picked value as a person reads it: a string as it is, null as "", and anything else as JSON.
func Text(value []byte) string {
	if wire.IsString(value) || wire.IsNull(value) {
		return wire.Text(value)
	}
	return string(value)
}
