package proxy

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy/internal/catalog"
	"github.com/postern-mcp/postern/upstream"
)

const retirePoll = 250 * time.Millisecond

// Route puts one upstream at /mcp/NAME and into /mcp.
type Route struct {
	Name     string
	Profile  string
	Prefix   string // put before the names of its tools and prompts
	Upstream upstream.Upstream
	Secrets  []string // its credentials, which are always masked
	// CallTimeout is how long one call may take; half an hour if zero.
	CallTimeout time.Duration
	// SearchFrom is the number of tools from which they are found by search and not listed. Zero is never.
	SearchFrom int
}

// routeTable is the routes in force. It never changes.
type routeTable struct {
	routes   []*route // by name
	masks    *mask.Compiler
	replaced chan struct{}
}

type route struct {
	Route
	lists      *catalog.Catalog
	doors      doors                    // empty without search
	accounts   *accounts                // nil without per_caller
	extensions atomic.Pointer[[]string] // those that it last declared to /mcp; nil until it has
	calls      atomic.Int64             // under way, which keep a retired route open
	life       context.Context          // ends when the route is taken out
	retire     context.CancelFunc
}

func (p *Proxy) newRouteTable(routes []*route) *routeTable {
	var secrets []string
	for _, r := range routes {
		secrets = append(secrets, r.Secrets...)
	}
	slices.SortFunc(routes, func(a, b *route) int { return cmp.Compare(a.Name, b.Name) })
	return &routeTable{routes: routes, masks: mask.NewCompiler(secrets, cmp.Or(p.services.Learned, new(mask.Learned))), replaced: make(chan struct{})}
}

func (t *routeTable) named(name string) *route {
	at, found := slices.BinarySearchFunc(t.routes, name, func(r *route, name string) int { return cmp.Compare(r.Name, name) })
	if !found {
		return nil
	}
	return t.routes[at]
}

// SetRoutes replaces the routes, and takes over their upstreams: one that is
// left out later is closed once its calls have ended. A route with the name
// and upstream of one in force stays as it is.
func (p *Proxy) SetRoutes(routes []Route) {
	p.routing.Lock()
	defer p.routing.Unlock()
	old := p.table.Load()
	var next, added []*route
	for _, given := range routes {
		r := old.named(given.Name)
		if r == nil || r.Upstream != given.Upstream {
			r = p.newRoute(given)
			added = append(added, r)
		}
		next = append(next, r)
	}
	table := p.newRouteTable(next)
	p.table.Store(table)
	close(old.replaced)
	for _, r := range old.routes {
		if table.named(r.Name) != r {
			p.background.Go(func() { p.closeRoute(r) })
		}
	}
	for _, r := range added {
		p.background.Go(func() { p.warmUp(table, r) })
	}
}

func (p *Proxy) newRoute(given Route) *route {
	r := &route{Route: given, accounts: accountsOf(given)}
	r.Profile = cmp.Or(r.Profile, "mcp")
	if r.SearchFrom > 0 {
		r.doors = newDoors(r.Name)
	}
	r.life, r.retire = context.WithCancel(p.life)
	r.lists = catalog.New(catalog.Options{
		Prefix: r.Prefix, PerCaller: r.accounts != nil, Life: p.life, Launch: r.Upstream.Launch, Log: p.services.Log.With("upstream", r.Name),
		Account: func() *budget.Account { return p.services.Memory.OpenOwn(r.Name) },
		Pin: func(ctx context.Context, shownTo catalog.Key, tools []*catalog.Item, whole bool) error {
			return p.pin(ctx, r, shownTo, tools, whole)
		},
	})
	return r
}

func (p *Proxy) closeRoute(r *route) {
	r.retire()
	// The first pause lets in a request that has just picked this route.
	for busy := true; busy; {
		busy = pause(p.life, retirePoll) && r.calls.Load() > 0
	}
	if err := r.Upstream.Close(); err != nil {
		p.services.Log.Warn("an upstream did not close cleanly", "upstream", r.Name, "error", err)
	}
}

func (r *route) forPolicy() policy.Upstream { return policy.Upstream{Name: r.Name, Profile: r.Profile} }

// failureText says why an upstream failed outside any call.
func (p *Proxy) failureText(table *routeTable, of *route, err error) string {
	return failureText(of, err, func(text string) string {
		return table.masks.Undecided(p.services.Policy.Current(), of.forPolicy(), nil, text)
	})
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
