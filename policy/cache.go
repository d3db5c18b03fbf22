package policy

import (
	"slices"
	"sync"
)

const (
	cacheBytes  = 8 << 20 // a cache that grows past this starts again, empty
	nodeBytes   = 500     // about what a node, its map and its answer take
	maxKeyBytes = 8 << 10 // an answer that depends on a longer value is not kept
)

// cache keeps answers by the input that their evaluation read. Policies are
// pure, so any input that agrees on those fields has the same answer.
//
// It is a decision tree: an inner node names a field, and has a child for each
// value seen there.
type cache[T any] struct {
	mu    sync.RWMutex
	root  *node[T]
	bytes int
}

type node[T any] struct {
	field    *field // nil in a leaf
	children map[string]*node[T]

	answer T
	reads  []*field
}

// get returns the leaf that fits the document, or nil.
func (c *cache[T]) get(d *document) *node[T] {
	c.mu.RLock()
	defer c.mu.RUnlock()
	n := c.root
	for n != nil && n.field != nil {
		d.key = n.field.appendKey(d.key[:0], d)
		n = n.children[string(d.key)]
	}
	return n
}

// canKey reports whether an answer that depends on the fields can be kept.
func canKey(reads []*field) bool {
	return !slices.ContainsFunc(reads, func(f *field) bool { return f.appendKey == nil })
}

// put keeps an answer that depends on the given fields and no others. They come
// in the order of reading, which puts those that every evaluation reads on top.
func (c *cache[T]) put(d *document, reads []*field, answer T) {
	if !canKey(reads) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes > cacheBytes {
		c.root, c.bytes = nil, 0
	}

	unasked := slices.Clone(reads)
	next := func() *node[T] {
		c.bytes += nodeBytes + len(d.key)
		if len(unasked) == 0 {
			return &node[T]{answer: answer, reads: reads}
		}
		return &node[T]{field: unasked[0], children: map[string]*node[T]{}}
	}
	if c.root == nil {
		c.root = next()
	}
	for n := c.root; n.field != nil; {
		unasked = slices.DeleteFunc(unasked, func(f *field) bool { return f == n.field })
		if d.key = n.field.appendKey(d.key[:0], d); len(d.key) > maxKeyBytes {
			return
		}
		child := n.children[string(d.key)]
		if child == nil {
			child = next()
			n.children[string(d.key)] = child
		}
		n = child
	}
}
