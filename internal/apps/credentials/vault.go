package credentials

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/internal/mask"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/upstream"
)

const (
	// A call always reads the store. Those who wait learn of another replica's new token within
	// lookEvery, and of a connection that was ended there, or by a command, within rereadEvery.
	lookEvery   = time.Second
	rereadEvery = 15 * time.Second
	// The clocks of replicas differ, and a write is seen only once it has committed.
	lookBack = 10 * time.Second

	maxBroughtTokens = 32_768
)

// Vault keeps the callers' own credentials, for all upstreams, sealed in the store.
type Vault struct {
	store   *store.Store
	box     *seal.Box
	linkKey []byte
	watch   *mask.Watchlist
	log     *slog.Logger

	serving atomic.Pointer[serving]
	// brought has the outside token with which each caller last came.
	brought *lru.Cache[string, string]
	changes changes
}

// serving is what a reload can change.
type serving struct {
	publicURL string
	apps      map[string]*Accounts
	exchanges bool
}

// OpenVault returns a vault, which has all that it holds masked through watch.
func OpenVault(ctx context.Context, s *store.Store, watch *mask.Watchlist, log *slog.Logger) (*Vault, error) {
	v := &Vault{store: s, watch: watch, log: log}
	v.serving.Store(&serving{})
	v.brought, _ = lru.New[string, string](maxBroughtTokens) // fails only for a size below one
	key, err := s.Key(ctx, "connections")
	if err == nil {
		v.box, err = seal.New(key)
	}
	if err == nil {
		v.linkKey, err = s.Key(ctx, "connection links")
	}
	if err == nil {
		err = v.watchSince(ctx, time.UnixMilli(0))
	}
	return v, err
}

// Serve names the upstreams in force.
func (v *Vault) Serve(publicURL string, upstreams []upstream.Upstream) {
	next := &serving{publicURL: publicURL, apps: map[string]*Accounts{}}
	for _, u := range upstreams {
		if g, ok := u.(*guard); ok {
			next.apps[g.accounts.Name] = g.accounts
			next.exchanges = next.exchanges || g.accounts.keys.Exchange != nil
		}
	}
	v.serving.Store(next)
}

// Connectable lists the upstreams to which a person connects on a page of Postern's.
func (v *Vault) Connectable() []string {
	apps := v.serving.Load().apps
	return slices.DeleteFunc(slices.Sorted(maps.Keys(apps)), func(name string) bool { return apps[name].keys.Exchange != nil })
}

// App returns the accounts at an upstream, or nil if it has no per_caller.
func (v *Vault) App(name string) *Accounts { return v.serving.Load().apps[name] }

// Brought notes the outside access token of a caller who has just been admitted, if it has one.
func (v *Vault) Brought(caller, token string) {
	if token != "" && v.serving.Load().exchanges {
		v.brought.Add(caller, token)
	}
}

// End deletes a caller's connection, and then asks its issuer to revoke it. The error may be [store.ErrNotFound].
func (v *Vault) End(ctx context.Context, caller, name, reason string) error {
	if name == "" {
		return store.ErrNotFound
	}
	ended, err := v.store.EndConnections(ctx, caller, name, reason)
	if err == nil && len(ended) == 0 {
		return store.ErrNotFound
	}
	v.changes.announce(caller)
	if a := v.App(name); err == nil && a != nil {
		if c, ok := v.open(ended[0]); ok && c.For == a.binding {
			if err := a.issuer.revoke(ctx, c.grant); err != nil {
				v.log.Warn("a connection has ended, but its issuer has not revoked the token", "upstream", name, "caller", caller, "cause", err)
			}
		}
	}
	return err
}

// Maintain takes note of the tokens that other replicas store, until ctx ends.
func (v *Vault) Maintain(ctx context.Context) {
	if !v.store.Shared() {
		return
	}
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for since := time.Now(); ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		if now := time.Now(); len(v.serving.Load().apps) > 0 && v.watchSince(ctx, since.Add(-lookBack)) == nil {
			since = now
		}
	}
}

func (v *Vault) watchSince(ctx context.Context, since time.Time) error {
	rows, err := v.store.Connections(ctx, since)
	for _, row := range rows {
		v.open(row)
		v.changes.announce(row.Caller)
	}
	return err
}

// connection is a row of the store, and what is sealed in it.
type connection struct {
	store.Connection
	grant
}

// grant is all that Postern holds for one caller at one app. Its JSON is part of the database's format.
type grant struct {
	// For is the [Accounts.binding] under which it was made. Under any other it is not used.
	For     string    `json:"for"`
	Access  string    `json:"access"`
	Refresh string    `json:"refresh,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	RenewAt time.Time `json:"renew_at,omitzero"`
	// Refused is when the issuer last refused to renew it.
	Refused time.Time `json:"refused,omitzero"`
	// These mark a pasted token that the app has never accepted, and one that could be ordinary text.
	Untried bool `json:"untried,omitzero"`
	Plain   bool `json:"plain,omitzero"`
	// Inner is the secret half of a pasted NAME:TOKEN, which an app may repeat without the other.
	Inner string `json:"inner,omitempty"`
	// Subject is the outside token that was exchanged for it.
	Subject string   `json:"subject,omitempty"`
	Client  client   `json:"client,omitzero"`
	Scopes  []string `json:"scopes,omitempty"` // those that were asked for
	Wanted  []string `json:"wanted,omitempty"` // more that the app has demanded since
}

func purposeOf(row store.Connection) string {
	return "connection " + strconv.Quote(row.Caller) + " " + row.Upstream
}

func (v *Vault) open(row store.Connection) (c connection, ok bool) {
	c.Connection = row
	if ok = v.box.Open(purposeOf(row), row.Sealed, &c.grant); ok {
		v.mask(c)
	}
	return c, ok
}

func (v *Vault) seal(c connection) (string, error) {
	v.mask(c)
	return v.box.Seal(purposeOf(c.Connection), c.grant)
}

// mask leaves an untried or plain token to the adapter, which masks it in its owner's answers.
// Otherwise a caller could hide any word from approvers and everyone else, by pasting it.
func (v *Vault) mask(c connection) {
	if !c.Untried && !c.Plain {
		v.watch.Add(c.Caller+" "+c.Upstream, c.Access, c.Refresh, c.Inner)
	}
}

// change stores the connection's grant and its trouble. The error is [store.ErrNotFound] if another has come between.
func (v *Vault) change(ctx context.Context, c connection, trouble string) (connection, error) {
	sealed, err := v.seal(c)
	if err == nil {
		err = v.store.ChangeConnection(context.WithoutCancel(ctx), c.Connection, sealed, trouble)
	}
	c.Sealed, c.Trouble = sealed, trouble
	v.changes.announce(c.Caller)
	return c, err
}

// locked does work that no other call or replica does meanwhile.
func (v *Vault) locked(ctx context.Context, name string, work func() error) error {
	unlock, err := v.store.Lock(ctx, name)
	if err != nil {
		return v.storeFailed(err)
	}
	defer unlock()
	return work()
}

// storeFailed keeps the cause, which may name the database, from the caller.
func (v *Vault) storeFailed(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	v.log.Error("a caller's connection could not be read or stored", "error", err)
	return errors.New("the caller's credential could not be read or stored. Postern's log has the cause")
}
