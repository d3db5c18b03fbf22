package source

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/inbox/jsonpath"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	maxItems       = 5000 // in one answer
	maxItemBytes   = 256 << 10
	maxThreadBytes = 256

	// onlyThread is the key of the one thread of a source that has no thread path.
	onlyThread = "all"
)

// Item is one message, as a source found it.
type Item struct {
	Key    string // of fixed length; empty where [Bookmark.Last] tells what is new
	Thread string
	Sender string
	Text   string
	Raw    []byte // JSON
	// Sequence is the number that the app gave it, counting all its messages, or zero.
	Sequence int64
}

// KeyOf is the [Item.Key] of the message whose key path gives id. The number 7 and the text "7" are one id.
func KeyOf(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:16])
}

// ToolOutput is what a tool's result says: its structured content, or its first block of JSON, or its text.
func ToolOutput(result []byte) []byte {
	fields := wire.ObjectOf(result)
	if structured := fields.Value("structuredContent"); structured != nil {
		return structured
	}
	var texts []string
	for _, block := range wire.Elements(fields.Get("content")) {
		text := wire.ObjectOf(block).String("text")
		if value, ok := asJSON([]byte(text)); ok {
			return value
		}
		texts = append(texts, text)
	}
	return []byte(strings.Join(texts, "\n"))
}

// PickOutput returns the text at a path in a tool's output, or "".
func PickOutput(result []byte, path jsonpath.Path) string {
	value, ok := asJSON(ToolOutput(result))
	if !ok {
		return ""
	}
	return jsonpath.Text(path.Pick(value))
}

// asJSON is lenient, so that one item's fault does not spoil the others.
func asJSON(document []byte) ([]byte, bool) {
	value := jsontext.Value(bytes.TrimSpace(bytes.TrimPrefix(document, []byte("\ufeff"))))
	return value, value.IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// findings is what one document holds.
type findings struct {
	value   []byte // the document, if it is JSON
	items   []Item
	trouble error
}

func extract(paths config.Paths, document []byte) findings {
	value, isJSON := asJSON(document)
	switch {
	case paths.Items == "" && len(value) == 0:
		return findings{}
	case !isJSON && paths == config.Paths{}:
		value = wire.Quote(string(value))
	case !isJSON:
		return findings{trouble: fmt.Errorf("the answer is not JSON, so no path can be followed; it starts %.60q", document)}
	}
	found := findings{value: value}
	elements := [][]byte{value}
	if paths.Items != "" {
		if elements, found.trouble = listAt(paths.Items, value); found.trouble != nil {
			return found
		}
	}
	var bad []error
	for i, element := range elements {
		if item, err := itemOf(paths, element); err != nil {
			bad = append(bad, fmt.Errorf("item %d %w", i+1, err))
		} else {
			found.items = append(found.items, item)
		}
	}
	if len(bad) > 0 {
		found.trouble = fmt.Errorf("left out %d of %d items: %w", len(bad), len(elements), bad[0])
	}
	found.trouble = cmp.Or(found.trouble, unusedPath(paths, found.items))
	return found
}

func listAt(path jsonpath.Path, value []byte) ([][]byte, error) {
	list := path.Pick(value)
	if list == nil || list[0] != '[' && !wire.IsNull(list) {
		return nil, fmt.Errorf("the answer has no list at %q%s; check paths.items", path, keysOf(value))
	}
	elements := wire.Elements(list)
	if len(elements) > maxItems {
		return nil, fmt.Errorf("the answer has %d items, and the most is %d; ask the app for fewer at a time", len(elements), maxItems)
	}
	return elements, nil
}

func itemOf(paths config.Paths, element []byte) (Item, error) {
	if len(element) > maxItemBytes {
		return Item{}, fmt.Errorf("is larger than %d KiB", maxItemBytes>>10)
	}
	raw := jsontext.Value(element).Clone()
	if raw.Format(jsontext.PreserveRawStrings(true)) != nil {
		return Item{}, errors.New("repeats a key, or has text that is not valid Unicode")
	}
	if !wire.WithinBounds(raw) {
		return Item{}, errors.New("nests too deep, or has too long a number")
	}
	if hasFields := raw.Kind() == '{' || raw.Kind() == '['; !hasFields && paths.Text != "" && paths.Text != "." {
		return Item{}, fmt.Errorf("is not an object, so it has nothing at %q", paths.Text)
	}
	at := func(path jsonpath.Path) string { return jsonpath.Text(path.Pick(raw)) }
	item := Item{Thread: onlyThread, Sender: at(paths.Sender), Text: at(cmp.Or(paths.Text, ".")), Raw: raw, Sequence: numberOf(paths.Sequence.Pick(raw))}
	if paths.Thread != "" {
		item.Thread = at(paths.Thread)
	}
	id := at(paths.Key)
	switch {
	case item.Thread == "":
		return Item{}, fmt.Errorf("has nothing at %q%s; check paths.thread", paths.Thread, keysOf(raw))
	case len(item.Thread) > maxThreadBytes || strings.ContainsFunc(item.Thread, unicode.IsControl):
		return Item{}, fmt.Errorf("has a thread key of more than %d bytes, or with a control character; check paths.thread", maxThreadBytes)
	case strings.Contains(id+item.Thread, mask.Placeholder):
		return Item{}, errors.New("has its key or thread key hidden by a mask; narrow the mask")
	case id == "":
		id = inKeyOrder(raw)
	}
	item.Key = KeyOf(id)
	return item, nil
}

// inKeyOrder is the same for an item whose keys an app writes in another order each time.
func inKeyOrder(item jsontext.Value) string {
	ordered := item.Clone()
	_ = ordered.Format(jsontext.ReorderRawObjects(true)) // it is valid
	return string(ordered)
}

// unusedPath finds a path that is probably wrong, because no item has it. Its messages still come in.
func unusedPath(paths config.Paths, items []Item) error {
	check := func(name string, path jsonpath.Path) error {
		if path == "" || len(items) == 0 {
			return nil
		}
		for _, item := range items {
			if path.Pick(item.Raw) != nil {
				return nil
			}
		}
		return fmt.Errorf("no item has anything at %q%s; check paths.%s", path, keysOf(items[0].Raw), name)
	}
	return cmp.Or(check("key", paths.Key), check("text", paths.Text), check("sender", paths.Sender))
}

// keysOf helps to mend a path.
func keysOf(value []byte) string {
	var names []string
	for _, member := range wire.ObjectOf(value) {
		names = append(names, member.Name())
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf(" (its keys are %.200s)", strings.Join(names, ", "))
}
