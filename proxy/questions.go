package proxy

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	maxOpenQuestions = 64 // for each call
	answerTimeout    = 10 * time.Second
)

// question is a request from an app that a 2025 client has yet to answer. The
// client knows it by a random id, since the ids of several apps would collide.
type question struct {
	call       *call
	upstreamID []byte
}

type questions struct {
	mu   sync.Mutex
	open map[string]question
}

// add returns the id for the client, or nil if the call has too many questions open.
func (q *questions) add(c *call, upstreamID []byte) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(c.asked) >= maxOpenQuestions {
		return nil
	}
	if q.open == nil {
		q.open = map[string]question{}
	}
	if c.asked == nil {
		c.asked = map[string]string{}
	}
	id := wire.Quote(rand.Text())
	delete(q.open, c.asked[string(upstreamID)])
	q.open[string(id)], c.asked[string(upstreamID)] = question{c, upstreamID}, string(id)
	return id
}

var errNotYourQuestion = &refusal{rule: ruleProtocol, message: "This question was put to another client."}

// take returns a question to the client that was asked it, once.
func (q *questions) take(r *request) (question, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	found, ok := q.open[string(r.message.ID)]
	if !ok {
		return question{}, nil
	}
	if found.call.client.Caller != r.caller.ID || found.call.client.Key != r.session.Key {
		return question{}, errNotYourQuestion
	}
	delete(q.open, string(r.message.ID))
	delete(found.call.asked, string(found.upstreamID))
	return found, nil
}

// withdraw forgets a question that the app has cancelled, and returns the client's id for it.
func (q *questions) withdraw(c *call, upstreamID []byte) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	id := c.asked[string(upstreamID)]
	delete(q.open, id)
	delete(c.asked, string(upstreamID))
	return id
}

func (q *questions) forget(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, id := range c.asked {
		delete(q.open, id)
	}
}

// passAnswer takes a client's answer to the app that asked. One that comes too late is dropped.
func (p *Proxy) passAnswer(ctx context.Context, r *request) error {
	if bytes.HasPrefix(r.message.ID, []byte(pingPrefix)) {
		return nil
	}
	asked, err := p.questions.take(r)
	if err != nil {
		p.recordRejection(r, ruleProtocol, errNotYourQuestion.asError(""))
	}
	if asked.call == nil {
		return err
	}
	answer := r.message
	answer.ID = asked.upstreamID
	if result, changed := withoutOwnKeys(wire.ObjectOf(answer.Result)); changed {
		answer.Result = result.Bytes()
	}
	if err := asked.call.answer(ctx, answer); err != nil {
		return errors.New(p.maskUndecided(asked.call.table, asked.call.route, failureText(asked.call.route, err)))
	}
	return nil
}

func (c *call) answer(ctx context.Context, answer wire.Message) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return c.route.Upstream.Send(ctx, &c.client, answer, &collector{})
}

// ask puts an app's question to a 2025 client, or tells the app why not.
func (c *call) ask(m wire.Message) error {
	decline := func(err *wire.Error) error { return c.answer(c.ctx, err.Response(m.ID)) }
	switch {
	case m.Method == wire.Ping:
		return c.answer(c.ctx, wire.Message{ID: m.ID, Result: wire.EmptyObject})
	case !c.streams || c.modern():
		return decline(wire.Errorf(wire.CodeMethodNotFound, "This client cannot be asked anything in mid-call."))
	}
	masker, err := c.judge("question", questionOf(m.Method, m.Params))
	if err == nil {
		m, err = maskMessage(masker, m.Method, m)
	}
	if err != nil {
		refused := c.asRefusal(err)
		c.noteRules(refused.rules()...)
		return decline(refused.asError(c.client.ID))
	}
	c.hasAsked = true
	id := c.p.questions.add(c, m.ID)
	if id == nil {
		return decline(wire.Errorf(wire.CodeInternal, "The client has %d questions open already.", maxOpenQuestions))
	}
	m.ID = id
	return c.to.Receive(m)
}

func questionOf(method string, params []byte) []byte {
	return wire.Object{}.With("method", wire.Quote(method)).With("params", wire.ObjectOf(params).Bytes()).Bytes()
}

// collector keeps the response to a request of Postern's own.
type collector struct {
	response wire.Message
	// decline answers the app's questions, which would otherwise hold the request up.
	decline func(question wire.Message) error
}

var _ upstream.Receiver = (*collector)(nil)

func (*collector) Session(string) {}

func (*collector) Streaming() {}

func (c *collector) Receive(m wire.Message) error {
	switch {
	case wire.IsResponse(m):
		c.response = m
	case wire.IsRequest(m) && c.decline != nil:
		return c.decline(m)
	}
	return nil
}

// askDirectly sends a request around policy, and returns the response unmasked.
func askDirectly(ctx context.Context, to *route, client *upstream.Client, r *request) (wire.Message, error) {
	got := &collector{decline: func(question wire.Message) error {
		answer := methodNotFound(question.Method).Response(question.ID)
		if question.Method == wire.Ping {
			answer = wire.Message{ID: question.ID, Result: wire.EmptyObject}
		}
		return to.Upstream.Send(ctx, client, answer, &collector{})
	}}
	err := to.Upstream.Send(ctx, client, r.message, got)
	if err == nil && got.response.Result == nil && got.response.Error == nil {
		err = errNoResponse
	}
	return got.response, err
}
