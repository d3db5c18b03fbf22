package catalog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	// While lists are in use, one client's is fetched in the background every
	// renewAnyAfter, and each client's every renewOwnAfter. Calls wait for one that is expireAfter old.
	renewAnyAfter = 5 * time.Second
	renewOwnAfter = 20 * time.Second
	expireAfter   = 30 * time.Second
)

// Postern is the caller whose lists stand in for those of a client that a slow app has not answered yet.
const Postern = "postern"

// View is one client's lists of one app.
type View struct {
	catalog *Catalog
	key     Key
	asker   Asker
}

// View returns the lists of the client that has the key, and asks as the asker does.
func (c *Catalog) View(key Key, asker Asker) View { return View{c, key, asker} }

func (v View) last(key Key, k *Kind, now time.Time) *snapshot {
	v.catalog.mu.Lock()
	defer v.catalog.mu.Unlock()
	return v.catalog.slot(key, k, now).last
}

// Current returns a list that is recent enough to decide by, and whether it had to be fetched.
func (v View) Current(ctx context.Context, k *Kind, launch string) (_ *List, fetched bool, err error) {
	now := time.Now()
	last := v.last(v.key, k, now)
	if last == nil || last.generation != v.catalog.generation.Load() || last.launch != launch || now.Sub(last.answered) > expireAfter {
		list, err := v.Fetch(ctx, k)
		return list, true, err
	}
	if now.Sub(last.answered) > renewOwnAfter {
		v.start(k)
	}
	v.renew(k, now)
	return last.list, false, nil
}

// Renew fetches the list in the background, unless some client's was fetched a moment ago.
func (v View) Renew(k *Kind) { v.renew(k, time.Now()) }

func (v View) renew(k *Kind, now time.Time) {
	fetched := &v.catalog.fetched[k.index]
	if began := fetched.Load(); now.UnixNano()-began > int64(renewAnyAfter) && fetched.CompareAndSwap(began, now.UnixNano()) {
		v.start(k)
	}
}

// Own returns the client's last list however old, or nil, and its age.
func (v View) Own(k *Kind) (*List, time.Duration) {
	now := time.Now()
	if last := v.last(v.key, k, now); last != nil {
		return last.list, now.Sub(last.answered)
	}
	return nil, 0
}

// Hint returns the client's last list, or else anyone's, or nil. It may find the app that has a name, and must decide nothing else.
// With [Options.PerCaller] it is never another caller's.
func (v View) Hint(k *Kind) *List {
	if own := v.catalog.peek(v.key, k); own != nil {
		return own
	}
	if v.catalog.options.PerCaller {
		return cmp.Or(v.catalog.peek(Key{Caller: v.key.Caller}, k), v.catalog.peek(Key{Caller: Postern}, k))
	}
	return v.catalog.Latest(k)
}

// FetchWithin fetches a list, but settles for the last one if the app takes too long: the client's, its caller's or
// Postern's. The fetch then goes on, and late is called if it finds another. The list is nil if none is known.
func (v View) FetchWithin(ctx context.Context, k *Kind, patience time.Duration, late func()) (*List, error) {
	var known *List
	for _, key := range []Key{v.key, {Caller: v.key.Caller}, {Caller: Postern}} {
		if last := v.last(key, k, time.Now()); last != nil {
			if known = last.list; last.answered.Sub(last.asked) > patience {
				patience = 0
			}
			break
		}
	}
	f := v.start(k)
	select {
	case <-f.done.Done():
		return f.list, f.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(patience):
	}
	context.AfterFunc(f.done, func() {
		if f.err == nil && f.list != known {
			late()
		}
	})
	return known, nil
}

// Learn takes note of a page on its way to the client, and returns its items.
// First says that the client asked for the start of the list, and narrowed it in no way.
func (v View) Learn(ctx context.Context, k *Kind, stamp Stamp, page wire.Object, first bool) ([]*Item, error) {
	items := withoutTwins(k, v.catalog.itemsOf(k, page))
	if first && !wire.IsString(page.Get("nextCursor")) {
		_, err := v.Remember(ctx, k, stamp, items)
		return items, err
	}
	own, _ := v.Own(k)
	// The first sight of an app accepts its tools, so it has to be of all of them.
	if k == Tools && own == nil {
		var err error
		if own, err = v.Fetch(ctx, k); err != nil {
			return nil, err
		}
	}
	if own != nil && slices.ContainsFunc(items, func(it *Item) bool { return own.Named(it.Exposed) != it }) {
		v.catalog.Invalidate()
	}
	if k != Tools {
		return items, nil
	}
	return items, v.catalog.options.Pin(ctx, v.key, items, false)
}

// Remember makes the items the client's whole list.
func (v View) Remember(ctx context.Context, k *Kind, stamp Stamp, items []*Item) (*List, error) {
	if k == Tools {
		if err := v.catalog.options.Pin(ctx, v.key, items, true); err != nil {
			return nil, err
		}
	}
	return v.catalog.store(v.key, k, stamp, items), nil
}
