package mask

import "strconv"

// node is a step in the tree of all masks' and filters' paths.
type node struct {
	named   map[string]*node
	any     *node // the step "*"
	masked  bool
	filters []*filter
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
		if n.named == nil {
			n.named = map[string]*node{}
		}
		if n.named[step] == nil {
			n.named[step] = &node{}
		}
		n = n.named[step]
	}
	return n
}

// follow appends the nodes that a key or index leads to.
func (n *node) follow(nodes []*node, step []byte) []*node {
	if next := n.named[string(step)]; next != nil {
		nodes = append(nodes, next)
	}
	if n.any != nil {
		nodes = append(nodes, n.any)
	}
	return nodes
}

// hiding says which values at a place, and below it, are replaced whole.
type hiding uint8

const (
	hideNothing hiding = iota
	hideStrings        // under a key mask
	hideLeaves         // under a path mask
)

// place is what the way to a value says about it.
type place struct {
	shape      *shape  // nil outside the protocol's own structure
	nodes      []*node // the paths that have matched so far
	hide       hiding
	definition bool // only patterns and literals apply
}

// underKey returns the place of an object's member. Its nodes are pushed on
// w.nodes, for the caller to pop.
func (w *walk) underKey(at place, key []byte) place {
	child := place{shape: at.shape.member(key), hide: at.hide}
	if at.definition || child.shape.is(roleDefinition) {
		return place{definition: true}
	}
	w.step(&child, at.nodes, key)
	if child.hide == hideNothing && child.shape == nil && w.keys.matches(key) {
		child.hide = hideStrings
	}
	return child
}

// underIndex is underKey for an array's element, which has the array's shape.
func (w *walk) underIndex(at place, index int) place {
	if at.shape.is(roleOpaque) {
		at.shape = nil // nothing opaque is a list
	}
	if !at.definition && w.paths != nil {
		var digits [20]byte
		w.step(&at, at.nodes, strconv.AppendInt(digits[:0], int64(index), 10))
	}
	return at
}

func (w *walk) step(child *place, from []*node, step []byte) {
	if w.paths == nil {
		return
	}
	mark := len(w.nodes)
	w.nodes = w.paths.follow(w.nodes, step) // a path may start at any depth
	for _, n := range from {
		w.nodes = n.follow(w.nodes, step)
	}
	child.nodes = w.nodes[mark:]
	for _, n := range child.nodes {
		if n.masked {
			child.hide = hideLeaves
		}
	}
}
