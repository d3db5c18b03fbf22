package proxy

import (
	"context"
	"sync"

	"github.com/postern-mcp/postern/upstream"
)

// flightKey names a 2025 client's request. A 2026 client cancels by hanging up.
type flightKey struct{ caller, session, id string }

func flightOf(r *request, id []byte) flightKey {
	return flightKey{r.caller.ID, r.session.Key, string(id)}
}

type flight struct {
	key    flightKey
	cancel context.CancelCauseFunc
}

// flights lets a client cancel its own requests, and nobody else's.
type flights struct {
	mu    sync.Mutex
	byKey map[flightKey]*flight
}

func (f *flights) add(key flightKey, cancel context.CancelCauseFunc) *flight {
	added := &flight{key, cancel}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byKey == nil {
		f.byKey = map[flightKey]*flight{}
	}
	f.byKey[key] = added
	return added
}

func (f *flights) remove(added *flight) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byKey[added.key] == added {
		delete(f.byKey, added.key)
	}
}

func (f *flights) cancel(key flightKey) {
	f.mu.Lock()
	found := f.byKey[key]
	f.mu.Unlock()
	if found != nil {
		found.cancel(upstream.ErrCancelled)
	}
}
