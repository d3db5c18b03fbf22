package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

// afterProbeTimeout is how long a child that has read the probe may leave initialize unanswered.
const afterProbeTimeout = 10 * time.Second

// childCapabilities are the same whoever calls, since all share a legacy child's
// one session. They make it show its widgets, which a client without MCP Apps
// ignores, and its tasks. They let it ask nothing: a question does not say whose call it is about.
var childCapabilities = []byte(`{"tasks":{},"extensions":{"` + wire.UIExtension + `":{"mimeTypes":["text/html;profile=mcp-app"]}}}`)

var errProbeFailed = errors.New("it did not start after server/discover")

// handshake finds the process's era, and initializes a legacy one.
func (p *process) handshake(ctx context.Context, probeFirst bool) error {
	switch protocol := p.options.Protocol; {
	case wire.IsModern(protocol):
		return p.discover(ctx)
	case protocol != "":
		return p.initialize(ctx)
	case probeFirst:
		return p.probe(ctx)
	}
	err := p.initialize(ctx)
	if err != nil && ctx.Err() == nil && p.isModern(ctx) {
		p.modern = true
		return nil
	}
	return err
}

// probe asks server/discover before anything else:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/stdio#backward-compatibility
//
// Some legacy children exit, hang or refuse initialize after that. They get
// [errProbeFailed], and are started afresh without the probe.
func (p *process) probe(ctx context.Context) error {
	probing, stop := context.WithCancel(ctx)
	defer stop()
	verdict := make(chan bool, 1)
	go func() { verdict <- p.isModern(probing) }()
	answered := func() bool {
		select {
		case p.modern = <-verdict:
			return true
		case <-time.After(probeTimeout):
			return false
		}
	}
	// Silence says nothing while the child is still being downloaded or loaded.
	settled := answered()
	for !settled && p.pipes.InputPending() {
		if settled = answered(); !settled && !p.pipes.InputPending() {
			settled = answered()
		}
	}
	if p.modern || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	quick, cancel := context.WithTimeout(ctx, afterProbeTimeout)
	defer cancel()
	if p.initialize(quick) == nil || !settled && answered() && p.modern {
		return nil
	}
	return errProbeFailed
}

func (p *process) isModern(ctx context.Context) bool {
	response, _ := p.ask(ctx, wire.Discover, discoverParams())
	return slices.Contains(supportedRevisions(response), wire.Modern)
}

// discover waits for a process that is said to be modern.
func (p *process) discover(ctx context.Context) error {
	if p.modern = p.isModern(ctx); !p.modern && ctx.Err() == nil {
		return fmt.Errorf("it does not speak %s. Correct or remove its protocol", wire.Modern)
	}
	return context.Cause(ctx)
}

func (p *process) initialize(ctx context.Context) error {
	response, err := p.ask(ctx, wire.Initialize, initializeParams(wire.LegacyRevision(p.options.Protocol), childCapabilities, posternInfo))
	if err != nil {
		return err
	}
	if response.Error != nil {
		return fmt.Errorf("it refused the handshake: %.300s", p.options.Mask(errorText(response)))
	}
	p.sessions.initializeResult = wire.ObjectOf(response.Result)
	return p.write(ctx, wire.Message{Method: wire.Initialized})
}
