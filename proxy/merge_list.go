package proxy

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
)

// Pages are large, because some clients read only the first.
const (
	mergedPageItems = 1000
	mergedPageBytes = 4 << 20
)

// mergedListTimeout also leaves policy time to judge a long list.
const mergedListTimeout = time.Minute

var errForeignCursor = wire.Errorf(wire.CodeInvalidParams, "This is not a cursor that Postern gave. List again without one.")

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

func (m *merged) list(ctx context.Context, k *catalog.Kind) error {
	after, ok := parseCursor(m.params.String("cursor"))
	if !ok {
		return m.reject(errForeignCursor)
	}
	lists := make([][]listedItem, len(m.table.routes))
	responses := make([]wire.Message, len(m.table.routes))
	part := m.derive(m.method, nil)
	part.patience = mergeTimeout
	m.eachRoute(ctx, mergedListTimeout, func(bounded context.Context, i int, of *route) {
		if responses[i], _ = m.ask(bounded, of, *part); ctx.Err() == nil { // a client that has left lacks nothing
			m.noteGap(k, of, responses[i])
		}
		for _, raw := range wire.Elements(wire.ObjectOf(responses[i].Result).Get(k.Field)) {
			lists[i] = append(lists[i], listedItem{position{of.Name, wire.ObjectOf(raw).String(k.Key)}, raw})
		}
	})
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
	return m.respond(ownResult(m.request, result.With(k.Field, wire.Array(page))))
}

// withoutShared drops the names that more than one upstream has, or had when it last
// answered. A widget's URI that several have is made to say whose it is.
func (m *merged) withoutShared(k *catalog.Kind, items []listedItem) (kept []listedItem) {
	listed := make(map[position]bool, len(items))
	for _, it := range items {
		listed[it.position] = true
	}
	hints := map[*route]*catalog.List{}
	for _, r := range m.table.routes {
		hints[r] = r.listed(k, r.listsFor(m.request).Hint(k))
	}
	for _, it := range items {
		var owners []*route
		var sharesWidget, shadowed bool
		definition := wire.ObjectOf(it.raw)
		widget, isAlias := catalog.WidgetOf(definition), k == catalog.Tools && hints[m.table.named(it.upstream)].Named(it.name) == nil
		for _, r := range m.table.routes {
			other := r.Name != it.upstream
			if hints[r].Named(it.name) != nil || listed[position{r.Name, it.name}] && r.itemNamed(hints[r], it.name) == nil {
				owners = append(owners, r)
			}
			shadowed = shadowed || other && isAlias && r.itemNamed(hints[r], it.name) != nil
			sharesWidget = sharesWidget || other && hints[r].NamesWidget(widget)
		}
		if sharesWidget {
			it.raw = catalog.WithWidget(definition, widget+widgetOwnerMark+url.QueryEscape(it.upstream)).Bytes()
		}
		if m.p.logClash(k, it.name, owners); len(owners) < 2 && !shadowed {
			kept = append(kept, it)
		}
	}
	return kept
}
