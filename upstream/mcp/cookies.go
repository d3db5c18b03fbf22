package mcp

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/postern-mcp/postern/upstream"
)

const (
	maxCookieJars  = 16384
	maxCookieBytes = 4096 // of one session
)

// cookieKey says whose cookies go with a request. No two callers have the same.
type cookieKey struct {
	caller  string
	session string // the app's id for the session
	client  string // without that, a legacy client's session with Postern
}

// ownerOf tells apart callers, and the accounts that one of them has had at the app.
func ownerOf(from *upstream.Client) string { return from.Account + from.Caller }

func cookieKeyOf(from *upstream.Client, session string) cookieKey {
	if session != "" {
		return cookieKey{caller: ownerOf(from), session: session}
	}
	return cookieKey{caller: ownerOf(from), client: from.Key}
}

// cookieJars keeps the cookies with which a load balancer ties a session to one
// replica. All requests go to one endpoint, so a jar is just its Cookie header.
type cookieJars struct {
	mu   sync.Mutex
	jars *simplelru.LRU[cookieKey, string]
}

func newCookieJars() *cookieJars {
	jars, _ := simplelru.NewLRU[cookieKey, string](maxCookieJars, nil) // fails only for a size below one
	return &cookieJars{jars: jars}
}

// header returns a jar's cookies, or the initial ones if there is no such jar.
func (c *cookieJars) header(key cookieKey, initial string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if header, found := c.jars.Get(key); found {
		return header
	}
	return initial
}

func (c *cookieJars) update(key cookieKey, initial string, set []*http.Cookie) {
	c.mu.Lock()
	defer c.mu.Unlock()
	header, found := c.jars.Get(key)
	if !found {
		header = initial
	}
	for _, cookie := range set {
		pairs := slices.DeleteFunc(strings.Split(header, "; "), func(pair string) bool { return pair == "" || strings.HasPrefix(pair, cookie.Name+"=") })
		if expired := cookie.MaxAge < 0 || cookie.MaxAge == 0 && !cookie.Expires.IsZero() && cookie.Expires.Before(time.Now()); !expired {
			pairs = append(pairs, (&http.Cookie{Name: cookie.Name, Value: cookie.Value, Quoted: cookie.Quoted}).String())
		}
		if next := strings.Join(pairs, "; "); len(next) <= maxCookieBytes {
			header = next
		}
	}
	c.jars.Add(key, header)
}
