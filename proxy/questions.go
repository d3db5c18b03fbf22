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
	from       *reviewer
	upstreamID []byte
}

// questions holds the open questions of all calls, by the client's id for them.
type questions struct {
	mu   sync.Mutex
	open map[string]question
}

// askedQuestions maps the app's ids of one call's open questions to the client's. The lock of [questions] guards its entries.
type askedQuestions map[string]string

// add returns the id for the client, or nil if the call has too many questions open.
func (q *questions) add(from *reviewer, upstreamID []byte) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(from.asked) >= maxOpenQuestions {
		return nil
	}
	if q.open == nil {
		q.open = map[string]question{}
	}
	if from.asked == nil {
		from.asked = askedQuestions{}
	}
	id := wire.Quote(rand.Text())
	delete(q.open, from.asked[string(upstreamID)])
	q.open[string(id)], from.asked[string(upstreamID)] = question{from, upstreamID}, string(id)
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
	if found.from.client.Caller != r.caller.ID || found.from.client.Key != r.session.Key {
		return question{}, errNotYourQuestion
	}
	delete(q.open, string(r.message.ID))
	delete(found.from.asked, string(found.upstreamID))
	return found, nil
}

// withdraw forgets a question that the app has cancelled, and returns the client's id for it.
func (q *questions) withdraw(asked askedQuestions, upstreamID []byte) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	id := asked[string(upstreamID)]
	delete(q.open, id)
	delete(asked, string(upstreamID))
	return id
}

func (q *questions) forget(asked askedQuestions) {
	if asked == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, id := range asked {
		delete(q.open, id)
	}
}

// passAnswer takes a client's answer to the app that asked. One that comes too late is dropped.
func (p *Proxy) passAnswer(ctx context.Context, r *request) error {
	if bytes.HasPrefix(r.message.ID, []byte(pingPrefix)) || p.answersOffer(r.message) {
		return nil
	}
	asked, err := p.questions.take(r)
	if err != nil {
		p.recordRejection(r, ruleProtocol, errNotYourQuestion.asError(""))
	}
	if asked.from == nil {
		return err
	}
	c, answer := asked.from.call, r.message
	answer.ID = asked.upstreamID
	if result, changed := withoutOwnKeys(wire.ObjectOf(answer.Result)); c.route.appTaskID(relatedTask(result)) != "" {
		answer.Result = withRelatedTask(result, c.route.appTaskID(relatedTask(result)))
	} else if changed {
		answer.Result = result.Bytes()
	}
	if err := sendAnswer(ctx, c.route, &c.client, answer); err != nil {
		return errors.New(p.failureText(c.table, c.route, err))
	}
	return nil
}

func sendAnswer(ctx context.Context, to *route, from *upstream.Client, answer wire.Message) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return to.Upstream.Send(ctx, from, answer, &collector{})
}

// declining is the answer of a client that cannot be asked anything, but is alive.
func declining(question wire.Message) wire.Message {
	if question.Method == wire.Ping {
		return wire.Message{ID: question.ID, Result: wire.EmptyObject}
	}
	return wire.Errorf(wire.CodeMethodNotFound, "This client cannot be asked anything in mid-call.").Response(question.ID)
}

// question puts an app's question to a 2025 client, or tells the app why not.
func (r *reviewer) question(m wire.Message) error {
	answer := func(answer wire.Message) error { return sendAnswer(r.ctx, r.route, &r.client, answer) }
	if m.Method == wire.Ping || !r.streams || r.modern() {
		return answer(declining(m))
	}
	reviewed, err := r.aside("question", m)
	if err != nil {
		refused := shownRefusal(r.call, r.decision, err)
		r.trail.noteRules(refused.rules()...)
		return answer(refused.asError(r.client.ID).Response(m.ID))
	}
	if reviewed.ID = r.p.questions.add(r, m.ID); reviewed.ID == nil {
		return answer(wire.Errorf(wire.CodeInternal, "The client has %d questions open already.", maxOpenQuestions).Response(m.ID))
	}
	return r.to.Receive(reviewed)
}
