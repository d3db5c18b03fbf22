package proxy

import (
	"context"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

// toOwner passes the request to the one upstream that has what it names.
func (m *merged) toOwner(ctx context.Context, k kind, name string) error {
	if owner := m.findOwner(ctx, k, name); owner != nil {
		return m.p.run(ctx, m.table, owner, m.request, m.to)
	}
	if m.method == wire.Complete || k != resources {
		return m.reject(unknownItem(k, name))
	}
	return m.reject(m.resourceNotFound(name))
}

// findOwner goes by the last lists, however old: a name does not pass to
// another upstream because its owner is down, and no call waits for a third one.
func (m *merged) findOwner(ctx context.Context, k kind, name string) *route {
	lists := []kind{k}
	if k == resources || k == templates {
		lists = []kind{resources, templates}
	}
	if owners := m.table.owners(k, name); len(owners) == 1 {
		now := time.Now()
		for _, other := range m.table.routes {
			for _, list := range lists {
				m.p.renew(other, list, m.request, now)
			}
		}
		return owners[0]
	}
	m.refresh(ctx, lists)
	return m.p.soleOwner(m.table.owners(k, name), k, name)
}

func (m *merged) refresh(ctx context.Context, lists []kind) {
	m.eachRoute(ctx, func(ctx context.Context, _ int, of *route) {
		for _, list := range lists {
			_, _ = m.p.fetch(ctx, of, list, m.request) // one that fails keeps its last list
		}
	})
}

// soleOwner returns nil for a name that upstreams share, and says so once in the log.
func (p *Proxy) soleOwner(owners []*route, k kind, name string) *route {
	if len(owners) == 1 {
		return owners[0]
	}
	var names []string
	for _, owner := range owners {
		if owner.catalogs[k].peek(name) != nil {
			names = append(names, owner.Name)
		}
	}
	p.logClash(k, name, names)
	return nil
}

func (p *Proxy) logClash(k kind, name string, upstreams []string) {
	if len(upstreams) < 2 {
		return
	}
	sharers := strings.Join(upstreams, ",")
	if known, _ := p.clashes.ContainsOrAdd(kinds[k].field+" "+sharers+" "+clip(name), struct{}{}); !known {
		p.options.Log.Warn("a name that upstreams share is withheld from /mcp; give one of them a prefix, or use /mcp/NAME",
			"kind", kinds[k].noun, "name", clip(name), "upstreams", sharers)
	}
}

// owners returns the upstreams that list a name. A URI that none lists belongs
// to those with a template that it fits, or else to those that use its scheme.
func (t *routeTable) owners(k kind, name string) []*route {
	owners := t.routesWhere(func(r *route) bool { return r.catalogs[k].peek(name) != nil })
	switch {
	case len(owners) > 0 || k == tools || k == prompts:
		return owners
	case k == templates:
		return t.routesWhere(func(r *route) bool { return r.catalogs[resources].peek(name) != nil })
	}
	owners = t.routesWhere(func(r *route) bool { return r.lists(templates, func(it *item) bool { return it.matches(name) }) })
	if scheme, _, found := strings.Cut(name, ":"); found && len(owners) == 0 {
		sameScheme := func(it *item) bool { return strings.HasPrefix(it.name, scheme+":") }
		owners = t.routesWhere(func(r *route) bool { return r.lists(resources, sameScheme) || r.lists(templates, sameScheme) })
	}
	return owners
}

func (t *routeTable) routesWhere(match func(*route) bool) (found []*route) {
	for _, r := range t.routes {
		if match(r) {
			found = append(found, r)
		}
	}
	return found
}

func (r *route) lists(k kind, match func(*item) bool) bool {
	if last := r.catalogs[k].last.Load(); last != nil {
		for _, it := range last.items {
			if match(it) {
				return true
			}
		}
	}
	return false
}
