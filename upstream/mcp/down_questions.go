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
)

const (
	parkedFor          = 10 * time.Minute
	maxParked          = 4096
	maxParkedPerCaller = 256
	callBacklog        = 64
	maxQuestions       = 16 // in one round
	// Questions that an app asks at once reach the client in one round.
	gatherQuestions = 200 * time.Millisecond
)

// openCall is a legacy call that can outlive the modern request that began it,
// because the app asks its questions in mid-call and the client answers in a new request.
type openCall struct {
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

func (a *app) startCall(ctx context.Context, s *session, from *upstream.Client, message wire.Message) *openCall {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	c := &openCall{session: s, cancel: cancel, messages: make(chan wire.Message, callBacklog)}
	a.pool.retain(s)
	go func() {
		defer a.pool.release(s)
		defer close(c.messages)
		defer cancel(nil)
		c.err = s.call(ctx, from, message, receiver{receive: func(m wire.Message) error {
			if m.Method == wire.Ping && wire.IsRequest(m) {
				return a.exchange(ctx, s.hop(from), unasked(m), discard)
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

// follow relays an open call until it ends or asks something.
func (a *app) follow(ctx context.Context, c *openCall, round *downRound) error {
	var gathered <-chan time.Time
	for len(c.waiting) < maxQuestions {
		if len(c.waiting) > 0 && gathered == nil {
			gathered = time.After(gatherQuestions)
		}
		var err error
		select {
		case <-gathered:
			return a.park(c, round)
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
	return a.park(c, round)
}

// park answers the round with input_required, and keeps the call for the next.
func (a *app) park(c *openCall, round *downRound) error {
	var questions wire.Object
	for _, q := range c.waiting {
		questions = questions.WithObject(q.key, wire.Object{}.With("method", wire.Quote(q.Method)).With("params", wire.ObjectOf(q.Params).Bytes()))
	}
	state, err := a.parked.add(c)
	if err == nil {
		err = round.finish(wire.Object{}.
			With("resultType", wire.Quote("input_required")).
			WithObject("inputRequests", questions).
			With("requestState", wire.Quote(state)))
	}
	if err != nil {
		a.parked.take(state, c.session.who.caller)
		c.cancel(upstream.ErrCancelled)
	}
	return err
}

func (a *app) resume(ctx context.Context, from *upstream.Client, state string, responses wire.Object, round *downRound) error {
	c := a.parked.take(state, from.Caller)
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
		} else if err := a.exchange(ctx, c.session.hop(from), wire.Message{ID: q.ID, Result: answer}, discard); err != nil {
			c.cancel(upstream.ErrCancelled)
			return alreadyBegun(err)
		}
	}
	c.waiting = unanswered
	return alreadyBegun(a.follow(ctx, c, round))
}

// alreadyBegun strips an error of any claim that the app ran nothing.
func alreadyBegun(err error) error {
	_, rejected := errors.AsType[*rejection](err)
	if rejected || errors.Is(err, upstream.ErrNotSent) || errors.Is(err, upstream.ErrSessionLost) {
		return errors.New("it broke off the call after its question: " + err.Error())
	}
	return err
}

// parkedCalls holds the calls that wait for an answer.
type parkedCalls struct {
	mu        sync.Mutex
	byState   map[string]*openCall
	perCaller map[string]int
}

func (p *parkedCalls) add(c *openCall) (state string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	caller := c.session.who.caller
	if len(p.byState) >= maxParked || p.perCaller[caller] >= maxParkedPerCaller {
		return "", fmt.Errorf("too many of its questions are unanswered (%d for each caller, %d in all)", maxParkedPerCaller, maxParked)
	}
	if p.byState == nil {
		p.byState, p.perCaller = map[string]*openCall{}, map[string]int{}
	}
	state = rand.Text()
	p.byState[state] = c
	p.perCaller[caller]++
	c.expiry = time.AfterFunc(parkedFor, func() {
		if p.take(state, caller) != nil {
			c.cancel(upstream.ErrCancelled)
		}
	})
	return state, nil
}

func (p *parkedCalls) take(state, caller string) *openCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.byState[state]
	if c == nil || c.session.who.caller != caller {
		return nil
	}
	c.expiry.Stop()
	delete(p.byState, state)
	if p.perCaller[caller]--; p.perCaller[caller] == 0 {
		delete(p.perCaller, caller)
	}
	return c
}

func (p *parkedCalls) cancelAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.byState {
		c.expiry.Stop()
		c.cancel(upstream.ErrCancelled)
	}
	p.byState, p.perCaller = nil, nil
}
