package proxy

import (
	"context"
	"sync"

	"github.com/postern-mcp/postern/upstream"
)

// requestKey names a 2025 client's request. A 2026 client cancels by hanging up.
// https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/cancellation
type requestKey struct{ caller, session, id string }

func keyOf(r *request, id []byte) requestKey {
	return requestKey{r.caller.ID, r.session.Key, string(id)}
}

// sessionRoute is one session's use of one route.
type sessionRoute struct {
	session string
	route   *route
}

// openRequests lets a client cancel its own requests, and nobody else's.
type openRequests struct {
	mu      sync.Mutex
	cancels map[requestKey]*context.CancelCauseFunc
	counts  map[sessionRoute]int
}

// add returns what to call once the request has ended.
func (o *openRequests) add(key requestKey, to *route, cancel context.CancelCauseFunc) (remove func()) {
	use := sessionRoute{key.session, to}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cancels == nil {
		o.cancels, o.counts = map[requestKey]*context.CancelCauseFunc{}, map[sessionRoute]int{}
	}
	o.cancels[key] = &cancel
	o.counts[use]++
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.cancels[key] == &cancel { // a client may have used the id again
			delete(o.cancels, key)
		}
		if o.counts[use]--; o.counts[use] == 0 {
			delete(o.counts, use)
		}
	}
}

func (o *openRequests) any(of sessionRoute) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.counts[of] > 0
}

func (o *openRequests) cancel(key requestKey) {
	o.mu.Lock()
	cancel := o.cancels[key]
	o.mu.Unlock()
	if cancel != nil {
		(*cancel)(upstream.ErrCancelled)
	}
}
