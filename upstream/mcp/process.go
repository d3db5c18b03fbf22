package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream/mcp/internal/stdio"
)

const (
	defaultHungAfter = time.Minute

	maxJunkLogged = 200
	junkWindow    = 2 * time.Second
	junkGrace     = 5 * time.Second
	// Answers to a process's own requests wait here, so that reading never waits for writing.
	lineBacklog = 16
)

var errJunk = errors.New("it wrote something other than MCP to stdout, and then no answer. It must log to stderr")

// process is one run of a child or an in-process adapter, from its start to its exit.
type process struct {
	*multiplexer
	launch   string
	modern   bool
	sessions *virtualSessions // of legacy clients, if it is legacy

	pipes   *stdio.Process
	options Options
	lines   chan []byte // unbuffered, so that a call is known to be unsent until it is taken
	replies chan []byte
	lastID  atomic.Int64
	started atomic.Bool
	heard   atomic.Bool // whether it has written a message since watch last looked
}

func newProcess(running *stdio.Process, options Options, launch string) *process {
	p := &process{pipes: running, options: options, launch: launch, lines: make(chan []byte), replies: make(chan []byte, lineBacklog)}
	p.multiplexer = newMultiplexer(p.writeLine, p.takeUnsolicited)
	p.sessions = newVirtualSessions(p)
	go func() { p.fail(p.readLines()) }()
	go p.writeLines()
	return p
}

// handshake finds the process's era, and initializes a legacy one:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/stdio#backward-compatibility
func (p *process) handshake(ctx context.Context) error {
	// A slow start and a legacy process that ignores the probe look alike, so
	// initialize follows without the probe being given up.
	probed := make(chan wire.Message, 1)
	probing, stopProbing := context.WithCancel(ctx)
	defer stopProbing()
	go func() {
		response, _ := p.ask(probing, wire.Discover, discoverParams())
		probed <- response
	}()
	answered := false
	isModern := func() bool {
		select {
		case response := <-probed:
			answered = true
			return slices.Contains(supportedRevisions(response), wire.Modern)
		case <-time.After(probeTimeout):
			return false
		}
	}
	if p.modern = isModern(); !p.modern {
		response, err := p.ask(ctx, wire.Initialize, initializeParams(wire.Legacy, wire.EmptyObject, posternInfo))
		switch {
		case err != nil:
			return err
		case response.Error == nil:
			p.sessions.initializeResult = wire.ObjectOf(response.Result)
			if err := p.write(ctx, wire.Message{Method: wire.Initialized}); err != nil {
				return err
			}
		case !answered && isModern():
			p.modern = true
		default:
			return fmt.Errorf("it refused the handshake: %.300s", p.options.Mask(errorText(response)))
		}
	}
	p.started.Store(true)
	go p.watch()
	return nil
}

// ask makes a request of Postern's own.
func (p *process) ask(ctx context.Context, method string, params wire.Object) (response wire.Message, err error) {
	id := wire.Quote(fmt.Sprint("postern-", p.lastID.Add(1)))
	err = p.send(ctx, wire.Message{ID: id, Method: method, Params: params.Bytes()}, receiver{receive: func(m wire.Message) error {
		response = m
		return nil
	}})
	return response, err
}

// watch ends a process that has calls in flight and shows no sign of life.
func (p *process) watch() {
	method, params := wire.Ping, wire.Object(nil)
	if p.modern {
		method, params = wire.Discover, discoverParams()
	}
	hungAfter := cmp.Or(p.options.HungAfter, defaultHungAfter)
	for sleep(p.life, hungAfter/12) == nil {
		if p.heard.Swap(false) || p.anyPending() == nil {
			continue
		}
		ctx, cancel := context.WithTimeout(p.life, hungAfter)
		_, err := p.ask(ctx, method, params)
		cancel()
		if err != nil && !p.heard.Load() {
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
	lines := bufio.NewScanner(p.pipes.Out)
	lines.Buffer(make([]byte, 64<<10), p.options.MessageBytes+len("\r\n"))
	for lines.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		message, err := wire.ParseAnswer(bytes.Clone(line))
		if err == nil {
			p.heard.Store(true)
			p.route(message)
		} else if !p.failPending(line, unreadable(err)) {
			p.junk(line)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return unreadable(wire.ErrTooLarge)
	}
	return p.pipes.Stop()
}

// junk handles a line on stdout that is no message, and names no request.
// Usually it is a stray print, and the answer follows. But it may have been
// meant as the answer, so the calls that can have caused it get only a short while longer.
func (p *process) junk(line []byte) {
	text := fmt.Sprintf("%.*s", maxJunkLogged, p.options.Mask(string(line)))
	p.options.Log.Warn("upstream wrote something other than MCP to stdout; it should log to stderr", "text", text)
	if !p.started.Load() {
		return // a banner, and a start may take long
	}
	for _, box := range p.latestCalls(junkWindow) {
		box.failUnlessHeard(junkGrace, errJunk)
	}
}

func (p *process) takeUnsolicited(m wire.Message) {
	switch {
	case wire.IsRequest(m):
		select {
		case p.replies <- lineOf(answerWithoutClient(m)):
		default: // a process that does not read will be found hung
		}
	case isChangeNotification(m.Method):
		p.sessions.notify(m)
	}
	// Anything else, such as a log message, could be about any caller, and so goes to none.
}
