package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/postern-mcp/postern/upstream"
)

const (
	maxSessions     = 8192 // of which one caller may have half
	maxIdleSessions = 256
)

// sessionKey is all that must agree for two requests to share an upstream session.
type sessionKey struct {
	caller       string
	client       string // a legacy client's session with Postern
	revision     string
	capabilities string
	logLevel     string
}

// pool keeps the legacy sessions that Postern opens on behalf of clients.
type pool struct {
	mu       sync.Mutex
	sessions map[sessionKey]*session
	byCaller map[string]int
	idle     *simplelru.LRU[*session, struct{}]
	ending   sync.WaitGroup
	closed   bool
}

func newPool() *pool {
	idle, _ := simplelru.NewLRU[*session, struct{}](maxIdleSessions+1, nil) // fails only for a size below one
	return &pool{sessions: map[sessionKey]*session{}, byCaller: map[string]int{}, idle: idle}
}

// inSession runs an attempt in the caller's session. An app that has lost the
// session ran nothing, so the attempt is made once more in a new one.
func (a *app) inSession(ctx context.Context, e *era, from *upstream.Client, key sessionKey, attempt func(*session) error) error {
	err := a.trySession(ctx, e, from, key, attempt)
	if errors.Is(err, upstream.ErrSessionLost) {
		err = a.trySession(ctx, e, from, key, attempt)
	}
	if errors.Is(err, upstream.ErrSessionLost) {
		return notSent(errors.New("it forgets each session at once. If it has several replicas, give them session affinity"))
	}
	return err
}

func (a *app) trySession(ctx context.Context, e *era, from *upstream.Client, key sessionKey, attempt func(*session) error) error {
	s, err := a.pool.acquire(key, e.transport, func() *session { return a.openSession(e, from, key) })
	if err != nil {
		return err
	}
	defer a.pool.release(s)
	select {
	case <-s.opened:
	case <-ctx.Done():
		return notSent(context.Cause(ctx))
	}
	if s.openErr != nil {
		return notSent(s.openErr)
	}
	err = attempt(s)
	if errors.Is(err, upstream.ErrSessionLost) {
		a.pool.drop(s)
	}
	return err
}

func (p *pool) acquire(key sessionKey, over transport, open func() *session) (*session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.sessions[key]
	if s != nil && s.transport != over {
		p.dropLocked(s)
		s = nil
	}
	if s == nil {
		if p.closed || len(p.sessions) >= maxSessions || p.byCaller[key.caller] >= maxSessions/2 {
			return nil, notSent(fmt.Errorf("it already has %d sessions in use. Try again later", len(p.sessions)))
		}
		s = open()
		p.sessions[key] = s
		p.byCaller[key.caller]++
	}
	s.users++
	p.idle.Remove(s)
	return s, nil
}

// retain keeps an acquired session for one more release.
func (p *pool) retain(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users++
}

func (p *pool) release(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	if p.sessions[s.key] != s {
		p.endLocked(s)
		return
	}
	p.idle.Add(s, struct{}{})
	if oldest, _, _ := p.idle.GetOldest(); p.idle.Len() > maxIdleSessions {
		p.dropLocked(oldest)
	}
}

// drop takes a session out of the pool. It ends once nobody uses it.
func (p *pool) drop(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropLocked(s)
}

func (p *pool) remove(key sessionKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.sessions[key]; s != nil {
		p.dropLocked(s)
	}
}

func (p *pool) dropLocked(s *session) {
	if p.sessions[s.key] != s {
		return
	}
	delete(p.sessions, s.key)
	decrement(p.byCaller, s.key.caller)
	p.idle.Remove(s)
	if s.users == 0 {
		p.endLocked(s)
	}
}

func (p *pool) endLocked(s *session) {
	if p.closed {
		go s.end()
		return
	}
	p.ending.Go(s.end)
}

func (p *pool) close() {
	p.mu.Lock()
	for _, s := range p.sessions {
		p.dropLocked(s)
	}
	p.closed = true
	p.mu.Unlock()
	p.ending.Wait()
}
