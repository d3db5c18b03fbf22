package mcp

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	suspendedFor          = 10 * time.Minute
	maxSuspended          = 4096
	maxSuspendedPerCaller = 256
	callBacklog           = 64
	maxQuestions          = 16 // in one round
	// Questions that an app asks at once reach the client in one round.
	gatherQuestions = 200 * time.Millisecond
)

// detachedCall is a legacy call that can outlive the modern request that began it,
// because the app asks its questions in mid-call and the client answers in a new request:
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr
type detachedCall struct {
	session  *session
	cancel   context.CancelCauseFunc
	messages chan wire.Message // closed when the call ends
	err      error             // why it ended
	waiting  []waitingQuestion
	asked    int
	expiry   *time.Timer
}

type waitingQuestion struct {
	key string // in inputRequests
	wire.Message
}

func (a *app) startCall(ctx context.Context, s *session, from *upstream.Client, message wire.Message) *detachedCall {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	c := &detachedCall{session: s, cancel: cancel, messages: make(chan wire.Message, callBacklog)}
	a.pool.retain(s)
	go func() {
		defer a.pool.release(s)
		defer close(c.messages)
		defer cancel(nil)
		c.err = s.call(ctx, from, message, receiver{receive: func(m wire.Message) error {
			if m.Method == wire.Ping && wire.IsRequest(m) {
				return a.exchange(ctx, s.target(from), answerWithoutClient(m), discard)
			}
			select {
			case c.messages <- m:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}})
	}()
	return c
}

// follow relays a call until it ends or asks something.
func (a *app) follow(ctx context.Context, c *detachedCall, round *modernRequest) error {
	var gathered <-chan time.Time
	for len(c.waiting) < maxQuestions {
		if len(c.waiting) > 0 && gathered == nil {
			gathered = time.After(gatherQuestions)
		}
		var err error
		select {
		case <-gathered:
			return a.suspend(c, round)
		case m, more := <-c.messages:
			switch {
			case !more:
				return c.err
			case wire.IsRequest(m):
				c.asked++
				c.waiting = append(c.waiting, waitingQuestion{fmt.Sprint("question", c.asked), m})
			case wire.IsResponse(m):
				return round.pass(m)
			default:
				err = round.pass(m)
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			c.cancel(upstream.ErrCancelled)
			return err
		}
	}
	return a.suspend(c, round)
}

// suspend answers the round with input_required, and keeps the call for the next.
func (a *app) suspend(c *detachedCall, round *modernRequest) error {
	var questions wire.Object
	for _, q := range c.waiting {
		questions = questions.WithObject(q.key, wire.Object{}.With("method", wire.Quote(q.Method)).With("params", wire.ObjectOf(q.Params).Bytes()))
	}
	state, err := a.suspended.add(c)
	if err == nil {
		err = round.finish(wire.Object{}.
			With("resultType", wire.Quote("input_required")).
			WithObject("inputRequests", questions).
			With("requestState", wire.Quote(state)))
	}
	if err != nil {
		a.suspended.take(state, c.session.key.caller)
		c.cancel(upstream.ErrCancelled)
	}
	return err
}

// resume passes the client's answers to a suspended call, and follows it on.
func (a *app) resume(ctx context.Context, from *upstream.Client, state string, responses wire.Object, round *modernRequest) error {
	c := a.suspended.take(state, from.Caller)
	if c == nil {
		return round.to.Receive(wire.Errorf(wire.CodeInvalidParams,
			"The call that asked this question has ended, and was not run again. Check what it did before you repeat it.").Response(round.request.ID))
	}
	round.session = c.session
	var unanswered []waitingQuestion
	for _, q := range c.waiting {
		answer := responses.Get(q.key)
		if !wire.IsObject(answer) {
			unanswered = append(unanswered, q)
		} else if err := a.exchange(ctx, c.session.target(from), wire.Message{ID: q.ID, Result: answer}, discard); err != nil {
			c.cancel(upstream.ErrCancelled)
			return afterStart(err)
		}
	}
	c.waiting = unanswered
	return afterStart(a.follow(ctx, c, round))
}

// suspendedCalls holds the calls that wait for an answer.
type suspendedCalls struct {
	mu        sync.Mutex
	byState   map[string]*detachedCall
	perCaller map[string]int
}

func (p *suspendedCalls) add(c *detachedCall) (state string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	caller := c.session.key.caller
	if len(p.byState) >= maxSuspended || p.perCaller[caller] >= maxSuspendedPerCaller {
		return "", fmt.Errorf("too many of its questions are unanswered (%d for each caller, %d in all)", maxSuspendedPerCaller, maxSuspended)
	}
	if p.byState == nil {
		p.byState, p.perCaller = map[string]*detachedCall{}, map[string]int{}
	}
	state = rand.Text()
	p.byState[state] = c
	p.perCaller[caller]++
	c.expiry = time.AfterFunc(suspendedFor, func() {
		if p.take(state, caller) != nil {
			c.cancel(upstream.ErrCancelled)
		}
	})
	return state, nil
}

func (p *suspendedCalls) take(state, caller string) *detachedCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.byState[state]
	if c == nil || c.session.key.caller != caller {
		return nil
	}
	c.expiry.Stop()
	delete(p.byState, state)
	decrement(p.perCaller, caller)
	return c
}

func (p *suspendedCalls) cancelAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.byState {
		c.expiry.Stop()
		c.cancel(upstream.ErrCancelled)
	}
	p.byState, p.perCaller = nil, nil
}
