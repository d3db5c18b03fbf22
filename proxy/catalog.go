package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	// A list that is in use is fetched again in the background once it is
	// renewAfter old, and waited for once it is expireAfter old.
	renewAfter   = 5 * time.Second
	expireAfter  = 30 * time.Second
	fetchTimeout = 2 * time.Minute // a child may have to be downloaded first

	maxItems     = 50_000 // in one list
	maxPages     = 5_000
	maxListBytes = 64 << 20
	maxToolName  = 512 // bytes; MCP asks for 128, and PostgreSQL cannot index the pin of a much longer one
)

// catalog remembers one list of an app's, so that a call can be checked against it.
type catalog struct {
	last     atomic.Pointer[listing]
	outdated atomic.Bool
	renewed  atomic.Int64 // when a fetch last began, in Unix nanoseconds
	fetches  singleflight.Group
}

// listing is one whole list, by the names that clients use. It never changes.
type listing struct {
	items   map[string]*item
	folded  func() map[string][]*item // resources by [foldURI]
	fetched time.Time
	launch  string
}

// peek looks in the last listing, however old.
func (c *catalog) peek(name string) *item {
	if last := c.last.Load(); last != nil {
		return last.items[name]
	}
	return nil
}

func (r *route) forgetCatalogs() {
	for k := range r.catalogs {
		r.catalogs[k].outdated.Store(true)
	}
}

// current returns a listing that is recent enough to decide by.
func (c *call) current(k kind) (*listing, error) {
	known := &c.route.catalogs[k]
	last := known.last.Load()
	if last == nil || known.outdated.Load() || last.launch != c.input.Upstream.Launch || c.began.Sub(last.fetched) > expireAfter {
		return c.p.fetch(c.ctx, c.route, k, &c.request)
	}
	c.p.renew(c.route, k, &c.request, c.began)
	return last, nil
}

// knownItems is like current, but never waits for the app.
func (c *call) knownItems(k kind) (*listing, error) {
	if last := c.route.catalogs[k].last.Load(); last != nil {
		return last, nil
	}
	return c.current(k)
}

// renew fetches a list in the background, unless that was done a moment ago.
func (p *Proxy) renew(of *route, k kind, asker *request, now time.Time) {
	known := &of.catalogs[k]
	if began := known.renewed.Load(); now.UnixNano()-began > int64(renewAfter) && known.renewed.CompareAndSwap(began, now.UnixNano()) {
		p.startFetch(of, k, asker)
	}
}

// fetch lists as the asker would, since an app may show each caller its own list.
func (p *Proxy) fetch(ctx context.Context, of *route, k kind, asker *request) (*listing, error) {
	select {
	case result := <-p.startFetch(of, k, asker):
		return result.Val.(*listing), result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (p *Proxy) startFetch(of *route, k kind, asker *request) <-chan singleflight.Result {
	first := asker.derive(kinds[k].method, nil)
	known := &of.catalogs[k]
	return known.fetches.DoChan(asker.caller.ID+"\x00"+asker.session.Key, func() (any, error) {
		of.calls.Add(1)
		defer of.calls.Add(-1)
		ctx, cancel := context.WithTimeout(p.life, fetchTimeout)
		defer cancel()
		known.renewed.Store(time.Now().UnixNano())
		wasOutdated := known.outdated.Swap(false)
		listed, err := p.listAll(ctx, of, k, first)
		if err != nil && wasOutdated {
			known.outdated.Store(true)
		}
		return listed, err
	})
}

func (p *Proxy) listAll(ctx context.Context, of *route, k kind, r *request) (*listing, error) {
	launch, err := of.Upstream.Launch(ctx)
	if err != nil {
		return nil, err
	}
	client := r.client(newCallID())
	var items []*item
	for page, size := 0, 0; ; page++ {
		response, err := askDirectly(ctx, of, &client, r)
		if err != nil {
			return nil, err
		}
		if response.Error != nil && wire.Code(response) != wire.CodeMethodNotFound {
			return nil, fmt.Errorf("it answered %s with an error: %.300s", r.method, wire.ObjectOf(response.Error).String("message"))
		}
		result := wire.ObjectOf(response.Result)
		items, size = append(items, p.itemsOf(of, k, result)...), size+len(response.Result)
		cursor := result.String("nextCursor")
		if len(items) > maxItems || size > maxListBytes || page == maxPages {
			return nil, fmt.Errorf("its %s has over %d items, %d pages or %d MiB", r.method, maxItems, maxPages, maxListBytes>>20)
		}
		if cursor == "" {
			return p.remember(ctx, of, k, items, launch)
		}
		r.setParams(r.params.With("cursor", wire.Quote(cursor)))
	}
}

// itemsOf reads one page. An item that has not changed keeps its compiled schema.
func (p *Proxy) itemsOf(r *route, k kind, page wire.Object) (items []*item) {
	for _, raw := range wire.Elements(page.Get(kinds[k].field)) {
		name := wire.ObjectOf(raw).String(kinds[k].key)
		if k == tools && len(name) > maxToolName {
			if known, _ := p.clashes.ContainsOrAdd("too long "+r.Name, struct{}{}); !known {
				p.options.Log.Warn("a tool whose name is too long is withheld; shorten it in the app", "upstream", r.Name, "bytes", len(name), "limit", maxToolName)
			}
			continue
		}
		it := r.catalogs[k].peek(r.exposedAs(k, name))
		if it == nil || !bytes.Equal(it.raw, raw) {
			it = r.newItem(k, bytes.Clone(raw))
		}
		if it != nil {
			items = append(items, it)
		}
	}
	if k != tools {
		return items
	}
	// Of two tools with one name the last is pinned and checked, so only it may be shown.
	last := make(map[string]int, len(items))
	for i, it := range items {
		last[it.exposed] = i
	}
	unique := items[:0]
	for i, it := range items {
		if last[it.exposed] == i {
			unique = append(unique, it)
		}
	}
	return unique
}

func (p *Proxy) remember(ctx context.Context, of *route, k kind, items []*item, launch string) (*listing, error) {
	if err := p.pin(ctx, of, k, items, true); err != nil {
		return nil, err
	}
	listed := &listing{items: make(map[string]*item, len(items)), fetched: time.Now(), launch: launch}
	for _, it := range items {
		listed.items[it.exposed] = it
	}
	listed.folded = sync.OnceValue(func() map[string][]*item { return byFoldedURI(listed.items) })
	of.catalogs[k].last.Store(listed)
	return listed, nil
}

func (p *Proxy) pin(ctx context.Context, of *route, k kind, items []*item, whole bool) error {
	if k != tools {
		return nil
	}
	definitions := make(map[string]json.RawMessage, len(items))
	for _, it := range items {
		definitions[it.name] = it.pinned
	}
	if err := p.options.Pins.Observe(ctx, of.Name, definitions, whole); err != nil {
		return storeError(err)
	}
	return nil
}

// learn takes note of a page that passes on its way to a client.
func (c *call) learn(k kind, page wire.Object) ([]*item, error) {
	items := c.p.itemsOf(c.route, k, page)
	// A parameter that Postern does not know may have narrowed the list.
	if c.params.Value("cursor") == nil && len(c.params.Without("_meta", "cursor")) == 0 && page.String("nextCursor") == "" {
		_, err := c.p.remember(c.ctx, c.route, k, items, c.input.Upstream.Launch)
		return items, err
	}
	known := &c.route.catalogs[k]
	// The first sight of an app accepts its tools, so it has to be of all of them.
	if k == tools && known.last.Load() == nil {
		if _, err := c.p.fetch(c.ctx, c.route, k, &c.request); err != nil {
			return nil, err
		}
	}
	for _, it := range items {
		if known.peek(it.exposed) != it {
			known.outdated.Store(true)
		}
	}
	return items, c.p.pin(c.ctx, c.route, k, items, false)
}
