package proxy

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/postern-mcp/postern/internal/wire"
)

// Pages are large, because some clients read only the first.
const (
	mergedPageItems = 1000
	mergedPageBytes = 4 << 20
)

// position orders the merged list. As a cursor it stays right when items come and go.
type position struct{ upstream, name string }

func (a position) compare(b position) int {
	return cmp.Or(cmp.Compare(a.upstream, b.upstream), cmp.Compare(a.name, b.name))
}

func (a position) cursor() string {
	return base64.RawURLEncoding.EncodeToString([]byte(a.upstream + "/" + a.name))
}

func parseCursor(cursor string) (position, bool) {
	decoded, err := base64.RawURLEncoding.DecodeString(cursor)
	upstream, name, found := strings.Cut(string(decoded), "/")
	return position{upstream, name}, cursor == "" || err == nil && found
}

type listedItem struct {
	position
	raw []byte
}

func (m *merged) list(ctx context.Context, k kind) error {
	after, ok := parseCursor(m.params.String("cursor"))
	if !ok {
		return m.reject(wire.Errorf(wire.CodeInvalidParams, "This is not a cursor that Postern gave. List again without one."))
	}
	lists := make([][]listedItem, len(m.table.routes))
	responses := make([]wire.Message, len(m.table.routes))
	m.eachRoute(ctx, func(ctx context.Context, i int, of *route) { lists[i], responses[i] = m.listOne(ctx, of, k) })
	if refused, allRefused := refusedByAll(responses); allRefused {
		return m.respond(refused)
	}
	items := m.withoutShared(k, slices.Concat(lists...))
	slices.SortStableFunc(items, func(a, b listedItem) int { return a.compare(b.position) })
	items = slices.DeleteFunc(items, func(it listedItem) bool { return it.compare(after) <= 0 })

	var page [][]byte
	var result wire.Object
	for i, size := 0, 0; i < len(items); i++ {
		if i == mergedPageItems || size > mergedPageBytes {
			result = result.With("nextCursor", wire.Quote(items[i-1].cursor()))
			break
		}
		page, size = append(page, items[i].raw), size+len(items[i].raw)
	}
	return m.respond(ownResult(m.request, result.With(kinds[k].field, wire.Array(page))))
}

// listOne returns all that the caller may see of one upstream's list, or nothing and why.
func (m *merged) listOne(ctx context.Context, of *route, k kind) (items []listedItem, last wire.Message) {
	part := m.derive(m.method, nil)
	for size := 0; len(items) <= maxItems && size <= maxListBytes && ctx.Err() == nil; size += len(last.Result) {
		if last, _ = m.ask(ctx, of, *part); last.Result == nil {
			break
		}
		page := wire.ObjectOf(last.Result)
		for _, raw := range wire.Elements(page.Get(kinds[k].field)) {
			items = append(items, listedItem{position{of.Name, wire.ObjectOf(raw).String(kinds[k].key)}, raw})
		}
		cursor := page.String("nextCursor")
		if cursor == "" {
			return items, last
		}
		part.setParams(part.params.With("cursor", wire.Quote(cursor)))
	}
	return nil, last
}

// withoutShared drops the names that more than one upstream has, or had when it last answered.
func (m *merged) withoutShared(k kind, items []listedItem) []listedItem {
	listed := make(map[position]bool, len(items))
	for _, it := range items {
		listed[it.position] = true
	}
	return slices.DeleteFunc(items, func(it listedItem) bool {
		var sharers []string
		for _, r := range m.table.routes {
			if listed[position{r.Name, it.name}] || r.catalogs[k].peek(it.name) != nil {
				sharers = append(sharers, r.Name)
			}
		}
		m.p.logClash(k, it.name, sharers)
		return len(sharers) > 1
	})
}
