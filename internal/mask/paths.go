package mask

import (
	"strconv"

	"github.com/postern-mcp/postern/internal/mask/named"
)

// node is a step in the tree of all masks' and filters' paths.
type node struct {
	children map[string]*node
	any      *node // the step "*"
	masked   kind  // not zero at the end of a mask's path
	filters  []*filter
}

// descend returns the node at the end of a path, making what is missing.
func (n *node) descend(path []string) *node {
	for _, step := range path {
		if step == "*" {
			if n.any == nil {
				n.any = &node{}
			}
			n = n.any
			continue
		}
		if n.children == nil {
			n.children = map[string]*node{}
		}
		if n.children[step] == nil {
			n.children[step] = &node{}
		}
		n = n.children[step]
	}
	return n
}

// follow appends the nodes that a key or index leads to.
func (n *node) follow(nodes []*node, step []byte) []*node {
	if next := n.children[string(step)]; next != nil {
		nodes = append(nodes, next)
	}
	if n.any != nil {
		nodes = append(nodes, n.any)
	}
	return nodes
}

// hiding says which values at a location, and below it, are replaced whole.
type hiding uint8

const (
	hideNothing hiding = iota
	hideStrings        // under a key mask
	hideLeaves         // under a path mask
)

// location is what the way to a value says about it.
type location struct {
	shape      *shape      // nil outside the protocol's own structure
	nodes      []*node     // the paths that have matched so far
	name       *named.Name // the secret's name that the value stands under, or nil
	hiddenAs   kind
	hide       hiding
	definition bool // only patterns and literals apply
}

// unnamed is for what stands in an object without a key, as only code does.
func (at location) unnamed() location {
	at.name = nil
	return at
}

// underKey returns the location of an object's member. Its nodes are pushed on
// w.nodes, for the caller to pop.
func (w *walk) underKey(at *location, shape *shape, key []byte, hasStem bool) location {
	if at.definition || shape.is(roleDefinition) {
		return location{definition: true}
	}
	child := location{shape: shape, hide: at.hide, hiddenAs: at.hiddenAs}
	if w.paths != nil {
		w.step(&child, at.nodes, key)
	}
	if child.hide != hideNothing || shape != nil {
		return child
	}
	if w.keys != nil {
		if p := w.keys.match(key); p != nil {
			child.hide, child.hiddenAs = hideStrings, p.kind
		}
	}
	if hasStem || at.name != nil {
		child.name = w.vocabulary.Member(at.name, key)
	}
	return child
}

// underIndex is underKey for an array's element, which has the array's shape.
func (w *walk) underIndex(at location, index int) location {
	if at.shape.is(roleOpaque) || at.shape.is(roleBinary) {
		at.shape = nil // nothing opaque is a list
	}
	if !at.definition && w.paths != nil {
		var digits [20]byte
		w.step(&at, at.nodes, strconv.AppendInt(digits[:0], int64(index), 10))
	}
	return at
}

func (w *walk) step(child *location, from []*node, step []byte) {
	mark := len(w.nodes)
	w.nodes = w.paths.follow(w.nodes, step) // a path may start at any depth
	for _, n := range from {
		w.nodes = n.follow(w.nodes, step)
	}
	child.nodes = w.nodes[mark:]
	for _, n := range child.nodes {
		if n.masked != (kind{}) {
			child.hide, child.hiddenAs = hideLeaves, n.masked
		}
	}
}
