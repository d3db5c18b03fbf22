package kannatest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

// socket is one client. The stand-in's lock guards it.
type socket struct {
	conn   *websocket.Conn
	topics map[string]Value // by subscription id
	frames chan string
}

func (c *socket) send(kind, id string, fields Object) {
	frame := with(fields, Object{"v": 1, "type": kind})
	if id != "" {
		frame["id"] = id
	}
	select {
	case c.frames <- toJSON(frame):
	default:
		hangUp(c.conn) // it has stopped reading
	}
}

func hangUp(conn *websocket.Conn) { _ = conn.CloseNow() }

func (s *StandIn) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer hangUp(conn)
	conn.SetReadLimit(16 << 20)
	c := &socket{conn: conn, topics: map[string]Value{}, frames: make(chan string, 4096)}
	go func() {
		for frame := range c.frames {
			_ = conn.Write(s.ctx, websocket.MessageText, []byte(frame)) // the reader sees a failure too
		}
	}()
	s.mu.Lock()
	s.sockets[c] = true
	s.mu.Unlock()
	for err == nil {
		var data []byte
		_, data, err = conn.Read(s.ctx)
		s.mu.Lock()
		if err = cmp.Or(err, s.ctx.Err()); err == nil {
			s.take(c, Parse(string(data)))
		} else {
			delete(s.sockets, c)
			close(c.frames)
		}
		s.mu.Unlock()
	}
}

func (s *StandIn) take(c *socket, frame Value) {
	id := frame.Text("id")
	switch kind := frame.Text("type"); {
	case frame.Text("v") != "1":
		c.send("error", "", Object{"message": "Invalid envelope"})
	case kind == "unsubscribe":
		delete(c.topics, id)
		c.send("ack", id, nil)
	case kind == "subscribe" && frame.Text("topic.type") == "":
		s.t.Errorf("a subscription without a topic breaks Kanna for every client: %s", frame)
	case kind == "subscribe":
		s.received = append(s.received, frame.Get("topic"))
		if _, again := c.topics[id]; !again {
			c.topics[id] = frame.Get("topic")
			s.subscribe(c, id, frame.Get("topic"))
		}
	default: // whatever the envelope's type
		s.received = append(s.received, frame.Get("command"))
		s.run(c, id, frame.Get("command"))
	}
}

// thrown is an error of Kanna's, which a handler raises as Kanna does.
type thrown string

// nothing is the result of a command whose ack has none.
type nothing struct{}

// unmodelled holds the domains whose other commands are acknowledged and change nothing here.
var unmodelled = strings.Fields(`appSettings autoContinue board chat project pty push sessions settings
	sidebar skills stack subagent system terminal tunnel update workflows`)

func (s *StandIn) run(c *socket, id string, command Value) {
	name := command.Text("type")
	fault := s.faults[name]
	delete(s.faults, name)
	if fault == LostBefore || fault == LostAfter {
		hangUp(c.conn)
	}
	domain, _, _ := strings.Cut(name, ".")
	if fault == Ignored || fault == LostBefore || !s.options.Later && (name == "board.sync.unbind" || name == "project.listPaths") {
		return
	}
	defer func() {
		switch message := recover().(type) {
		case nil:
		case thrown:
			c.send("error", id, Object{"message": message})
		default:
			panic(message)
		}
	}()
	if name == "backgroundTasks.getOutput" {
		c.send("snapshot", id, Object{"snapshot": Object{"type": "background-task-output", "data": taskOutput(command, "")}})
		return
	}
	for _, handle := range []func(string, Value) (any, bool){s.projectCommand, s.chatCommand, s.gitCommand, s.boardCommand, s.settingsCommand} {
		if result, known := handle(name, command); known {
			if _, none := result.(nothing); none {
				c.send("ack", id, nil)
			} else {
				c.send("ack", id, Object{"result": result})
			}
			return
		}
	}
	switch { // 1.41.6 gives an unknown command no reply at all
	case slices.Contains(unmodelled, domain):
		c.send("ack", id, nil)
	case s.options.Later:
		c.send("error", id, Object{"message": "Unknown command: " + name})
	}
}

func (s *StandIn) subscribe(c *socket, id string, topic Value) {
	name := topic.Text("type")
	data, known := s.snapshot(name, topic)
	if !known {
		name = "chat"
	}
	c.send("snapshot", id, Object{"snapshot": Object{"type": name, "data": data}})
	// Output is collected only while someone subscribes, so the first snapshot is empty.
	if chat := s.findChat(topic.Text("chatId")); name == "background-task-output" && chat != nil && len(chat.tasks) > 0 {
		c.send("snapshot", id, Object{"snapshot": Object{"type": name, "data": taskOutput(topic, TaskOutput+"\n")}})
	}
}

func taskOutput(params Value, content string) Object {
	return Object{"chatId": params.Text("chatId"), "taskId": params.Text("taskId"), "content": content, "truncated": false}
}

func (s *StandIn) snapshot(name string, topic Value) (data any, known bool) {
	switch name {
	case "sidebar":
		return s.sidebar(), true
	case "local-projects":
		return s.localProjects(), true
	case "chat":
		return s.chatSnapshot(topic), true
	case "project-git":
		return s.gitSnapshot(topic), true
	case "boards":
		return s.boardList(topic), true
	case "board":
		return s.boardSnapshot(topic), true
	case "cron-jobs":
		return s.cronJobs(), true
	case "app-settings":
		return s.settings, true
	case "update":
		version := "1.41.6"
		if s.options.Later {
			version = "1.74.0"
		}
		return Object{"currentVersion": version, "latestVersion": nil, "status": "idle", "updateAvailable": false}, true
	case "workflows":
		return Object{"chatId": topic.Text("chatId"), "runs": []Object{workflowRun}}, true
	case "background-task-output":
		return taskOutput(topic, ""), true
	case "terminal":
		return nil, true
	case "pty-instances", "project-commands", "keybindings", "push-config", "followed-sessions":
		return Object{}, true
	case "package-updates":
		return nil, s.options.Later
	}
	return nil, false
}
