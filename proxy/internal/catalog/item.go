package catalog

import (
	"regexp"
	"slices"
	"sync"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/schema"
	"github.com/postern-mcp/postern/proxy/internal/search"
)

// Kind is one of the lists that an app has.
type Kind struct {
	Method string
	Field  string // of the result
	Key    string // what names an item
	Noun   string // as postern.list sees it
	index  int
}

// The kinds of list.
var (
	Tools     = &Kind{wire.ListTools, "tools", "name", "tool", 0}
	Prompts   = &Kind{wire.ListPrompts, "prompts", "name", "prompt", 1}
	Resources = &Kind{wire.ListResources, "resources", "uri", "resource", 2}
	Templates = &Kind{wire.ListTemplates, "resourceTemplates", "uriTemplate", "resource", 3}

	kinds = [...]*Kind{Tools, Prompts, Resources, Templates}
)

// ListedBy returns the kind that a method lists, or nil.
func ListedBy(method string) *Kind {
	for _, k := range kinds {
		if k.Method == method {
			return k
		}
	}
	return nil
}

// Item is one tool, prompt, resource or template, as the app lists it. It never changes.
type Item struct {
	Name       string // the app's own name or URI for it
	Exposed    string // the clients'
	Raw        []byte
	ForPolicy  []byte // always has a name
	Definition wire.Object

	// Only a tool has these.
	Annotations []byte
	HTTP        policy.Operation
	Pinned      string // what must stay the same, in one spelling
	Widget      string // the ui:// resource that an MCP Apps host draws for it
	NeedsTask   bool
	Schema      func() *schema.Schema

	// Only a template has these. They return nil if it is malformed.
	pattern, loosePattern func() *regexp.Regexp
}

func (c *Catalog) newItem(k *Kind, name string, raw []byte) *Item {
	definition := wire.ObjectOf(raw)
	it := &Item{Name: name, Exposed: k.Expose(c.options.Prefix, name), Raw: raw, ForPolicy: raw, Definition: definition}
	if definition.String("name") == "" {
		it.ForPolicy = definition.With("name", wire.Quote(name)).Bytes()
	}
	switch k {
	case Tools:
		if annotations := definition.Get("annotations"); wire.IsObject(annotations) {
			it.Annotations = annotations
		}
		// Apps list these two differently in each era.
		pinned := definition.Without("execution")
		if pinned.Object("outputSchema").String("type") != "object" {
			pinned = pinned.Without("outputSchema")
		}
		it.Pinned, it.Widget = string(wire.Canonical(pinned.Bytes())), WidgetOf(definition)
		it.HTTP.Method, it.HTTP.Path = wire.OperationOf(definition)
		it.NeedsTask = definition.Object("execution").String("taskSupport") == "required"
		it.Schema = sync.OnceValue(func() *schema.Schema {
			compiled := schema.Compile(definition.Value("inputSchema"))
			if compiled.Flaws != nil {
				c.options.Log.Warn("parts of a tool's inputSchema cannot be checked, and are left to the app", "tool", name, "flaws", compiled.Flaws)
			}
			return compiled
		})
	case Templates:
		it.pattern = sync.OnceValue(func() *regexp.Regexp { return patternOf(name) })
		it.loosePattern = sync.OnceValue(func() *regexp.Regexp { return loosePatternOf(name) })
	}
	return it
}

// Expose returns the name under which clients see an item. Only tools and prompts take the prefix.
func (k *Kind) Expose(prefix, name string) string {
	if k.Key != "name" {
		return name
	}
	return policy.PrefixedName(prefix, name)
}

// Shown is the item under its exposed name, with a profile's annotations laid over its own.
func (it *Item) Shown(overlay []byte) []byte {
	if overlay == nil && it.Exposed == it.Name {
		return it.Raw
	}
	definition := it.Definition
	if it.Exposed != it.Name {
		definition = definition.With("name", wire.Quote(it.Exposed))
	}
	if overlay != nil {
		annotations := wire.ObjectOf(it.Annotations)
		for _, member := range wire.ObjectOf(overlay) {
			annotations = annotations.With(member.Name(), member.Value)
		}
		definition = definition.WithObject("annotations", annotations)
	}
	return definition.Bytes()
}

// List is one whole list. It never changes, and callers who were shown the same share it.
type List struct {
	Items   []*Item // in the app's order
	byName  map[string]*Item
	widgets map[string]bool
	folded  func() map[string][]*Item
	index   func() *search.Index
}

func newList(items []*Item) *List {
	l := &List{Items: items, byName: make(map[string]*Item, len(items)), widgets: map[string]bool{}}
	for _, it := range items {
		if l.byName[it.Exposed] = it; it.Widget != "" {
			l.widgets[it.Widget] = true
		}
	}
	l.folded = sync.OnceValue(func() map[string][]*Item { return byFoldedURI(items) })
	l.index = sync.OnceValue(func() *search.Index { return indexOf(items) })
	return l
}

// Named returns the item that clients know by a name, or nil. The list may be nil.
func (l *List) Named(exposed string) *Item {
	if l == nil {
		return nil
	}
	return l.byName[exposed]
}

// Any reports whether some item matches. The list may be nil.
func (l *List) Any(match func(*Item) bool) bool {
	return l != nil && slices.ContainsFunc(l.Items, match)
}
