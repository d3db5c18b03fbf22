package catalog

import (
	"cmp"
	"slices"

	"github.com/postern-mcp/postern/internal/wire"
)

// A widget is the page that an MCP Apps host draws for a tool:
// https://modelcontextprotocol.io/extensions/apps/overview

// Hosts also read the widget's URI from these keys of a tool's _meta.
var otherWidgetKeys = []string{"ui/resourceUri", "openai/outputTemplate"}

// WidgetOf returns the URI of a tool's widget, or "".
func WidgetOf(tool wire.Object) string {
	meta := tool.Object("_meta")
	return cmp.Or(meta.Object("ui").String("resourceUri"), meta.String(otherWidgetKeys[0]), meta.String(otherWidgetKeys[1]))
}

// WithWidget returns the tool with its widget at another URI.
func WithWidget(tool wire.Object, uri string) wire.Object {
	meta, before := tool.Object("_meta"), WidgetOf(tool)
	if ui := meta.Object("ui"); ui.String("resourceUri") == before {
		meta = meta.WithObject("ui", ui.With("resourceUri", wire.Quote(uri)))
	}
	for _, key := range otherWidgetKeys {
		if meta.String(key) == before {
			meta = meta.With(key, wire.Quote(uri))
		}
	}
	return tool.WithObject("_meta", meta)
}

// NamesWidget reports whether a tool of the list has its widget at the URI. The list may be nil.
func (l *List) NamesWidget(uri string) bool { return l != nil && l.widgets[uri] }

// CalledByWidget returns the tool that a widget means by a name, or nil: a widget knows nothing of prefixes.
func (l *List) CalledByWidget(prefix, name string) *Item {
	if l == nil || len(l.widgets) == 0 {
		return nil
	}
	it := l.Named(Tools.Expose(prefix, name))
	if it == nil {
		return nil
	}
	if visibility := it.Definition.Object("_meta").Object("ui").Value("visibility"); visibility != nil && !slices.Contains(wire.Texts(visibility), "app") {
		return nil
	}
	return it
}

// WidgetAlias lists a tool again under its own name, for widgets alone. Hosts refuse
// a widget's call to a tool that is not listed, and keep this entry from the model.
func (it *Item) WidgetAlias(shown []byte) []byte {
	tool := wire.ObjectOf(shown).With("name", wire.Quote(it.Name))
	return wire.WithMeta(tool, "ui", tool.Object("_meta").Object("ui").With("visibility", wire.Strings([]string{"app"})).Bytes()).Bytes()
}
