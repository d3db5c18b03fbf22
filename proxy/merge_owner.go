package proxy

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

// widgetOwnerMark and an upstream's name end the URI of a widget that several upstreams have.
const widgetOwnerMark = "?postern-upstream="

// toOwner passes the request to the one upstream that has what it names.
func (m *merged) toOwner(ctx context.Context, k *catalog.Kind, name string) error {
	if uri, owner, marked := strings.Cut(name, widgetOwnerMark); marked && m.method == wire.ReadResource {
		if owner, _ = url.QueryUnescape(owner); m.table.named(owner) != nil {
			m.setParams(m.params.With("uri", wire.Quote(uri)))
			return m.p.forward(ctx, m.table, m.table.named(owner), m.request, m.to)
		}
	}
	var owner *route
	if k == catalog.Tools {
		owner = m.signInOwner(ctx, name, false)
	}
	if owner == nil {
		owner = m.findOwner(ctx, k, name)
	}
	if owner == nil && k == catalog.Tools {
		owner = m.signInOwner(ctx, name, true)
	}
	if owner != nil {
		return m.p.forward(ctx, m.table, owner, m.request, m.to)
	}
	if k != catalog.Resources {
		return m.reject(unknownItem(k, name))
	}
	return m.reject(m.resourceNotFound(name))
}

// findOwner goes by the last lists, however old: a name does not pass to
// another upstream because its owner is down, and no call waits for a third one.
func (m *merged) findOwner(ctx context.Context, k *catalog.Kind, name string) *route {
	kinds := []*catalog.Kind{k}
	if k == catalog.Resources || k == catalog.Templates {
		kinds = []*catalog.Kind{catalog.Resources, catalog.Templates}
	}
	if strings.HasPrefix(name, "ui://") {
		kinds = append(kinds, catalog.Tools)
	}
	owners := m.owners(k, name)
	if len(owners) == 1 {
		// It may have been found by another client's list.
		view := owners[0].listsFor(m.request)
		if own, _ := view.Own(k); own == nil {
			_, _ = view.FetchWithin(ctx, k, mergeTimeout, func() {}) // one that fails keeps the hint
			owners = m.owners(k, name)
		}
	}
	if len(owners) != 1 {
		m.refresh(ctx, kinds)
		return m.soleOwner(k, name)
	}
	for _, other := range m.table.routes {
		for _, k := range kinds {
			other.listsFor(m.request).Renew(k)
		}
	}
	return owners[0]
}

func (m *merged) refresh(ctx context.Context, kinds []*catalog.Kind) {
	m.eachRoute(ctx, mergeTimeout, func(ctx context.Context, _ int, of *route) {
		for _, k := range kinds {
			_, _ = of.listsFor(m.request).Recheck(ctx, k) // one that fails keeps its last list
		}
	})
}

// soleOwner returns nil for a name that upstreams share, and says so once in the log.
func (m *merged) soleOwner(k *catalog.Kind, name string) *route {
	if owners := m.owners(k, name); len(owners) == 1 {
		return owners[0]
	}
	m.p.logClash(k, name, m.routesWhere(k, listsName(k, name)))
	return nil
}

func (p *Proxy) logClash(k *catalog.Kind, name string, owners []*route) {
	if len(owners) < 2 {
		return
	}
	var names []string
	for _, owner := range owners {
		names = append(names, owner.Name)
	}
	sharers := strings.Join(names, ",")
	if known, _ := p.clashes.ContainsOrAdd(k.Field+" "+sharers+" "+clip(name), struct{}{}); !known {
		p.services.Log.Warn("a name that upstreams share is withheld from /mcp; give one of them a prefix, or use /mcp/NAME",
			"kind", k.Noun, "name", clip(name), "upstreams", sharers)
	}
}

// owners returns the upstreams that list a name. A tool that none lists may be behind a search, or what a widget calls.
// A URI that none lists belongs to those with a tool that draws it, or else a template that it fits, or else another URI of its scheme.
func (m *merged) owners(k *catalog.Kind, name string) []*route {
	named := listsName(k, name)
	owners := m.routesWhere(k, named)
	switch {
	case len(owners) > 0 || k == catalog.Prompts:
		return owners
	case k == catalog.Tools:
		return m.routesWhere(k, func(r *route, list *catalog.List) bool { return r.itemNamed(list, name) != nil })
	case k == catalog.Templates:
		return m.routesWhere(catalog.Resources, named)
	}
	if owners = m.routesWhere(catalog.Tools, func(_ *route, list *catalog.List) bool { return list.NamesWidget(name) }); len(owners) > 0 {
		return owners
	}
	owners = m.routesWhere(catalog.Templates, func(_ *route, list *catalog.List) bool {
		return list.Any(func(it *catalog.Item) bool { return it.Matches(name) })
	})
	scheme, _, found := strings.Cut(name, ":")
	if len(owners) > 0 || !found {
		return owners
	}
	for _, k := range []*catalog.Kind{catalog.Resources, catalog.Templates, catalog.Tools} {
		owners = append(owners, m.routesWhere(k, func(r *route, list *catalog.List) bool {
			return !slices.Contains(owners, r) && list.Any(func(it *catalog.Item) bool {
				return k != catalog.Tools && strings.HasPrefix(it.Name, scheme+":") || strings.HasPrefix(it.Widget, scheme+":")
			})
		})...)
	}
	return owners
}

func listsName(k *catalog.Kind, name string) func(*route, *catalog.List) bool {
	return func(r *route, list *catalog.List) bool { return r.listed(k, list).Named(name) != nil }
}

func (m *merged) routesWhere(k *catalog.Kind, match func(*route, *catalog.List) bool) (found []*route) {
	for _, r := range m.table.routes {
		if match(r, r.listsFor(m.request).Hint(k)) {
			found = append(found, r)
		}
	}
	return found
}
