package proxy

import (
	"context"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	approvalKey   = "postern/approval"
	firstProgress = 100 * time.Millisecond // a kept result needs none
	progressEvery = 5 * time.Second
)

// follow answers a call with what has become of its hold.
func (c *call) follow(held *needsApproval) error {
	// The call that made the hold is on record at once; its release has a record of its own.
	if !c.repeats {
		pending := heldBy(held.rules)
		c.noteRules(pending.rules()...)
		_ = c.recordEnd(outcomeHeld, c.maskText(pending.message)) // the hold stands, and its release needs the log too
	}
	if c.own != nil { // its maker does not wait
		c.refused = &refusal{rule: ruleApproval, message: "The call is held."}
		if !c.repeats {
			c.refused = c.asRefusal(heldBy(held.rules))
			return nil
		}
		_ = c.recordEnd(outcomeHeld, c.refused.message)
		return nil
	}
	outcome, err := c.await()
	if err != nil {
		return c.refuse(c.asRefusal(storeError(err)))
	}
	c.approvalID = outcome.ApprovalID
	response, recorded := c.answerFrom(outcome)
	if c.repeats {
		c.noteRules(outcome.Rules...)
		if err := c.recordEnd(recorded, outcome.Message); err != nil {
			return c.refuse(c.asRefusal(auditError(err)))
		}
	}
	return c.deliver(response)
}

func (c *call) await() (outcome Outcome, err error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(c.p.accepting, cancel)() // the hold outlasts a restart; the wait need not
	done := make(chan struct{})
	go func() {
		defer close(done)
		outcome, err = c.p.options.Holds.Await(ctx, c.approvalID)
	}()
	token := c.params.Object("_meta").Value(wire.MetaProgress)
	next := time.NewTimer(firstProgress)
	defer next.Stop()
	for step := 1; token != nil && c.streams; step++ {
		select {
		case <-done:
			return outcome, err
		case <-next.C:
		}
		next.Reset(progressEvery)
		params := wire.Object{}.With(wire.MetaProgress, token).With("progress", wire.Int(step)).With("message", wire.Quote("Waiting for approval "+c.approvalID+"."))
		_ = c.to.Receive(wire.Message{Method: wire.Progress, Params: params.Bytes()}) // a client that has left ends ctx
	}
	<-done
	return outcome, err
}

// answerFrom returns the response, and the outcome with which a repeat is recorded.
func (c *call) answerFrom(o Outcome) (response wire.Message, recorded string) {
	result := wire.ObjectOf(o.Result)
	asks := result.String("resultType") == inputRequired
	switch {
	case o.Status == Answered && o.Error != nil:
		return wire.Message{ID: c.message.ID, Error: c.keptError(wire.ObjectOf(o.Error))}, outcomeDuplicate
	case o.Status == Answered && asks && c.modern():
		return wire.Message{ID: c.message.ID, Result: o.Result}, outcomeDuplicate
	case o.Status == Answered && !asks:
		return wire.Message{ID: c.message.ID, Result: c.keptResult(result)}, outcomeDuplicate
	case o.Status == Answered:
		o.Message = "The call was released, and the app has questions that this client cannot be asked."
	}
	c.refused = &refusal{rule: ruleApproval, message: o.Message, approvalID: o.ApprovalID}
	if len(o.Rules) > 0 {
		c.refused.rule, c.refused.others = o.Rules[0], o.Rules[1:]
	}
	switch recorded = outcomeDenied; o.Status {
	case Held:
		recorded = outcomeHeld
	case Unknown:
		recorded = outcomeDuplicate
	}
	return c.refused.response(&c.request, c.client.ID), recorded
}

func (c *call) notRunAgain() string {
	return fmt.Sprintf("This is the answer from when the call ran under approval %s. It was not run again.", c.approvalID)
}

func (c *call) keptResult(result wire.Object) []byte {
	if !c.modern() {
		result = wire.WithMeta(result.Without("resultType", "ttlMs", "cacheScope"), wire.MetaServerInfo, nil)
		if structured := result.Get("structuredContent"); structured != nil && !wire.IsObject(structured) {
			result = result.Without("structuredContent")
		}
	}
	details := wire.Object{}.With("approval_id", wire.Quote(c.approvalID))
	if c.repeats {
		details = details.With("repeat", wire.True)
	}
	if c.repeats && c.method == wire.CallTool {
		note := wire.Object{}.With("type", wire.Quote("text")).With("text", wire.Quote(c.notRunAgain()))
		result = result.With("content", wire.Array(append(wire.Elements(result.Get("content")), note.Bytes())))
	}
	return wire.WithMeta(result, approvalKey, details.Bytes()).Bytes()
}

func (c *call) keptError(failure wire.Object) []byte {
	if c.repeats {
		failure = failure.With("message", wire.Quote(failure.String("message")+"\n"+c.notRunAgain()))
	}
	return failure.Bytes()
}
