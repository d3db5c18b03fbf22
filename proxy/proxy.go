// Package proxy is the way of one request: it parses strictly, asks policy,
// reserves limits, records the call, relays it, and masks what comes back.
// It knows no particular app.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern-mcp/postern/internal/seal"
)

const (
	maxEndedSessions = 65536
	maxLoggedClashes = 4096
)

// Proxy serves /mcp and /mcp/NAME.
type Proxy struct {
	options Options
	box     *seal.Box
	table   atomic.Pointer[routeTable]

	load      *load
	flights   flights
	questions questions
	ended     *lru.Cache[string, struct{}] // keys of sessions that their clients have closed
	clashes   *lru.Cache[string, struct{}] // withheld names that the log has been told of
	// auditFailing makes reads, too, write a record before they leave.
	auditFailing atomic.Bool

	accepting  context.Context // ends with Drain
	drain      context.CancelFunc
	listening  context.Context // ends with EndStreams
	endStreams context.CancelFunc
	life       context.Context // ends with Close
	stop       context.CancelFunc
	routing    sync.Mutex // one SetRoutes at a time
	retiring   sync.WaitGroup
}

// New returns a proxy that has no routes yet.
func New(options Options) (*Proxy, error) {
	if options.Policy == nil || options.SignIn == nil || options.Ledger == nil || options.Pins == nil || options.Holds == nil ||
		options.Audit == nil || options.Log == nil || options.RequestBytes <= 0 {
		return nil, errors.New("proxy.Options lacks a required part")
	}
	box, err := seal.New(options.SealKey)
	if err != nil {
		return nil, fmt.Errorf("proxy.Options.SealKey: %w", err)
	}
	p := &Proxy{options: options, box: box, load: newLoad(options.RequestBytes)}
	p.ended, _ = lru.New[string, struct{}](maxEndedSessions) // fails only for a size below one
	p.clashes, _ = lru.New[string, struct{}](maxLoggedClashes)
	p.life, p.stop = context.WithCancel(context.Background())
	p.listening, p.endStreams = context.WithCancel(p.life)
	p.accepting, p.drain = context.WithCancel(p.listening)
	p.table.Store(newRouteTable(nil))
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
	p.retiring.Wait()
	return nil
}
