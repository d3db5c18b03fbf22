package oauth

import (
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/postern-mcp/postern/internal/fetch"
)

const cachedClients = 1024

// clientCache fetches and keeps what clients publish. Those that someone has allowed
// have one to themselves, since strangers can fill the other and use up its fetches.
type clientCache struct {
	client    *fetch.Client
	fetching  singleflight.Group
	documents *lru.Cache[string, cachedDocument]
	keys      *lru.Cache[string, *fetch.KeySet]
}

func newClientCache(transport http.RoundTripper) *clientCache {
	s := &clientCache{client: fetch.New(transport)}
	s.documents, _ = lru.New[string, cachedDocument](cachedClients) // fails only for a size below one
	s.keys, _ = lru.New[string, *fetch.KeySet](cachedClients)
	return s
}

func (x *exchange) cacheOf(clientID string) (*clientCache, error) {
	allowed, err := x.store.HasGrants(x.ctx, clientID)
	if allowed {
		return x.allowed, err
	}
	return x.strangers, err
}
