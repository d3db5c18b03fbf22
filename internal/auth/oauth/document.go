package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/auth"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/fetch"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/policy"
)

const (
	// A document is kept as long as its server asks, within these bounds.
	keepAtLeast = time.Minute
	keepUsually = time.Hour
	keepAtMost  = 24 * time.Hour
	// After a failed fetch the next one waits this long.
	retryAfter = 10 * time.Second
)

// Pinned holds local copies of client ID metadata documents, by client id.
type Pinned map[string]store.Client

// ReadPinned reads the files of auth.client_metadata.pinned.
func ReadPinned(cfg *config.Config) (Pinned, error) {
	pinned := Pinned{}
	for _, file := range cfg.Auth.ClientMetadata.Pinned {
		if err := pinned.add(file); err != nil {
			return nil, cfg.Mistake(err.Error(), "auth", "client_metadata", "pinned")
		}
	}
	return pinned, nil
}

func (p Pinned) add(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	client, err := parseDocument(text)
	if err != nil {
		return fmt.Errorf("%s is not a client's metadata document: %w", file, err)
	}
	if _, twice := p[client.ID]; twice {
		return fmt.Errorf("%s describes the same client as an earlier file; keep one", file)
	}
	p[client.ID] = client
	return nil
}

func parseDocument(text []byte) (store.Client, error) {
	var document struct {
		ID          string   `json:"client_id"`
		Secret      string   `json:"client_secret"`
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
		description
	}
	if err := decodeJSON(text, &document); err != nil {
		return store.Client{}, err
	}
	// A client that offers both may use either. An assertion is verified whenever it is sent.
	if slices.Contains(document.AuthMethods, methodNone) {
		document.AuthMethod = methodNone
	} else if document.AuthMethod == "" && slices.Contains(document.AuthMethods, methodJWT) {
		document.AuthMethod = methodJWT
	}
	switch {
	case !isDocumentURL(document.ID):
		return store.Client{}, errors.New("its client_id must be an https URL with a path")
	case document.Secret != "" || strings.HasPrefix(document.AuthMethod, "client_secret"):
		return store.Client{}, errors.New("a public document cannot keep a client secret; use none or private_key_jwt")
	}
	err := document.complete(methodNone)
	return document.client(document.ID, store.OriginDocument), err
}

func isDocumentURL(id string) bool {
	u, err := url.Parse(id)
	if err != nil || !isFetchable(id) {
		return false
	}
	segments := strings.Split(u.Path, "/")
	return len(u.Path) > 1 && !slices.Contains(segments, ".") && !slices.Contains(segments, "..")
}

type cachedDocument struct {
	client  store.Client
	err     error
	fetched time.Time // the last time that worked
	until   time.Time
}

// documentClient finds a client whose id is the URL of its metadata.
func (x *exchange) documentClient(id string) (store.Client, error) {
	if client, ok := x.pinned[id]; ok {
		return client, nil
	}
	switch {
	case !x.fetches:
		return store.Client{}, badClient("documents-off",
			"This server does not fetch clients' metadata documents. Remove this server from the app and add it again, so that the app registers instead.")
	case !isDocumentURL(id):
		return store.Client{}, badClient("bad-client-id", "A client_id that is a URL must start with https://, have a path, and have no fragment or user name.")
	}
	cache, err := x.cacheOf(id)
	if err != nil {
		return store.Client{}, err
	}
	cached, ok := cache.documents.Get(id)
	if !ok && cache == x.allowed {
		cached, _ = x.strangers.documents.Get(id) // from before it was allowed
		cache.documents.PeekOrAdd(id, cached)
	}
	if time.Now().Before(cached.until) {
		return cached.client, cached.err
	}
	// A fetch is what registration is to other clients, and shares its limit.
	err = x.guard.Throttle.Count(x.ctx, policy.LoginInput{Kind: auth.KindRegister, Address: x.address, Client: policy.Client{ID: id}})
	if err != nil {
		return store.Client{}, err
	}
	fresh, _, _ := cache.fetching.Do(id, func() (any, error) {
		fresh := x.fetchDocument(context.WithoutCancel(x.ctx), cache.client, id, cached)
		cache.documents.Add(id, fresh)
		return fresh, nil
	})
	cached = fresh.(cachedDocument)
	return cached.client, cached.err
}

func (s *Server) fetchDocument(ctx context.Context, fetcher *fetch.Client, id string, old cachedDocument) cachedDocument {
	text, header, err := fetcher.Get(ctx, id, maxBodyBytes)
	now := time.Now()
	if err != nil {
		s.warn("a client's metadata document could not be fetched; pin a copy under auth.client_metadata.pinned, or set enabled: false there",
			"client_id", id, "error", err)
		// A bad hour at the vendor's CDN should not sign everyone out.
		if isPassing(err) && now.Sub(old.fetched) < 2*keepAtMost {
			return cachedDocument{client: old.client, fetched: old.fetched, until: now.Add(keepAtLeast)}
		}
		return cachedDocument{err: unfetchable(id, err), until: now.Add(retryAfter)}
	}
	client, err := parseDocument(text)
	if err == nil && client.ID != id {
		err = errors.New("its client_id is not the URL that it was fetched from")
	}
	if err != nil {
		return cachedDocument{err: badClient("bad-document", "The client's metadata document at %s cannot be used: %v.", id, err), until: now.Add(retryAfter)}
	}
	return cachedDocument{client: client, fetched: now, until: now.Add(keepFor(header))}
}

// isPassing reports whether a failed fetch says nothing about the client itself.
func isPassing(err error) bool {
	status, _ := errors.AsType[fetch.StatusError](err)
	gone := status == http.StatusNotFound || status == http.StatusGone || status/100 == 3
	return !gone && !errors.Is(err, fetch.ErrNotPublic) && !errors.Is(err, fetch.ErrTooLarge)
}

// unfetchable words a failed fetch. The network's own errors stay in the log,
// since they can name addresses inside it.
func unfetchable(address string, err error) *auth.Refusal {
	cause := "the server could not be reached"
	if status, ok := errors.AsType[fetch.StatusError](err); ok {
		cause = status.Error()
	} else if errors.Is(err, fetch.ErrNotPublic) {
		cause = fetch.ErrNotPublic.Error()
	} else if errors.Is(err, fetch.ErrTooLarge) {
		cause = err.Error()
	}
	refusal := badClient("fetch-failed",
		"Postern could not fetch %s: %s. An administrator can pin a copy of the client's metadata under auth.client_metadata.pinned, or set auth.client_metadata.enabled to false so that clients register instead.",
		address, cause)
	if isPassing(err) { // invalid_client would make the client throw its tokens away
		refusal.Status, refusal.Code, refusal.RetryAfter = http.StatusServiceUnavailable, temporarilyUnavailable, retryAfter
	}
	return refusal
}

func keepFor(header http.Header) time.Duration {
	keep := keepUsually
	for directive := range strings.SplitSeq(strings.ToLower(strings.Join(header.Values("Cache-Control"), ",")), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
		case "no-store", "no-cache":
			return keepAtLeast
		case "max-age":
			seconds, _ := strconv.ParseUint(value, 10, 32) // nonsense counts as zero
			keep = time.Duration(seconds) * time.Second
		}
	}
	return min(max(keep, keepAtLeast), keepAtMost)
}
