// Package proxy guards MCP apps: it parses each request strictly, asks policy,
// reserves limits, records the call, relays it, and masks what comes back.
// It knows no particular app.
//
// To embed it, call [New] and serve the [Handler], as the example does. [Proxy]
// and [Assemble] are for Postern's own server, and cannot be used from outside.
//
// To follow a request through the code, start at exchange.post in http.go, then read call.run in call.go.
package proxy

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/store"
)

const (
	maxEndedSessions    = 65536
	maxOpenedSessions   = 2048
	maxLoggedClashes    = 4096
	defaultRequestBytes = 4 << 20
)

// Proxy serves /mcp and /mcp/NAME, behind the server's own Host and Origin guards.
type Proxy struct {
	services dispatch.Services
	box      *seal.Box
	table    atomic.Pointer[routeTable]

	load      load
	requests  openRequests
	streams   mergedStreams
	gaps      listGaps
	tasks     tasks
	questions questions
	offers    sync.Map                     // what ends the wait for each open offer of a sign-in link, by the id of its question
	ended     *lru.Cache[string, struct{}] // keys of sessions that their clients have closed
	opened    *lru.Cache[sealedSession, session]
	clashes   *lru.Cache[string, struct{}] // withheld names that the log has been told of
	// auditFailing makes reads, too, write a record before they leave.
	auditFailing atomic.Bool
	causes       *rate.Limiter // of refusals, in the service log; a caller can bring on any number

	accepting  context.Context // ends with Drain
	drain      context.CancelFunc
	listening  context.Context // ends with EndStreams
	endStreams context.CancelFunc
	life       context.Context // ends with Close
	stop       context.CancelFunc
	routing    sync.Mutex     // one SetRoutes at a time
	background sync.WaitGroup // routes that are warming up or closing
}

// Assemble returns a proxy that has no routes yet.
func Assemble(ctx context.Context, services dispatch.Services) (*Proxy, error) {
	key, err := services.Store.Key(ctx, store.SealKey)
	if err != nil {
		return nil, err
	}
	box, err := seal.New(key)
	if err != nil {
		return nil, err
	}
	services.RequestBytes = cmp.Or(services.RequestBytes, defaultRequestBytes)
	if services.Memory == nil {
		services.Memory = budget.New(0)
	}
	p := &Proxy{services: services, box: box, tasks: tasks{services.Store, box}}
	p.ended, _ = lru.New[string, struct{}](maxEndedSessions) // fails only for a size below one
	p.opened, _ = lru.New[sealedSession, session](maxOpenedSessions)
	p.clashes, _ = lru.New[string, struct{}](maxLoggedClashes)
	p.causes = rate.NewLimiter(1, maxLoggedCauses)
	p.life, p.stop = context.WithCancel(context.Background())
	p.listening, p.endStreams = context.WithCancel(p.life)
	p.accepting, p.drain = context.WithCancel(p.listening)
	p.table.Store(p.newRouteTable(nil))
	return p, nil
}

// Drain refuses new calls with 503, and ends 2026-07-28 subscriptions.
// Calls under way go on, and can still be answered and cancelled.
func (p *Proxy) Drain() { p.drain() }

// EndStreams ends the GET streams of 2025 clients, which would keep an HTTP
// server from shutting down. It comes after the last call: a client that
// cannot get its stream back gives up its calls too.
func (p *Proxy) EndStreams() { p.endStreams() }

// Close closes every upstream, without waiting for calls.
func (p *Proxy) Close() error {
	p.stop()
	p.SetRoutes(nil)
	p.background.Wait()
	return nil
}
