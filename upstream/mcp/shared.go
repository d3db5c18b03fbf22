package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp/internal/stdio"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// A peer that has lived this long starts again at once.
	steadyAfter = 30 * time.Second
	// npx may have to download a package first.
	startTimeout = 2 * time.Minute
)

// sharedLink lets all callers share one process, which it keeps running.
type sharedLink struct {
	options Options
	start   func() (*stdio.Process, error)
	// prepare adapts the _meta of a modern request.
	prepare func(meta wire.Object, from *upstream.Client) wire.Object

	life       context.Context
	stop       context.CancelFunc
	supervisor sync.Once
	supervised chan struct{} // closed when the supervisor has ended

	mu      sync.Mutex
	attempt *attempt
}

// attempt is one start of the process.
type attempt struct {
	settled chan struct{} // closed once the fields below are set
	peer    *peer
	err     error
}

func newAttempt() *attempt { return &attempt{settled: make(chan struct{})} }

func newSharedLink(options Options, start func() (*stdio.Process, error), prepare func(wire.Object, *upstream.Client) wire.Object) *sharedLink {
	l := &sharedLink{options: options, start: start, prepare: prepare, supervised: make(chan struct{}), attempt: newAttempt()}
	l.life, l.stop = context.WithCancel(context.Background())
	return l
}

// withoutQuestions keeps a shared child from asking anything of a client.
func withoutQuestions(meta wire.Object, _ *upstream.Client) wire.Object {
	return meta.With(wire.MetaCapabilities, meta.Object(wire.MetaCapabilities).Without(wire.QuestionCapabilities...).Bytes())
}

func (l *sharedLink) current() *attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.attempt
}

// next begins a new attempt, unless that has been done since the given one.
func (l *sharedLink) next(after *attempt) *attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.attempt == after {
		l.attempt = newAttempt()
	}
	return l.attempt
}

func (l *sharedLink) supervise() {
	defer close(l.supervised)
	backoff := firstBackoff
	for current := l.current(); ; current = l.next(current) {
		began := time.Now()
		err := l.run(current)
		if l.life.Err() != nil {
			return
		}
		// Only a process that fails to start is retried ever more slowly: one
		// that a call brought down must be there for the next call.
		if time.Since(began) > steadyAfter {
			backoff = firstBackoff
		} else if current.err == nil {
			backoff = min(backoff, time.Second)
		}
		l.options.Log.Warn("upstream process ended", "cause", err, "restart_in", backoff)
		if pause(l.life, backoff) != nil {
			return
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// run settles an attempt, and returns when its process has ended.
func (l *sharedLink) run(a *attempt) error {
	running, err := l.start()
	if err != nil {
		a.err = err
		close(a.settled)
		return err
	}
	p := newPeer(running, l.options, rand.Text())
	defer context.AfterFunc(l.life, func() { p.fail(errClosed) })()
	ctx, cancel := context.WithTimeout(p.life, startTimeout)
	err = p.greet(ctx)
	cancel()
	if err != nil {
		p.fail(err)
		a.err = fmt.Errorf("it did not start: %w", err)
	} else {
		a.peer = p
	}
	close(a.settled)
	<-p.life.Done()
	_ = running.Stop() // the peer's cause already says why
	return context.Cause(p.life)
}

// connected waits for a process that is starting, but not for one that fails to.
func (l *sharedLink) connected(ctx context.Context) (*peer, error) {
	l.supervisor.Do(func() { go l.supervise() })
	for a := l.current(); ; a = l.next(a) {
		select {
		case <-a.settled:
		default:
			select {
			case <-a.settled:
			case <-l.life.Done():
				return nil, notSent(errClosed)
			case <-ctx.Done():
				return nil, notSent(errors.New("it is still starting. Try again shortly"))
			}
		}
		if a.err != nil {
			return nil, notSent(a.err)
		}
		if a.peer.life.Err() == nil {
			return a.peer, nil
		}
	}
}

func (l *sharedLink) launch(ctx context.Context) (string, error) {
	p, err := l.connected(ctx)
	if err != nil {
		return "", err
	}
	return p.launch, nil
}

func (l *sharedLink) send(ctx context.Context, h hop, message wire.Message, to upstream.Receiver) error {
	p, err := l.connected(ctx)
	if err != nil {
		return err
	}
	if p.modern != wire.IsModern(h.revision) {
		return &rejection{} // it has restarted in the other era
	}
	if !p.modern {
		return p.sessions.send(ctx, h, message, to)
	}
	if !wire.IsRequest(message) {
		return nil
	}
	params := wire.ObjectOf(message.Params)
	message.Params = params.WithObject("_meta", l.prepare(params.Object("_meta"), h.from)).Bytes()
	err = p.send(ctx, message, to)
	if err != nil && p.life.Err() == nil {
		// With no stream of its own to close, a request is cancelled by notice.
		ctx, cancel := context.WithTimeout(p.life, courtesyTimeout)
		defer cancel()
		_ = p.write(ctx, cancellation(message.ID))
	}
	return err
}

func (l *sharedLink) listen(ctx context.Context, h hop, to upstream.Receiver) error {
	p, err := l.connected(ctx)
	if err != nil {
		return err
	}
	return p.sessions.listen(ctx, h, to)
}

func (l *sharedLink) end(ctx context.Context, h hop) error {
	p, err := l.connected(ctx)
	if err == nil {
		p.sessions.end(ctx, h)
	}
	return err
}

func (l *sharedLink) close() {
	l.stop()
	l.supervisor.Do(func() { close(l.supervised) })
	<-l.supervised
}
