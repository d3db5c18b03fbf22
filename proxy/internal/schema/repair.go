package schema

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
)

// repaired is a schema of any draft, or of OpenAPI, rewritten as valid draft 2020-12.
// What made no sense is left out, so it never refuses what its author meant to allow.
type repaired struct {
	document   any
	flaws      []string
	refers     bool
	backtracks bool // a pattern needs the backtracking engine
}

type repairer struct {
	repaired
	mayBacktrack bool
	oldDraft     bool             // draft 7 or earlier, where a $ref hides the keywords beside it
	nodes        map[string]*node // by JSON pointer
	references
	lastSteps []func() // run once every node knows whether it is loose
}

// source is a subschema as the app wrote it.
type source struct {
	value   any
	pointer string
	base    *url.URL // of the schema around it
}

// node is a repaired subschema.
type node struct {
	schema   any            // a boolean, keywords, or a wrapper around them
	keywords map[string]any // nil for a boolean
	parents  []*node
	inPlace  []*node // the children that describe the same value
	// loose says that a check was left out here or below. Such a node matches too
	// much, which under not, oneOf or if would refuse good arguments.
	loose bool
	// lostMembers says that it no longer names every property and item that it did.
	lostMembers bool
}

var oldDraft = regexp.MustCompile(`/draft-0\d/`)

func repair(document any, mayBacktrack bool) repaired {
	top, _ := document.(map[string]any)
	dialect, _ := top["$schema"].(string)
	r := &repairer{mayBacktrack: mayBacktrack, oldDraft: oldDraft.MatchString(dialect), nodes: map[string]*node{}}
	r.root = source{value: document, base: &url.URL{Scheme: "postern", Path: "/inputSchema"}}
	root := r.subschema(r.root)
	definitions := r.linkReferences()
	for _, step := range r.lastSteps {
		step()
	}
	if r.document, r.refers = root.schema, len(definitions) > 0; r.refers {
		r.document = map[string]any{"allOf": []any{root.schema}, "$defs": definitions}
	}
	return r.repaired
}

func (r *repairer) subschema(from source) *node {
	if n := r.nodes[from.pointer]; n != nil {
		return n
	}
	n := &node{schema: true}
	r.nodes[from.pointer] = n
	written, isObject := asObject(from.value)
	switch allowed, isBool := from.value.(bool); {
	case isBool:
		n.schema = allowed
	case !isObject && from.value != nil:
		r.flaw(n, from.pointer, "is not a schema")
	case len(written) > 0:
		n.keywords = map[string]any{}
		n.schema = n.keywords
		(&subschemaRepair{r, n, from, written}).run()
	}
	return n
}

// asObject takes [] for {}, since PHP writes both alike.
func asObject(value any) (map[string]any, bool) {
	if list, isList := value.([]any); isList {
		return nil, len(list) == 0
	}
	object, ok := value.(map[string]any)
	return object, ok
}

func (r *repairer) flaw(n *node, pointer, what string) {
	if len(r.flaws) < maxProblems {
		r.flaws = append(r.flaws, fmt.Sprintf("#%.*s %s", maxTextRunes, pointer, what))
	}
	n.loosen()
}

func (n *node) loosen() {
	if !n.loose {
		n.loose = true
		for _, parent := range n.parents {
			parent.loosen()
		}
	}
}

func (n *node) adopt(child *node, inPlace bool) {
	child.parents = append(child.parents, n)
	if inPlace {
		n.inPlace = append(n.inPlace, child)
	}
	if child.loose {
		n.loosen()
	}
}

// anyInPlace tries the node and all that describe the same value.
func (n *node) anyInPlace(seen map[*node]bool, match func(*node) bool) bool {
	if seen[n] {
		return false
	}
	seen[n] = true
	return match(n) || slices.ContainsFunc(n.inPlace, func(child *node) bool { return child.anyInPlace(seen, match) })
}
