package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp/internal/stdio"
)

const (
	defaultHungAfter = time.Minute

	maxNoiseLogged = 200
	// Answers to a process's own requests wait here, so that reading never waits for writing.
	lineBacklog = 16
)

// process is one run of a child or an in-process adapter, from its start to its exit.
type process struct {
	*multiplexer
	launch   string
	modern   bool
	sessions *virtualSessions
	topics   *topics // used if it is modern

	pipes   *stdio.Process
	options Options
	lines   chan []byte // unbuffered, so that a call is known to be unsent until it is taken
	replies chan []byte
	lastID  atomic.Int64
	heard   atomic.Bool // whether it has written a message since watch last looked
}

func newProcess(running *stdio.Process, options Options) *process {
	p := &process{pipes: running, options: options, launch: rand.Text(), lines: make(chan []byte), replies: make(chan []byte, lineBacklog)}
	p.multiplexer = newMultiplexer(p.writeLine, p.takeUnsolicited)
	p.sessions, p.topics = newVirtualSessions(p), newTopics(p)
	go func() { p.fail(p.readLines()) }()
	go p.writeLines()
	return p
}

// ask makes a request of Postern's own.
func (p *process) ask(ctx context.Context, method string, params wire.Object) (response wire.Message, err error) {
	err = p.send(ctx, wire.Message{ID: wire.Int(p.lastID.Add(1)), Method: method, Params: params.Bytes()}, receiver{receive: func(m wire.Message) error {
		if wire.IsResponse(m) {
			response = m
		}
		return nil
	}})
	return response, err
}

// sendModern cancels a request that fails by a notification, since it has no stream of its own to close.
func (p *process) sendModern(ctx context.Context, message wire.Message, to upstream.Receiver) error {
	err := p.send(ctx, message, to)
	if err != nil && wire.IsRequest(message) && p.life.Err() == nil {
		ctx, cancel := context.WithTimeout(p.life, cleanupTimeout)
		defer cancel()
		_ = p.write(ctx, cancellation(message.ID)) // a process that does not read will be found hung
	}
	return err
}

// watch ends a process that has calls in flight and shows no sign of life. It returns once the process has ended.
func (p *process) watch() {
	method, params := wire.Ping, wire.Object(nil)
	if p.modern {
		method, params = wire.Discover, discoverParams()
	}
	hungAfter := cmp.Or(p.options.HungAfter, defaultHungAfter)
	for waiting := false; sleep(p.life, hungAfter/12) == nil; {
		// A call that has only just left is no reason to ask.
		waited := waiting
		if waiting = !p.heard.Swap(false) && p.anyCall() != nil; !waiting || !waited {
			continue
		}
		ctx, cancel := context.WithTimeout(p.life, hungAfter)
		_, err := p.ask(ctx, method, params)
		cancel()
		if err != nil && !p.heard.Load() && !p.paused.Load() {
			p.fail(fmt.Errorf("it hung, answering nothing for %s, and is being restarted. If it was only busy, raise its hung_after", hungAfter))
		}
	}
}

func (p *process) writeLine(ctx context.Context, m wire.Message) error {
	select {
	case p.lines <- lineOf(m):
		return nil
	case <-ctx.Done():
		return notSent(context.Cause(ctx))
	case <-p.life.Done():
		return notSent(context.Cause(p.life))
	}
}

func lineOf(m wire.Message) []byte {
	return append(wire.Append(make([]byte, 0, wire.Size(m)), m), '\n')
}

// writeLines keeps a process that does not read from blocking its callers for good.
func (p *process) writeLines() {
	for {
		var line []byte
		select {
		case line = <-p.lines:
		case line = <-p.replies:
		case <-p.life.Done():
			return
		}
		if _, err := p.pipes.In.Write(line); err != nil {
			_ = p.pipes.Stop() // which ends readLines with the cause
			return
		}
	}
}

func (p *process) readLines() error {
	defer p.pipes.Out.Close()
	lines := budget.NewReader(p.life, p.pipes.Out, p.options.MessageBytes+len("\r\n"))
	defer lines.Close()
	for {
		line, lease, err := lines.Line()
		if errors.Is(err, budget.ErrTooLarge) {
			return unreadable(err)
		} else if err != nil {
			return p.pipes.Stop()
		}
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
			continue
		}
		message, err := wire.ParseAnswer(line)
		if err == nil {
			p.heard.Store(true)
			p.sessions.tasks.observe(message)
			p.route(message, lease)
		} else if !p.failPending(line, unreadable(err)) && p.options.chatter.Allow(2*maxNoiseLogged) {
			text := fmt.Sprintf("%.*s", maxNoiseLogged, p.options.Mask(string(line)))
			p.options.Log.Warn("upstream wrote something other than MCP to stdout; it should log to stderr", "text", text)
		}
	}
}

func (p *process) takeUnsolicited(m wire.Message) {
	switch {
	case p.sessions.tasks.deliver(m):
	case wire.IsRequest(m):
		select {
		case p.replies <- lineOf(answerWithoutClient(m)):
		default: // a process that does not read will be found hung
		}
	case isChangeNotification(m.Method) && wire.ObjectOf(m.Params).Object("_meta").Get(wire.MetaSubscription) == nil:
		p.sessions.notify(m)
	}
	// Anything else, such as a log message, could be about any caller, and so goes to none.
}
