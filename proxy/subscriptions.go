package proxy

import (
	"context"

	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
)

// A 2025 client's session outlasts a restart of Postern or the app, so it has no reason to subscribe again. Unless the
// app keeps a session for that client, its subscriptions are stored, and repeated when it opens its stream.

// needsSubscriptionsKept also holds for an app with a launch, such as a child, whose sessions only seem to be the clients' own.
func needsSubscriptionsKept(c *call) bool {
	if c.session.Key == "" || c.session.Upstream == "" {
		return c.session.Key != ""
	}
	launch, err := c.route.Upstream.Launch(c.ctx)
	return launch != "" || err != nil
}

// keepSubscription notes a subscribe or unsubscribe that the app has accepted.
func keepSubscription(c *call) error {
	if c.method != wire.Subscribe && c.method != wire.Unsubscribe || !needsSubscriptionsKept(c) {
		return nil
	}
	subscription := store.Subscription{Caller: c.caller.ID, Session: c.session.Key, Upstream: c.route.Name, URI: string(wire.Quote(c.params.String("uri")))}
	if err := c.p.services.Store.SetSubscription(c.ctx, subscription, c.method == wire.Subscribe); err != nil {
		return storeError(err)
	}
	return nil
}

// resubscribe goes around policy, which has allowed each subscription before and still judges every notice.
func resubscribe(c *call) error {
	if !needsSubscriptionsKept(c) {
		return nil
	}
	uris, err := c.p.services.Store.SubscribedURIs(c.ctx, c.session.Key, c.route.Name)
	for _, uri := range uris {
		ctx, cancel := context.WithTimeout(c.ctx, lookupTimeout)
		_, err = askDirectly(ctx, c.route, &c.client, c.derive(wire.Subscribe, wire.Object{}.With("uri", []byte(uri))))
		if cancel(); err != nil {
			break
		}
	}
	return err
}
