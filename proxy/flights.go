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

// lane is one session's use of one route.
type lane struct {
	session string
	route   *route
}

type flight struct {
	key    flightKey
	lane   lane
	cancel context.CancelCauseFunc
}

// flights lets a client cancel its own requests, and nobody else's.
type flights struct {
	mu     sync.Mutex
	byKey  map[flightKey]*flight
	inLane map[lane]int
}

func (f *flights) add(key flightKey, to *route, cancel context.CancelCauseFunc) *flight {
	added := &flight{key, lane{key.session, to}, cancel}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byKey == nil {
		f.byKey, f.inLane = map[flightKey]*flight{}, map[lane]int{}
	}
	f.byKey[key] = added
	f.inLane[added.lane]++
	return added
}

func (f *flights) remove(added *flight) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byKey[added.key] == added {
		delete(f.byKey, added.key)
	}
	if f.inLane[added.lane]--; f.inLane[added.lane] == 0 {
		delete(f.inLane, added.lane)
	}
}

func (f *flights) busy(in lane) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.inLane[in] > 0
}

func (f *flights) cancel(key flightKey) {
	f.mu.Lock()
	found := f.byKey[key]
	f.mu.Unlock()
	if found != nil {
		found.cancel(upstream.ErrCancelled)
	}
}
