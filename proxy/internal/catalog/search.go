package catalog

import (
	"cmp"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/search"
)

// Search returns the tools that fit a query, best first. A tool's exact name finds that tool first.
func (l *List) Search(query string) (found []*Item) {
	named := l.Named(strings.TrimSpace(query))
	if named != nil {
		found = append(found, named)
	}
	for _, at := range l.index().Rank(query) {
		if it := l.Items[at]; it != named {
			found = append(found, it)
		}
	}
	return found
}

func indexOf(items []*Item) *search.Index {
	tools := make([]search.Tool, len(items))
	for i, it := range items {
		tools[i] = search.Tool{
			Name: it.Name, Description: it.Definition.String("description"),
			Title: cmp.Or(it.Definition.String("title"), wire.ObjectOf(it.Annotations).String("title")),
		}
		for _, parameter := range it.Definition.Object("inputSchema").Object("properties") {
			tools[i].Parameters = append(tools[i].Parameters, parameter.Name())
			// A REST operation has most of its parameters inside its body.
			for _, inner := range wire.ObjectOf(parameter.Value).Object("properties") {
				tools[i].Parameters = append(tools[i].Parameters, inner.Name())
			}
		}
	}
	return search.NewIndex(tools)
}

// OwnTools makes a list of tools that Postern itself offers. They take no prefix.
func OwnTools(definitions [][]byte) *List {
	items := make([]*Item, len(definitions))
	for i, raw := range definitions {
		items[i] = new(Catalog).newItem(Tools, wire.ObjectOf(raw).String("name"), raw)
	}
	return newList(items)
}
