package config

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Section is a struct with defaults or rules of its own. Check is called once its keys have been read.
type Section interface {
	Check(at Position)
}

// Shorthand is a value that is either one word, such as off, or written in full.
type Shorthand interface {
	SetWord(word string) error
	// InFull points to where keys or a list are stored.
	InFull() any
}

// decode stores a node in a Go value. With isPath, its strings are file paths.
func decode(n *node, v reflect.Value, at Position, isPath bool) {
	if n.kind == broken {
		at.failed[at.path] = true
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *json.RawMessage:
		if n.kind != null {
			*target = appendJSON(nil, n, at)
		}
		return
	case *Upstream:
		target.decode(n, at)
		return
	case Shorthand:
		if n.kind == scalar {
			decodeScalar(n, at, target.SetWord)
		} else {
			decode(n, reflect.ValueOf(target.InFull()).Elem(), at, isPath)
		}
		return
	case encoding.TextUnmarshaler:
		decodeScalar(n, at, func(text string) error { return target.UnmarshalText([]byte(text)) })
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		decode(n, v.Elem(), at, isPath)
	case reflect.Struct:
		decodeStructs(n, at, v)
	case reflect.Map:
		decodeMap(n, v, at, isPath)
	case reflect.Slice:
		decodeList(n, v, at, isPath)
	default:
		decodeScalar(n, at, func(text string) error {
			if isPath {
				err := setPath(v, text, at.dir)
				at.paths[at.path] = v.String()
				return err
			}
			return setScalar(v, text)
		})
	}
}

// enter is the position of one of a mapping's entries.
func (p Position) enter(e entry) Position {
	inner := p.Key(e.key)
	inner.line = e.line
	p.lines[inner.path] = e.line
	return inner
}

func (p Position) enterItem(i int, item *node) Position {
	return p.enter(entry{key: strconv.Itoa(i), line: item.line})
}

func isMapping(n *node, at Position) bool {
	if n.kind == scalar || n.kind == list {
		at.Fail("expected keys with values, each on a line of its own as `key: value`")
	}
	return n.kind == mapping || n.kind == null
}

// decodeStructs spreads one mapping's keys over the fields of the structs.
func decodeStructs(n *node, at Position, structs ...reflect.Value) {
	if !isMapping(n, at) {
		return
	}
	var known []string
	for _, v := range structs {
		known = append(known, keysOf(v.Type())...)
	}
	for _, e := range n.entries {
		if !slices.Contains(known, e.key) {
			failUnknown(e, known, at)
		}
		for _, v := range structs {
			for key, field := range fieldsOf(v.Type()) {
				if key == e.key {
					decode(e.value, v.FieldByIndex(field.Index), at.enter(e), field.Tag.Get("yaml") == key+",path")
				}
			}
		}
	}
	for _, v := range structs {
		if section, ok := v.Addr().Interface().(Section); ok {
			section.Check(at)
		}
	}
}

// fieldsOf gives a struct's fields by their keys, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for _, field := range reflect.VisibleFields(t) {
			if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && !yield(key, field) {
				return
			}
		}
	}
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for key := range fieldsOf(t) {
		keys = append(keys, key)
	}
	return keys
}

var plainKey = regexp.MustCompile(`^[\w.-]{1,40}$`)

// failUnknown quotes the key only if it looks like one: a missing space or a
// stray comma turns a password into a key.
func failUnknown(e entry, known []string, at Position) {
	meant := closest(e.key, known)
	message := "unknown key; write `key: value` with a space after the colon, put quotes around a value with a comma in it, and " + Suggest("", known)
	if plainKey.MatchString(e.key) && (e.value.kind != null || meant != "") {
		message = fmt.Sprintf("unknown key %q; %s", e.key, Suggest(e.key, known))
	}
	at.mistakes = append(at.mistakes, mistake{e.line, at.path, message})
	if meant != "" {
		at.failed[at.Key(meant).path] = true // that it is missing is no news
	}
}

// hasName refuses an entry of a free-form mapping that may be a piece of a secret.
func hasName(e entry, at Position) bool {
	if e.value.kind == null {
		at.mistakes = append(at.mistakes, mistake{e.line, at.path,
			"an entry has no value; write `name: value` with a space after the colon, and put quotes around a value with a comma in it"})
	}
	return e.value.kind != null
}

func decodeMap(n *node, v reflect.Value, at Position, isPath bool) {
	if !isMapping(n, at) || len(n.entries) == 0 {
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range n.entries {
		if hasName(e, at) {
			value := reflect.New(v.Type().Elem()).Elem()
			decode(e.value, value, at.enter(e), isPath)
			v.SetMapIndex(reflect.ValueOf(e.key), value)
		}
	}
}

func decodeList(n *node, v reflect.Value, at Position, isPath bool) {
	if n.kind == scalar || n.kind == mapping {
		at.Fail("expected a list, written as [first, second] or as lines that start with `- `")
	}
	for i, item := range n.items {
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		decode(item, v.Index(i), at.enterItem(i, item), isPath)
	}
}

func decodeScalar(n *node, at Position, set func(text string) error) {
	switch n.kind {
	case null:
		at.Fail("there is no value; give one (in quotes if it starts with # or is ~ or null), or remove the key")
	case scalar:
		text, err := expand(n.text, at)
		if err == nil {
			err = set(text)
		}
		if err != nil {
			at.Fail("%v", err)
		}
	default:
		at.Fail("expected a single value; put it in quotes if it has brackets, braces or a colon in it")
	}
}

func setPath(v reflect.Value, path, dir string) error {
	switch {
	case path == "":
		return errors.New("the path is empty; give one, or remove the key")
	case path == "~" || strings.HasPrefix(path, "~/"):
		return errors.New("only a shell understands ~; write ${HOME} or the whole path")
	case filepath.IsAbs(path):
		v.SetString(filepath.Clean(path))
	default:
		v.SetString(filepath.Join(dir, path))
	}
	return nil
}

func setScalar(v reflect.Value, text string) error {
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return errors.New("expected a duration with its unit, such as 45s, 5m or 24h")
		}
		v.SetInt(int64(d))
	case v.CanInt():
		i, err := strconv.ParseInt(text, 10, v.Type().Bits())
		if err != nil {
			return errors.New("expected a whole number")
		}
		v.SetInt(i)
	case v.Kind() == reflect.Bool:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return errors.New("expected true or false")
		}
		v.SetBool(strings.EqualFold(text, "true"))
	default:
		v.SetString(text)
	}
	return nil
}
