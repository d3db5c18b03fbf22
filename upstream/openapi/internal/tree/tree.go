// Package tree reads JSON or YAML into one form that keeps the order of keys and every digit.
//
// A nil node stands for anything that is missing, and every method takes one.
// So a flawed document can be read without a check at each step.
package tree

import (
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
)

// Kind is a JSON type.
type Kind uint8

// The kinds of node.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

const (
	indexFrom = 16 // keys
	maxHops   = 32 // from one reference to the next
)

// Node is one value. A YAML alias shares its anchor's node.
type Node struct {
	kind   Kind
	text   string // of a scalar, as written
	keys   []string
	values []*Node
	index  map[string]int
}

// NewString returns a node with a text.
func NewString(text string) *Node { return &Node{kind: String, text: text} }

// NewMap returns an empty map.
func NewMap() *Node { return &Node{kind: Map} }

// Set gives a map a member, in place of any with that key, and returns the map.
func (n *Node) Set(key string, value *Node) *Node {
	if at := n.find(key); at >= 0 {
		n.values[at] = value
		return n
	}
	n.keys, n.values = append(n.keys, key), append(n.values, value)
	if len(n.keys) == indexFrom {
		n.index = map[string]int{}
	}
	for n.index != nil && len(n.index) < len(n.keys) {
		n.index[n.keys[len(n.index)]] = len(n.index)
	}
	return n
}

func (n *Node) find(key string) int {
	if n.index == nil {
		return slices.Index(n.keys, key)
	}
	if at, found := n.index[key]; found {
		return at
	}
	return -1
}

// Kind is Null for a missing node.
func (n *Node) Kind() Kind {
	if n == nil {
		return Null
	}
	return n.kind
}

// Get follows keys through maps.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		if n == nil {
			return nil
		}
		at := n.find(key)
		if at < 0 {
			return nil
		}
		n = n.values[at]
	}
	return n
}

// Text is a scalar as it was written, and otherwise empty.
func (n *Node) Text() string {
	if n == nil {
		return ""
	}
	return n.text
}

// True also takes "true" in quotes.
func (n *Node) True() bool { return strings.EqualFold(n.Text(), "true") }

// Items returns the elements of a list, and a scalar as a list of one.
func (n *Node) Items() []*Node {
	switch n.Kind() {
	case Null, Map:
		return nil
	case List:
		return n.values
	}
	return []*Node{n}
}

// Texts returns the text of each of Items.
func (n *Node) Texts() (texts []string) {
	for _, item := range n.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Members yields the members of a map in order.
func (n *Node) Members() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		for i := 0; n != nil && i < len(n.keys) && yield(n.keys[i], n.values[i]); i++ { //nolint:revive // the condition does the work
		}
	}
}

// JSON encodes the node, or returns nil if that takes more than about limit bytes.
func (n *Node) JSON(limit int) []byte {
	if out := n.appendJSON(nil, limit); len(out) <= limit {
		return out
	}
	return nil
}

func (n *Node) appendJSON(out []byte, limit int) []byte {
	brackets := "[]"
	switch n.Kind() {
	case Null:
		return append(out, "null"...)
	case Bool:
		return strconv.AppendBool(out, n.True())
	case Number:
		return append(out, n.text...)
	case String:
		return wire.AppendQuote(out, n.text)
	case Map:
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i := 0; i < len(n.values) && len(out) <= limit; i++ {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == Map {
			out = append(wire.AppendQuote(out, n.keys[i]), ':')
		}
		out = n.values[i].appendJSON(out, limit)
	}
	return append(out, brackets[1])
}

// At returns what a reference such as #/components/schemas/Pet names in this document.
// A reference to anywhere else names nothing.
func (n *Node) At(reference string) *Node {
	pointer, inside := strings.CutPrefix(reference, "#/")
	if !inside {
		return nil
	}
	for step := range strings.SplitSeq(pointer, "/") {
		step = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
		next := n.Get(step)
		if decoded, err := url.PathUnescape(step); next == nil && err == nil {
			next = n.Get(decoded)
		}
		if i, err := strconv.Atoi(step); err == nil && n.Kind() == List && i >= 0 && i < len(n.values) {
			next = n.values[i]
		}
		n = next
	}
	return n
}

// BrokenReference is a $ref that leads nowhere inside the document.
type BrokenReference string

func (r BrokenReference) Error() string {
	quoted := strconv.Quote(string(r[:min(len(r), 200)]))
	if !strings.HasPrefix(string(r), "#") {
		return "the reference " + quoted + " leads outside the document; bundle the document into one file"
	}
	return "the reference " + quoted + " leads nowhere; mend the document"
}

// Resolve returns a node of this document, or what it refers to.
func (n *Node) Resolve(node *Node) (*Node, error) {
	for hops := 0; node.Get("$ref").Kind() == String; hops++ {
		reference := node.Get("$ref").Text()
		if node = n.At(reference); node == nil || hops == maxHops {
			return nil, BrokenReference(reference)
		}
	}
	return node, nil
}
