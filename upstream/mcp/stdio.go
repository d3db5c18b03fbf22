package mcp

import (
	"context"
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
	// A process that has lived this long starts again at once.
	steadyAfter = 30 * time.Second
	// npx may have to download a package first.
	startTimeout = 2 * time.Minute
)

// stdioTransport lets all callers share one process, which it keeps running:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/stdio
type stdioTransport struct {
	options Options
	start   func() (*stdio.Process, error)
	// prepare adapts the _meta of a modern request.
	prepare func(meta wire.Object, from *upstream.Client) wire.Object

	life       context.Context
	stop       context.CancelFunc
	wasLegacy  bool // at its last start, so the next needs no probe; only the supervisor uses it
	supervisor sync.Once
	supervised chan struct{} // closed when the supervisor has ended

	mu      sync.Mutex
	attempt *attempt
}

// attempt is one start of the process.
type attempt struct {
	settled chan struct{} // closed once the fields below are set
	process *process
	err     error
}

func newAttempt() *attempt { return &attempt{settled: make(chan struct{})} }

func newStdioTransport(options Options, start func() (*stdio.Process, error), prepare func(wire.Object, *upstream.Client) wire.Object) *stdioTransport {
	t := &stdioTransport{options: options, start: start, prepare: prepare, supervised: make(chan struct{}), attempt: newAttempt()}
	t.life, t.stop = context.WithCancel(context.Background())
	return t
}

// withoutQuestions keeps a shared child from asking anything of a client. Where
// the call may become a task, the task's questions can be told from other callers'.
func withoutQuestions(meta wire.Object, _ *upstream.Client) wire.Object {
	withheld := wire.QuestionCapabilities
	if takesTasks(meta) {
		withheld = []string{"roots"} // a child keeps them, and they would apply to everyone
	}
	return meta.With(wire.MetaCapabilities, meta.Object(wire.MetaCapabilities).Without(withheld...).Bytes())
}

func (t *stdioTransport) current() *attempt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.attempt
}

// next begins a new attempt, unless that has been done since the given one.
func (t *stdioTransport) next(after *attempt) *attempt {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.attempt == after {
		t.attempt = newAttempt()
	}
	return t.attempt
}

func (t *stdioTransport) supervise() {
	defer close(t.supervised)
	backoff := firstBackoff
	for current := t.current(); ; current = t.next(current) {
		began := time.Now()
		err := t.run(current)
		if t.life.Err() != nil {
			return
		}
		// Only a process that fails to start is retried ever more slowly: one
		// that a call brought down must be there for the next call.
		if time.Since(began) > steadyAfter {
			backoff = firstBackoff
		} else if current.err == nil {
			backoff = min(backoff, time.Second)
		}
		t.options.Log.Warn("upstream process ended", "cause", err, "restart_in", backoff)
		if sleep(t.life, backoff) != nil {
			return
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// run settles an attempt, and returns when its process has ended.
func (t *stdioTransport) run(a *attempt) error {
	p, err := t.open(!t.wasLegacy)
	if errors.Is(err, errProbeFailed) && t.life.Err() == nil {
		if p, err = t.open(false); err == nil && !p.modern {
			t.options.Log.Info("upstream was started again, since it must get initialize first; give it a protocol to spare it that",
				"protocol", wire.LegacyRevision(p.sessions.initializeResult.String("protocolVersion")))
		}
	}
	t.wasLegacy = err == nil && !p.modern
	a.process, a.err = p, err
	close(a.settled)
	if err != nil {
		return err
	}
	defer context.AfterFunc(t.life, func() { p.fail(errClosed) })()
	p.watch()
	_ = p.pipes.Stop() // the process's cause already says why
	return context.Cause(p.life)
}

// open starts a process and shakes hands with it. One that fails has ended by the time that open returns.
func (t *stdioTransport) open(probeFirst bool) (*process, error) {
	running, err := t.start()
	if err != nil {
		return nil, err
	}
	p := newProcess(running, t.options)
	defer context.AfterFunc(t.life, func() { p.fail(errClosed) })()
	ctx, cancel := context.WithTimeout(p.life, startTimeout)
	defer cancel()
	if err := p.handshake(ctx, probeFirst); err != nil {
		p.fail(err)
		_ = running.Stop() // err already says why
		return nil, fmt.Errorf("it did not start: %w", err)
	}
	return p, nil
}

// connected waits for a process that is starting, but not for one that fails to.
func (t *stdioTransport) connected(ctx context.Context) (*process, error) {
	t.supervisor.Do(func() { go t.supervise() })
	for a := t.current(); ; a = t.next(a) {
		select {
		case <-a.settled:
		default: // only a wait may be cut short
			select {
			case <-a.settled:
			case <-t.life.Done():
				return nil, notSent(errClosed)
			case <-ctx.Done():
				return nil, notSent(errors.New("it is still starting. Try again shortly"))
			}
		}
		if a.err != nil {
			return nil, notSent(a.err)
		}
		if a.process.life.Err() == nil {
			return a.process, nil
		}
	}
}

func (t *stdioTransport) launch(ctx context.Context) (string, error) {
	p, err := t.connected(ctx)
	if err != nil {
		return "", err
	}
	return p.launch, nil
}

func (t *stdioTransport) send(ctx context.Context, dest target, message wire.Message, to upstream.Receiver) error {
	p, err := t.connected(ctx)
	if err != nil {
		return err
	}
	if p.modern != wire.IsModern(dest.revision) {
		return &rejection{} // it has restarted in the other era
	}
	if !p.modern {
		return p.sessions.send(ctx, dest, message, to)
	}
	if !wire.IsRequest(message) && !isExtensionNotification(message) {
		return nil
	}
	params := wire.ObjectOf(message.Params)
	message.Params = params.WithObject("_meta", t.prepare(params.Object("_meta"), dest.from)).Bytes()
	if message.Method == wire.Listen {
		return p.topics.serveListen(ctx, dest.from, message, to)
	}
	return p.sendModern(ctx, message, to)
}

func (t *stdioTransport) listen(ctx context.Context, dest target, to upstream.Receiver) error {
	p, err := t.connected(ctx)
	if err != nil {
		return err
	}
	return p.sessions.listen(ctx, subscriberOf(dest), to)
}

func (t *stdioTransport) end(ctx context.Context, dest target) error {
	p, err := t.connected(ctx)
	if err == nil {
		p.sessions.subscriptions.removeAll(subscriberOf(dest))
	}
	return err
}

func (t *stdioTransport) close() {
	t.stop()
	t.supervisor.Do(func() { close(t.supervised) })
	<-t.supervised
}
