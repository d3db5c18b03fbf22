package proxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

const (
	// Clients allow 64 characters, their own prefix included.
	maxPrefixedName = 48
	retirePoll      = 250 * time.Millisecond
)

// routeTable is the routes in force. It never changes.
type routeTable struct {
	routes   []*route // by name
	masks    *mask.Compiler
	replaced chan struct{}
}

type route struct {
	Route
	catalogs [len(kinds)]catalog
	calls    atomic.Int64
	life     context.Context // ends when the route is taken out
	retire   context.CancelFunc
}

func newRouteTable(routes []*route) *routeTable {
	var secrets []string
	for _, r := range routes {
		secrets = append(secrets, r.Secrets...)
	}
	slices.SortFunc(routes, func(a, b *route) int { return cmp.Compare(a.Name, b.Name) })
	return &routeTable{routes: routes, masks: mask.NewCompiler(secrets), replaced: make(chan struct{})}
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
			r = &route{Route: given}
			r.life, r.retire = context.WithCancel(p.life)
			added = append(added, r)
		}
		next = append(next, r)
	}
	table := newRouteTable(next)
	p.table.Store(table)
	close(old.replaced)
	for _, r := range old.routes {
		if table.named(r.Name) != r {
			p.retiring.Go(func() { p.closeRoute(r) })
		}
	}
	for _, r := range added {
		go p.warmUp(r)
	}
}

func (p *Proxy) closeRoute(r *route) {
	r.retire()
	// The first pause lets in a request that has just picked this route.
	for busy := true; busy; {
		busy = pause(p.life, retirePoll) && r.calls.Load() > 0
	}
	if err := r.Upstream.Close(); err != nil {
		p.options.Log.Warn("an upstream did not close cleanly", "upstream", r.Name, "error", err)
	}
}

// warmUp starts a child, pins the tools and finds mistakes before any client does.
func (p *Proxy) warmUp(r *route) {
	listed, err := p.fetch(r.life, r, tools, ownRequest())
	if err == nil {
		err = r.reach(r.life)
	}
	switch {
	case r.life.Err() != nil:
	case err != nil:
		p.options.Log.Warn("upstream is not ready; it is tried again with each call", "upstream", r.Name, "cause", p.maskUndecided(p.table.Load(), r, err.Error()))
	default:
		p.options.Log.Info("upstream is ready", "upstream", r.Name, "tools", len(listed.items))
		for name := range listed.items {
			p.soleOwner(p.table.Load().owners(tools, name), tools, name)
		}
	}
}

// maskUndecided masks text that belongs to no decision, as policy would a log
// message of the upstream's. If policy cannot say, the upstreams' credentials are still hidden.
func (p *Proxy) maskUndecided(table *routeTable, of *route, text string) string {
	if text == "" {
		return ""
	}
	var masks []policy.Mask
	decision, err := p.options.Policy.Current().Request(context.Background(), &policy.RequestInput{
		Method: wire.LogMessage, Action: policy.Action{Name: wire.LogMessage, Risk: policy.RiskRead},
		Upstream: policy.Upstream{Name: of.Name, Profile: of.Profile}, Caller: ownRequest().caller,
	})
	if err == nil {
		masks = decision.Masks
	}
	masker, err := table.masks.Compile(masks, nil)
	if err != nil {
		return err.Error()
	}
	return masker.Text(text)
}

// exposed is the name under which clients see a tool or prompt.
func (r *route) exposed(name string) string {
	if r.Prefix == "" {
		return name
	}
	plain := strings.Map(func(c rune) rune {
		if c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			return c
		}
		return '_'
	}, name)
	if plain == name && len(r.Prefix)+len(name) <= maxPrefixedName {
		return r.Prefix + name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "_" + hex.EncodeToString(sum[:4])
	plain = r.Prefix + plain
	return plain[:min(len(plain), maxPrefixedName-len(suffix))] + suffix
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
