package kannatest

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"
)

const subagentID = "ab69b13cb0ed9f8d3"

var workflowRun = Object{"runId": "wf_1", "status": "completed"}

type chat struct {
	id, title string
	project   *project
	archived  bool
	status    string
	provider  any    // nil until it has run
	planMode  bool   // of its latest turn, even once the plan is approved
	session   string // the agent's resume id, once it has run
	entries   []Object
	queue     []Object
	jobs      []Object
	tasks     []Object
	turn      *turn
	seq       int
	changed   bool // its first change of status reaches no subscriber
}

func (s *StandIn) findChat(id string) *chat {
	if i := slices.IndexFunc(s.chats, func(c *chat) bool { return c.id == id }); i >= 0 {
		return s.chats[i]
	}
	return nil
}

func (s *StandIn) chat(params Value) *chat {
	c := s.findChat(params.Text("chatId"))
	if c == nil {
		panic(thrown("Chat not found"))
	}
	return c
}

func (s *StandIn) newChat(p *project) *chat {
	c := &chat{id: rand.Text(), title: "New Chat", project: p, status: "idle", queue: []Object{}, tasks: []Object{}}
	s.chats = append(s.chats, c)
	return c
}

// Append adds entries to a chat's transcript.
func (s *StandIn) Append(chatID string, entries ...Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		s.add(s.findChat(chatID), entry["kind"].(string), entry)
	}
}

func (s *StandIn) add(c *chat, kind string, fields Object) {
	entry := with(fields, Object{"_id": rand.Text(), "createdAt": time.Now().UnixMilli(), "kind": kind})
	if kind != "user_prompt" {
		entry["debugRaw"] = toJSON(with(fields, Object{"session_id": c.session}))
	}
	c.entries = append(c.entries, entry)
	s.announce(c, Object{"kind": "entries.append", "entries": []Object{entry}})
}

func (s *StandIn) setStatus(c *chat, status string) {
	c.status = status
	if c.changed {
		s.announce(c, Object{"kind": "runtime.set", "runtime": c.runtime()})
	}
	c.changed = true
}

func (s *StandIn) announce(c *chat, op Object) {
	c.seq++
	for socket := range s.sockets {
		for id, topic := range socket.topics {
			if topic.Text("type") == "chat" && topic.Text("chatId") == c.id {
				socket.send("event", id, Object{"event": Object{"type": "chat.ops", "chatId": c.id, "fromSeq": c.seq, "toSeq": c.seq, "ops": []Object{op}}})
			}
		}
	}
}

func (c *chat) runtime() Object {
	sessions := Object{}
	if c.session != "" {
		sessions["claude"] = c.session
	}
	return Object{
		"chatId": c.id, "projectId": c.project.id, "localPath": c.project.dir, "title": c.title, "status": c.status, "provider": c.provider, "planMode": c.planMode,
		"sessionTokensByProvider": sessions, "timings": Object{"derivedAtMs": time.Now().UnixMilli()}, "backgroundTasks": c.tasks,
	}
}

// page returns up to limit entries before an index, and how to go on.
func (c *chat) page(before, limit int) ([]Object, Object) {
	from := max(before-limit, 0)
	history := Object{"hasOlder": from > 0, "olderCursor": nil}
	if from > 0 {
		history["olderCursor"] = "idx:" + strconv.Itoa(from)
	}
	return append([]Object{}, c.entries[from:before]...), history
}

func (s *StandIn) chatSnapshot(topic Value) Object {
	c := s.findChat(topic.Text("chatId"))
	if c == nil {
		return nil
	}
	messages, history := c.page(len(c.entries), topic.number("recentLimit", 200))
	if c.turn != nil && c.turn.request != nil {
		messages = append(messages, c.turn.request)
	}
	return Object{"runtime": c.runtime(), "messages": messages, "queuedMessages": c.queue, "history": history, "subagentRuns": Object{}, "seq": c.seq}
}

func (s *StandIn) chatCommand(name string, params Value) (any, bool) {
	switch name {
	case "chat.create":
		return Object{"chatId": s.newChat(s.project(params)).id}, true
	case "chat.send":
		return s.send(params), true
	case "message.enqueue":
		return Object{"queuedMessageId": s.chat(params).enqueue(params)}, true // even an idle chat leaves it there
	case "message.dequeue":
		s.chat(params).dequeue(params)
	case "message.steer":
		c := s.chat(params)
		message := c.dequeue(params)
		s.cancel(c)
		s.begin(c, Object{"content": "<system-message>The user has more to say.</system-message>\n\n" + message["content"].(string), "steered": true}, Value{message})
	case "chat.cancel":
		if c := s.findChat(params.Text("chatId")); c != nil { // an unknown chat is acknowledged too
			s.cancel(c)
		}
	case "chat.respondTool", "chat.toolRequestAnswer":
		s.chat(params).answer(params)
	case "chat.rename":
		s.chat(params).title = params.Text("title")
	case "chat.archive", "chat.unarchive":
		s.chat(params).archived = name == "chat.archive"
	case "chat.delete": // its subscribers are told nothing
		gone := s.chat(params)
		s.chats = slices.DeleteFunc(s.chats, func(c *chat) bool { return c == gone })
	case "chat.fork":
		return s.fork(s.chat(params)), true
	case "chat.loadHistory":
		c := s.chat(params)
		before, err := strconv.Atoi(strings.TrimPrefix(params.Text("beforeCursor"), "idx:"))
		if err != nil || before < 0 || before > len(c.entries) {
			panic(thrown("Invalid history cursor"))
		}
		messages, history := c.page(before, params.number("limit", 200))
		return with(history, Object{"messages": messages}), true
	case "subagents.getRun":
		if params.Text("agentId") != subagentID {
			return []any{}, true
		}
		return []Object{{"_id": rand.Text(), "kind": "assistant_text", "text": Reply, "debugRaw": s.chat(params).session}}, true
	case "workflows.getRun":
		if params.Text("runId") != workflowRun["runId"] {
			return nil, true
		}
		return workflowRun, true
	case "cron.pause", "cron.resume", "cron.remove":
		s.changeJob(s.chat(params), name, params.Text("jobId"))
	default:
		return nil, false
	}
	return nothing{}, true
}

func (s *StandIn) fork(c *chat) Object {
	if c.turn != nil {
		panic(thrown("Chat must be idle before forking"))
	}
	if c.session == "" {
		panic(thrown("Chat must have a provider before forking"))
	}
	fork := s.newChat(c.project)
	fork.title, fork.entries, fork.provider, fork.planMode = "Fork: "+c.title, slices.Clone(c.entries), c.provider, c.planMode
	return Object{"chatId": fork.id}
}

func (c *chat) enqueue(params Value) string {
	id := rand.Text()
	message := Object{"id": id, "content": params.Text("content"), "attachments": params.List("attachments"), "createdAt": time.Now().UnixMilli()}
	for _, name := range []string{"provider", "model", "modelOptions", "planMode"} { // and not effort
		if value := params.Get(name).value; value != nil {
			message[name] = value
		}
	}
	c.queue = append(c.queue, message)
	return id
}

func (c *chat) dequeue(params Value) Object {
	i := slices.IndexFunc(c.queue, func(q Object) bool { return q["id"] == params.Text("queuedMessageId") })
	if i < 0 {
		panic(thrown("Queued message not found"))
	}
	message := c.queue[i]
	c.queue = slices.Delete(c.queue, i, i+1)
	return message
}

// changeJob acknowledges an unknown job, and says otherwise only in the transcript.
func (s *StandIn) changeJob(c *chat, command, id string) {
	switch i := slices.IndexFunc(c.jobs, func(job Object) bool { return job["jobId"] == id }); {
	case i < 0:
		s.add(c, "cron_command_error", Object{"message": "no cron job " + strconv.Quote(id) + " in this chat"})
	case command == "cron.remove":
		c.jobs = slices.Delete(c.jobs, i, i+1)
	default:
		c.jobs[i]["paused"] = command == "cron.pause"
	}
}

func (s *StandIn) cronJobs() Object {
	rows := []Object{}
	for _, c := range s.chats {
		for _, job := range c.jobs {
			rows = append(rows, Object{"projectId": c.project.id, "projectPath": c.project.dir, "chatId": c.id, "chatTitle": c.title, "job": job})
		}
	}
	return Object{"rows": rows}
}
