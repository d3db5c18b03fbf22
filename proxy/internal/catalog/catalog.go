// Package catalog remembers an app's lists, so that a call can be checked
// against the definition of what it names.
//
// An app may show each client its own lists, so each has a [View] of its own.
// [Catalog.Invalidate] starts a new generation, after which no call is decided
// by a list that was asked for earlier.
package catalog

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	// The view that is dropped to make room, or for being idle, is fetched again when it is needed.
	maxViews    = 16_384
	idleAfter   = time.Hour
	sharedLists = 8 // of each kind, kept so that views of the same list share its memory

	maxToolName = 512 // bytes; MCP asks for 128, and PostgreSQL cannot index the pin of a much longer one
)

// Options describes one app.
type Options struct {
	Prefix string
	Life   context.Context // ends all fetches
	// PerCaller says that each caller has an account of its own at the app, so its lists say nothing of another's.
	PerCaller bool
	// Account returns one that pays for a page while it is read.
	Account func() *budget.Account
	// Launch changes when the app restarts.
	Launch func(context.Context) (string, error)
	// Pin sees every list or page of tools before anyone else does. An error discards it.
	Pin func(ctx context.Context, shownTo Key, tools []*Item, whole bool) error
	Log *slog.Logger
}

// Key names a client as far as an app can tell it from others.
type Key struct {
	Caller  string
	Session string
	Traits  uint64 // a hash of all that the app is told of it, but for its session
}

// Catalog is the lists of one app. It is safe for concurrent use.
type Catalog struct {
	options    Options
	generation atomic.Uint64
	fetched    [len(kinds)]atomic.Int64 // when any view last began a fetch, in Unix nanoseconds
	tooLong    sync.Once

	mu     sync.Mutex // guards the rest, and every slot
	views  *simplelru.LRU[Key, *slots]
	recent [len(kinds)][]*List // newest first
}

// slots holds one client's lists.
type slots struct {
	byKind [len(kinds)]slot
	used   time.Time
}

type slot struct {
	last    *snapshot
	pending *fetch // the latest, which may have ended
	recheck *fetch // the latest that a refusal brought about
	// rechecks counts those of all a caller's clients, in the slot whose key has only the caller.
	rechecks *rate.Limiter
}

// Stamp says when a list was asked for.
type Stamp struct {
	generation uint64
	launch     string
	asked      time.Time
}

type snapshot struct {
	Stamp
	list     *List
	answered time.Time
}

// New returns an empty catalog.
func New(options Options) *Catalog {
	views, _ := simplelru.NewLRU[Key, *slots](maxViews, nil) // fails only for a size below one
	return &Catalog{options: options, views: views}
}

// Invalidate says that the app's lists may have changed.
func (c *Catalog) Invalidate() { c.generation.Add(1) }

// Stamp is to be taken before a list is asked for.
func (c *Catalog) Stamp(launch string) Stamp { return Stamp{c.generation.Load(), launch, time.Now()} }

// Latest returns the list that was last shown to anyone, or nil.
func (c *Catalog) Latest(k *Kind) *List {
	c.mu.Lock()
	defer c.mu.Unlock()
	if recent := c.recent[k.index]; len(recent) > 0 {
		return recent[0]
	}
	return nil
}

// peek returns the last list of a key, or nil, and makes no view for it.
func (c *Catalog) peek(key Key, k *Kind) *List {
	c.mu.Lock()
	defer c.mu.Unlock()
	if all, found := c.views.Peek(key); found && all.byKind[k.index].last != nil {
		return all.byKind[k.index].last.list
	}
	return nil
}

// slot needs c.mu.
func (c *Catalog) slot(key Key, k *Kind, now time.Time) *slot {
	all, found := c.views.Get(key)
	if !found {
		for _, oldest, ok := c.views.GetOldest(); ok && now.Sub(oldest.used) > idleAfter; _, oldest, ok = c.views.GetOldest() {
			c.views.RemoveOldest()
		}
		all = new(slots)
		c.views.Add(key, all)
	}
	all.used = now
	return &all.byKind[k.index]
}

// itemsOf reads one page. An item that is known already keeps its compiled schema.
func (c *Catalog) itemsOf(k *Kind, page wire.Object) (items []*Item) {
	c.mu.Lock()
	recent := c.recent[k.index]
	c.mu.Unlock()
	for _, raw := range wire.Elements(page.Get(k.Field)) {
		name := wire.ObjectOf(raw).String(k.Key)
		if k == Tools && len(name) > maxToolName {
			c.tooLong.Do(func() {
				c.options.Log.Warn("a tool whose name is too long is withheld; shorten it in the app", "bytes", len(name), "limit", maxToolName)
			})
		} else if name != "" {
			items = append(items, c.itemOf(k, name, raw, recent))
		}
	}
	return items
}

func (c *Catalog) itemOf(k *Kind, name string, raw []byte, recent []*List) *Item {
	exposed := k.Expose(c.options.Prefix, name)
	for _, list := range recent {
		if it := list.Named(exposed); it != nil && bytes.Equal(it.Raw, raw) {
			return it
		}
	}
	return c.newItem(k, name, bytes.Clone(raw))
}

// withoutTwins keeps the last of the tools that have one name: it is the one that is pinned and checked.
func withoutTwins(k *Kind, items []*Item) []*Item {
	if k != Tools {
		return items
	}
	last := make(map[string]int, len(items))
	for i, it := range items {
		last[it.Exposed] = i
	}
	unique := items[:0]
	for i, it := range items {
		if last[it.Exposed] == i {
			unique = append(unique, it)
		}
	}
	return unique
}

// store makes the items a client's list, unless it has one that was asked for later.
func (c *Catalog) store(key Key, k *Kind, stamp Stamp, items []*Item) *List {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	own, recent := c.slot(key, k, now), c.recent[k.index]
	if own.last != nil && own.last.asked.After(stamp.asked) {
		return own.last.list
	}
	same := func(l *List) bool {
		return slices.EqualFunc(l.Items, items, func(a, b *Item) bool { return a == b || bytes.Equal(a.Raw, b.Raw) })
	}
	var list *List
	changed := own.last != nil && !same(own.last.list)
	if at := slices.IndexFunc(recent, same); at >= 0 {
		list, recent = recent[at], slices.Concat(recent[:at], recent[at+1:])
	} else {
		list, changed = newList(items), changed || own.last == nil && len(recent) > 0
	}
	c.recent[k.index] = append([]*List{list}, recent[:min(len(recent), sharedLists-1)]...)
	// What has changed for one client has probably changed for the others.
	if changed && k == Tools && c.generation.Add(1) == stamp.generation+1 {
		stamp.generation++
	}
	own.last = &snapshot{stamp, list, now}
	c.slot(Key{Caller: key.Caller}, k, now).last = own.last
	return list
}
