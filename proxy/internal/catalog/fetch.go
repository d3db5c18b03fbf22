package catalog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	fetchTimeout = 2 * time.Minute // a child may have to be downloaded first
	// An app may drop one request and answer the next, so a fetch that is this old gets a rival.
	askAgainAfter = 8 * time.Second

	// One client's refused calls make the app list at most this often, unless it has said that its lists changed.
	recheckEvery = 5 * time.Second
	recheckBurst = 8 // of one caller's clients together, since a caller can make up clients

	maxItems     = 50_000 // in one list
	maxPages     = 5_000
	maxListBytes = 64 << 20
)

// Asker asks an app for lists on one client's behalf.
type Asker interface {
	// Pager returns a function that stays usable after the client's request has ended.
	Pager(k *Kind) Pager
}

// Pager asks for the page at a cursor, which is nil for the first, and returns the response.
type Pager func(ctx context.Context, cursor []byte) (wire.Message, error)

// fetch is one reading of a whole list, which outlives those who wait for it.
type fetch struct {
	Stamp
	done context.Context // ends once list and err are set
	list *List
	err  error
}

// Fetch asks the app now. It shares a fetch that is under way, unless that is of an earlier generation.
func (v View) Fetch(ctx context.Context, k *Kind) (*List, error) { return v.await(ctx, k, v.start(k)) }

// Recheck is [View.Fetch] before a refusal. No limit has counted such a call, so if the client has
// just had a recheck, this only waits for that one. The list is nil if the client has none.
func (v View) Recheck(ctx context.Context, k *Kind) (*List, error) {
	if f := v.recheck(k); f != nil && f.done.Err() == nil {
		return v.await(ctx, k, f)
	} else if f != nil && f.err != nil {
		return nil, f.err
	}
	own, _ := v.Own(k)
	return own, nil
}

func (v View) recheck(k *Kind) *fetch {
	c := v.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	own, caller := c.slot(v.key, k, now), c.slot(Key{Caller: v.key.Caller}, k, now)
	if caller.rechecks == nil {
		caller.rechecks = rate.NewLimiter(rate.Every(recheckEvery/recheckBurst), recheckBurst)
	}
	if last := own.recheck; (last == nil || last.generation != c.generation.Load() || now.Sub(last.asked) >= recheckEvery) && caller.rechecks.Allow() {
		own.recheck = v.startLocked(k)
	}
	return own.recheck
}

func (v View) await(ctx context.Context, k *Kind, first *fetch) (*List, error) {
	for latest := first; ; latest = v.start(k) {
		select {
		case <-first.done.Done():
			return first.list, first.err
		case <-latest.done.Done():
			return latest.list, latest.err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(max(askAgainAfter, time.Since(first.asked))):
		}
	}
}

func (v View) start(k *Kind) *fetch {
	v.catalog.mu.Lock()
	defer v.catalog.mu.Unlock()
	return v.startLocked(k)
}

func (v View) startLocked(k *Kind) *fetch {
	c := v.catalog
	stamp := c.Stamp("")
	own := c.slot(v.key, k, stamp.asked)
	if f := own.pending; f != nil && f.done.Err() == nil && f.generation == stamp.generation && stamp.asked.Sub(f.asked) < askAgainAfter {
		return f
	}
	c.fetched[k.index].Store(stamp.asked.UnixNano())
	done, finish := context.WithCancel(context.Background())
	f, pager := &fetch{Stamp: stamp, done: done}, v.asker.Pager(k)
	own.pending = f
	go func() {
		defer finish()
		ctx, cancel := context.WithTimeout(c.options.Life, fetchTimeout)
		defer cancel()
		var items []*Item
		if stamp.launch, f.err = c.options.Launch(ctx); f.err != nil {
			return
		}
		if items, f.err = c.Read(ctx, k, pager); f.err == nil {
			f.list, f.err = v.Remember(ctx, k, stamp, items)
		}
	}()
	return f
}

// Read returns all the pages of a list, and remembers nothing.
// https://modelcontextprotocol.io/specification/2026-07-28/server/utilities/pagination
func (c *Catalog) Read(ctx context.Context, k *Kind, pager Pager) (items []*Item, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var cursor []byte
	var account *budget.Account // of the latest page
	defer func() { account.Close(false) }()
	for pages, size := 0, 0; ; pages++ {
		account.Close(false)
		account = c.options.Account()
		response, err := pager(budget.With(ctx, account), cursor)
		if err != nil {
			return nil, err
		}
		page := wire.ObjectOf(response.Result)
		more := c.itemsOf(k, page)
		// An empty cursor is a cursor. But some apps write one for "no more", and then refuse it or start again.
		if string(cursor) == `""` && (len(more) == 0 && string(page.Get("nextCursor")) == `""` || response.Error != nil ||
			len(more) > 0 && slices.ContainsFunc(items, func(it *Item) bool { return it.Name == more[0].Name })) {
			return withoutTwins(k, items), nil
		}
		if response.Error != nil && wire.Code(response) != wire.CodeMethodNotFound {
			return nil, fmt.Errorf("it answered %s with an error: %s", k.Method, wire.ObjectOf(response.Error).String("message"))
		}
		items, size = append(items, more...), size+len(response.Result)
		if len(items) > maxItems || size > maxListBytes || pages == maxPages {
			return nil, fmt.Errorf("its %s has over %d items, %d pages or %d MiB", k.Method, maxItems, maxPages, maxListBytes>>20)
		}
		if cursor = page.Get("nextCursor"); !wire.IsString(cursor) {
			return withoutTwins(k, items), nil
		}
	}
}
