package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

const (
	probeFreshFor = 5 * time.Second
	// How long a survey waits for its second list, once the first has come.
	surveyGrace = 5 * time.Second
)

var traitSeed = maphash.MakeSeed()

// asker fetches an app's lists as one client would.
type asker struct {
	*request
	route *route
}

// listsFor returns the lists that the app shows to the sender of a request.
func (r *route) listsFor(sender *request) catalog.View {
	var traits uint64
	caller := &sender.caller
	capabilities, info := sender.self()
	for _, trait := range [...][]byte{capabilities, info, caller.Attributes} {
		traits = 31*traits + maphash.Bytes(traitSeed, trait)
	}
	for _, trait := range [...]string{caller.ID, sender.revision, caller.Via, caller.Email, caller.Client.ID, caller.Client.Name} {
		traits = 31*traits + maphash.String(traitSeed, trait)
	}
	for _, set := range [...][]string{caller.Scopes, caller.Groups} {
		traits *= 31
		for _, trait := range set {
			traits += maphash.String(traitSeed, trait)
		}
	}
	return r.lists.View(catalog.Key{Caller: caller.ID, Session: sender.session.Key, Traits: traits}, asker{sender, r})
}

func (a asker) Pager(k *catalog.Kind) catalog.Pager {
	r, to := a.derive(k.Method, nil), a.route
	client := r.client(newCallID())
	return func(ctx context.Context, cursor []byte) (wire.Message, error) {
		r.setParams(r.params.With("cursor", cursor))
		return askDirectly(ctx, to, &client, r)
	}
}

// itemNamed returns what a client, or the app's widget in it, means by a name.
func (r *route) itemNamed(list *catalog.List, name string) *catalog.Item {
	if it := list.Named(name); it != nil {
		return it
	}
	return list.CalledByWidget(r.Prefix, name)
}

// ownRequest is the sender of what Postern asks for itself.
func ownRequest(capabilities string) *request {
	return &request{
		caller: policy.Caller{ID: catalog.Postern}, revision: wire.Modern,
		params: wire.WithMeta(nil, wire.MetaCapabilities, []byte(capabilities)),
	}
}

const (
	plainClient   = `{}`
	capableClient = `{"sampling":{},"elicitation":{"form":{},"url":{}},"extensions":{"` + wire.UIExtension + `":{"mimeTypes":["text/html;profile=mcp-app"]}}}`
)

// survey lists the app's tools as the plainest client and as the most capable, since apps list differently for each.
// The second list is left out if it fails.
func (r *route) survey(ctx context.Context) (plain []*catalog.Item, both []pins.Listing, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var capable []*catalog.Item
	var reading sync.WaitGroup
	reading.Go(func() {
		capable, _ = r.lists.Read(ctx, catalog.Tools, asker{ownRequest(capableClient), r}.Pager(catalog.Tools))
	})
	if plain, err = r.lists.Read(ctx, catalog.Tools, asker{ownRequest(plainClient), r}.Pager(catalog.Tools)); err != nil {
		return nil, nil, err
	}
	defer time.AfterFunc(surveyGrace, cancel).Stop()
	reading.Wait()
	return plain, []pins.Listing{listingOf(plain), listingOf(capable)}, nil
}

func listingOf(tools []*catalog.Item) pins.Listing {
	listing := make(pins.Listing, len(tools))
	for _, it := range tools {
		listing[it.Name] = it.Pinned
	}
	return listing
}

// pin compares tools with their pins, before any client is shown them or any call is judged by them.
func (p *Proxy) pin(ctx context.Context, of *route, shownTo catalog.Key, tools []*catalog.Item, whole bool) error {
	err := p.services.Pins.Observe(ctx, of.Name, shownTo.Traits, listingOf(tools), whole, func() []pins.Listing {
		ctx, cancel := context.WithTimeout(ctx, 3*surveyGrace)
		defer cancel()
		_, both, err := of.survey(ctx) // an app may refuse to list for Postern itself
		if upstream.NeedsSignIn(err) {
			return []pins.Listing{} // it shows Postern no tool, so each is only some callers'
		}
		return both
	})
	if err != nil {
		return storeError(err)
	}
	return nil
}

// warmUp starts a child, pins the tools and finds mistakes before any client does.
func (p *Proxy) warmUp(table *routeTable, r *route) {
	launch, err := r.Upstream.Launch(r.life)
	stamp := r.lists.Stamp(launch)
	var tools []*catalog.Item
	var both []pins.Listing
	if err == nil {
		tools, both, err = r.survey(r.life)
	}
	for _, listing := range both {
		err = errors.Join(err, p.services.Pins.Observe(r.life, r.Name, 0, listing, len(listing) > 0, func() []pins.Listing { return both }))
	}
	if err == nil {
		_, err = r.listsFor(ownRequest(plainClient)).Remember(r.life, catalog.Tools, stamp, tools)
	}
	signsIn := upstream.NeedsSignIn(err)
	if err == nil || signsIn {
		err = r.reach(r.life)
	}
	switch {
	case r.life.Err() != nil:
	case err == nil && signsIn:
		p.services.Log.Info("upstream is ready, and lists its tools to each caller who has signed in to it", "upstream", r.Name)
	case err != nil:
		p.services.Log.Warn("upstream is not ready; it is tried again with each call", "upstream", r.Name, "cause", p.failureText(table, r, err))
	default:
		p.services.Log.Info("upstream is ready", "upstream", r.Name, "tools", len(tools))
		if profile := policy.SuggestProfile(r.Profile, slices.Collect(maps.Keys(listingOf(tools)))); profile != "" {
			p.services.Log.Warn("a shipped profile knows this server's tools; add `profile: "+profile+"` to the upstream for their true risks and labels", "upstream", r.Name)
		}
		m := &merged{request: ownRequest(plainClient), p: p, table: table}
		for _, it := range tools {
			m.soleOwner(catalog.Tools, it.Exposed)
		}
	}
}

// reach asks after the app of an adapter that lists its tools without it.
func (r *route) reach(ctx context.Context) error {
	if adapter, ok := r.Upstream.(interface{ Reach(context.Context) error }); ok {
		return adapter.Reach(ctx)
	}
	return nil
}

// Probe asks an upstream for its tools, unless it has just listed them, and
// says how many it has. The error is masked.
func (p *Proxy) Probe(ctx context.Context, name string) (count int, err error) {
	return p.probe(ctx, name, probeFreshFor)
}

// Relist is [Proxy.Probe] that always asks.
func (p *Proxy) Relist(ctx context.Context, name string) error {
	_, err := p.probe(ctx, name, 0)
	return err
}

func (p *Proxy) probe(ctx context.Context, name string, freshFor time.Duration) (count int, err error) {
	table := p.table.Load()
	r := table.named(name)
	if r == nil {
		return 0, fmt.Errorf("there is no upstream %q", name)
	}
	view := r.listsFor(ownRequest(plainClient))
	tools, age := view.Own(catalog.Tools)
	if tools == nil || age >= freshFor {
		tools, err = view.Fetch(ctx, catalog.Tools)
	}
	if upstream.NeedsSignIn(err) { // it lists only for callers
		tools, err = cmp.Or(r.lists.Latest(catalog.Tools), new(catalog.List)), nil
	}
	if err == nil {
		err = r.reach(ctx)
	}
	if err != nil {
		return 0, errors.New(p.failureText(table, r, err))
	}
	return len(tools.Items), nil
}
