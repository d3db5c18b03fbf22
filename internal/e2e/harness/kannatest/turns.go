package kannatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"regexp"
	"strings"
	"time"
)

const generatedTitle = "Generated title"

// stepTime is the agent's pause before each step, so that clients see the states between.
const stepTime = 5 * time.Millisecond

// turn is the agent at work on one prompt. Its fields are guarded by the stand-in's lock.
type turn struct {
	ctx     context.Context
	cancel  context.CancelFunc
	model   string
	toolID  string
	asking  bool
	request Object // the pending tool request, if questions come that way
	answers chan Value
}

func (s *StandIn) send(params Value) Object {
	var c *chat
	switch {
	case params.Text("chatId") != "":
		c = s.chat(params)
	case params.Text("projectId") != "":
		c = s.newChat(s.project(params))
	default:
		panic(thrown("Missing projectId for new chat"))
	}
	switch content := params.Text("content"); {
	case c.turn != nil:
		return Object{"chatId": c.id, "queued": true, "queuedMessageId": c.enqueue(params)}
	case content == "/clear":
		s.add(c, "context_cleared", nil)
	case strings.HasPrefix(content, "/cron "):
		job := Object{"jobId": "cron-" + rand.Text()[:6], "instruction": content[len("/cron "):], "paused": false}
		c.jobs = append(c.jobs, job)
		s.add(c, "cron_armed", job)
		s.begin(c, Object{"content": "A cron job was armed. Confirm it to the user."}, params)
	default: // ahead of any message that is stalled in the queue
		s.begin(c, Object{"content": content, "attachments": params.List("attachments")}, params)
	}
	return Object{"chatId": c.id}
}

// begin takes the model and plan mode from the message alone: neither the chat's nor the user's defaults count.
func (s *StandIn) begin(c *chat, prompt Object, message Value) {
	t := &turn{model: cmp.Or(message.Text("model"), "claude-sonnet-4-6"), toolID: "toolu_" + rand.Text(), answers: make(chan Value, 1)}
	if message.Text("modelOptions.claude.contextWindow") == "1m" {
		t.model += "[1m]"
	}
	c.provider, c.planMode = cmp.Or(message.Get("provider").value, c.provider, any("claude")), message.Text("planMode") == "true"
	t.ctx, t.cancel = context.WithCancel(s.ctx)
	c.turn = t
	s.add(c, "user_prompt", prompt)
	s.setStatus(c, "starting")
	s.turns.Go(func() {
		defer t.cancel()
		s.play(c, t, readScript(prompt["content"].(string)))
	})
}

// step changes the chat after a moment, unless the turn has been cancelled.
func (s *StandIn) step(t *turn, change func()) {
	time.Sleep(stepTime)
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.ctx.Err() == nil {
		change()
	}
}

func (s *StandIn) play(c *chat, t *turn, script script) {
	s.step(t, func() {
		if c.session == "" {
			c.session = rand.Text()
			s.add(c, "account_info", Object{"accountInfo": Object{"tokenSource": "none"}})
		}
		if c.title == "New Chat" {
			c.title = generatedTitle
		}
		s.add(c, "system_init", Object{"provider": c.provider, "model": t.model, "tools": []any{}})
		s.setStatus(c, "running")
	})
	if script.fails {
		s.step(t, func() {
			s.add(c, "api_error", Object{"status": 400, "text": "API Error: 400 " + Failure})
			s.end(c, Object{"subtype": "error", "isError": true, "result": ""}, "failed")
		})
		return
	}
	if script.tool != nil {
		s.useTool(c, t, script.tool)
	}
	select {
	case <-script.released:
	case <-t.ctx.Done():
	}
	s.step(t, func() { s.add(c, "assistant_text", Object{"text": script.reply}) })
	s.step(t, func() { s.end(c, Object{"subtype": "success", "isError": false, "result": script.reply}, "idle") })
}

func (s *StandIn) useTool(c *chat, t *turn, use *toolUse) {
	asks := use.mark == Ask || use.mark == Plan
	s.step(t, func() {
		s.add(c, "assistant_text", Object{"text": Preamble})
		if t.asking = asks; asks && !s.ToolRequests {
			s.setStatus(c, "waiting_for_user") // before the call shows
		}
	})
	s.step(t, func() {
		s.add(c, "tool_call", Object{"tool": Object{"kind": "tool", "toolKind": use.kind, "toolName": use.name, "toolId": t.toolID, "input": use.input}})
		if t.asking && s.ToolRequests {
			t.request = Object{
				"_id": rand.Text(), "createdAt": time.Now().UnixMilli(), "kind": "pending_tool_request",
				"toolRequestId": rand.Text(), "toolName": "mcp__kanna__" + use.kind, "arguments": use.input,
			}
			s.announce(c, Object{"kind": "pending.set", "entries": []Object{t.request}})
		}
	})
	var output any = "ok"
	if asks {
		select {
		case answer := <-t.answers: // it leaves two results under one id
			s.step(t, func() { s.add(c, "tool_result", Object{"toolId": t.toolID, "content": answer}) })
		case <-t.ctx.Done():
		}
	}
	s.step(t, func() {
		switch use.mark {
		case Background:
			c.tasks = append(c.tasks, Object{"id": rand.Text()[:9], "taskType": "local_bash", "description": "Background job"})
			s.add(c, "status", Object{"status": "Background tasks: 1 running", "hidden": true})
		case Grep:
			output = strings.Join(regexp.MustCompile(Planted+`[A-Za-z0-9-]*`).FindAllString(toJSON([]Object{s.settings, s.provider}), -1), "\n")
		case Delegate:
			output = []Object{{"type": "text", "text": Reply}, {"type": "text", "text": "agentId: " + subagentID}}
		}
		s.add(c, "tool_result", Object{"toolId": t.toolID, "content": output})
	})
}

func (c *chat) answer(params Value) {
	t := c.turn
	switch {
	case t == nil || !t.asking:
		panic(thrown("No pending tool request"))
	case t.request != nil && params.Text("toolRequestId") != t.request["toolRequestId"]:
		panic(thrown("Tool request does not belong to this chat"))
	case t.request == nil && params.Text("toolUseId") != t.toolID:
		panic(thrown("Tool response does not match active request"))
	case t.request != nil:
		t.answers <- params.Get("decision")
	default:
		t.answers <- params.Get("result")
	}
	t.asking, t.request, c.status = false, nil, "running"
}

// end goes straight on to a queued message, with no rest between.
func (s *StandIn) end(c *chat, result Object, status string) {
	s.add(c, "result", result)
	c.turn = nil
	if len(c.queue) == 0 {
		s.setStatus(c, status)
		return
	}
	next := c.queue[0]
	c.queue = c.queue[1:]
	s.begin(c, Object{"content": next["content"], "attachments": next["attachments"]}, Value{next})
}

// cancel leaves no result, and the queue as it is.
func (s *StandIn) cancel(c *chat) {
	if c.turn != nil {
		c.turn.cancel()
		c.turn = nil
		s.add(c, "interrupted", nil)
		s.setStatus(c, "idle")
	}
}
