package proxy_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

const (
	taskTimes  = `"createdAt":"2026-01-01T00:00:00Z","lastUpdatedAt":"2026-01-01T00:00:00Z"`
	taskResult = `{"content":[],"structuredContent":{"note":"SEKRET-1 LATE-1","rows":[{"owner":"me"},{"owner":"you"}]}}`
)

// The rules name the tool and its arguments, of which a request about the task says nothing.
var taskRules = withRego(`package postern.request
	mask contains {"pattern": "SEKRET-[0-9]+"} if input.action.name == "write"
	filter contains {"path": ["rows"], "field": "owner", "keep": ["me"], "required": true} if input.action.name == "write"
	limit contains {"rule": "two", "key": "all", "max": 2} if input.action.name == "write"`, `package postern.response
	mask contains {"pattern": "LATE-[0-9]+"} if input.tool.name == "write"
	deny contains {"rule": "classified", "message": "No."} if { input.kind == "result"; input.action.arguments.text == "classified" }`)

// taskApp makes a task of each call, with the ids prefix1, prefix2 and so on.
func taskApp(name, prefix string) *app {
	a := namedApp(name, name+"_")
	state := func(id, status string) string {
		return `"taskId":"` + id + `","status":"` + status + `","statusMessage":"at SEKRET-2",` + taskTimes
	}
	a.handle("tools/call", func(c *appCall) {
		id := fmt.Sprint(prefix, len(a.calls("tools/call")))
		switch c.to.Session("the app's session"); {
		case c.params.Get("task") != nil:
			c.result(`{"task":{` + state(id, "working") + `}}`)
		case strings.Contains(c.body, "io.modelcontextprotocol/tasks"):
			c.result(`{"resultType":"task",` + state(id, "working") + `}`)
		default:
			c.result(textResult("at once"))
		}
	})
	a.handle("tasks/get", func(c *appCall) {
		if id := c.params.String("taskId"); wire.IsModern(c.from.Revision) {
			c.result(`{"resultType":"complete",` + state(id, "completed") + `,"result":` + taskResult + `}`)
		} else {
			c.result(`{` + state(id, "completed") + `}`)
		}
	})
	a.answer("tasks/result", taskResult)
	a.answer("tasks/update", `{"resultType":"complete"}`)
	a.handle("tasks/cancel", func(c *appCall) { c.result(`{` + state(c.params.String("taskId"), "cancelled") + `}`) })
	return a
}

func (s *server) taskClient(revision, path string, headers ...string) *client {
	return s.connectAs(&client{revision: revision, path: path, headers: headers, capabilities: `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`})
}

// startTask returns the params of a request about the task.
func (c *client) startTask(tool, text string) string {
	c.s.t.Helper()
	made := c.ask("tools/call", `{"name":"`+tool+`","arguments":{"text":"`+text+`"},"task":{"ttl":60000}}`)
	id := cmp.Or(made.result.String("taskId"), made.result.Object("task").String("taskId"))
	if id == "" {
		c.s.t.Fatalf("no task: %s", made.Body)
	}
	return `{"taskId":"` + id + `"}`
}

func (c *client) taskResult(task string) answer {
	if c.revision == wire.Modern {
		return c.ask("tasks/get", task)
	}
	return c.ask("tasks/result", task)
}

func TestATaskIsItsCallersAndKeepsTheTermsOfItsCall(t *testing.T) {
	for _, revision := range revisions {
		for _, path := range []string{"/mcp", "/mcp/a"} {
			t.Run(revision+path, func(t *testing.T) {
				inBubble(t, func(t *testing.T) {
					app := taskApp("a", "0123456789abcdef-")
					s := start(t, taskRules, app, taskApp("b", "0123456789abcdef-"))
					mine, other := s.taskClient(revision, path), s.taskClient(revision, path, bearer("other"))
					task, classified := mine.startTask("a_write", "open"), mine.startTask("a_write", "classified")
					made := s.audit("start")[0].Text("call_id")
					for _, method := range []string{"tasks/get", "tasks/result", "tasks/cancel", "tasks/update"} {
						foreign, unknown := other.ask(method, task), other.ask(method, `{"taskId":"a:none"}`)
						if foreign.error == nil || foreign.Body != unknown.Body || len(app.calls(method)) > 0 {
							t.Errorf("another caller's %s: %s", method, foreign.Body)
						}
					}
					s.restart()
					app.restart()
					for range 3 { // more than the limit allows calls
						got := mine.taskResult(task)
						contains(t, got.Body, "[postern:redacted] [postern:redacted]", `[{"owner":"me"}]`, task[1:len(task)-1])
						lacks(t, got.Body+mine.ask("tasks/get", task).Body, "SEKRET", "LATE", "you")
					}
					equal(t, "the call that it is recorded for", lastCall(s).Text("for"), made)
					equal(t, "the id and session at the app", app.calls("tasks/get")[0].params.String("taskId")+" "+app.calls("tasks/get")[0].from.Session, "0123456789abcdef-1 the app's session")
					equal(t, "a result that a response rule denies", mine.taskResult(classified).rule(), "classified")
					contains(t, mine.ask("tasks/cancel", task).Body, "cancelled")
					equal(t, "a third call", mine.ask("tools/call", `{"name":"a_write","task":{}}`).rule(), "two")
				})
			})
		}
	}
}

func TestTasksOfOneIdAreKeptApart(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		a, b := taskApp("a", ""), taskApp("b", "")
		s := start(t, setup{}, a, b)
		mine, other := s.taskClient(wire.Legacy, "/mcp", bearer("reader")), s.taskClient(wire.Legacy, "/mcp", bearer("other"))
		contains(t, mine.greeting.Body, `"requests":{"tools":{"call":{}}}`)
		first, second := mine.startTask("a_read", ""), mine.startTask("b_read", "")
		other.startTask("a_read", "")
		listed := mine.ask("tasks/list", `{}`).Body
		contains(t, listed, `"a:1"`, `"b:1"`)
		lacks(t, listed, `"a:2"`)
		contains(t, mine.ask("tasks/cancel", second).Body, "cancelled")
		equal(t, "cancellations at each app", fmt.Sprint(len(a.calls("tasks/cancel")), len(b.calls("tasks/cancel"))), "0 1")
		a.restart() // it may now give the id to anyone
		equal(t, "a counted id after a restart", mine.ask("tasks/get", first).code(), "-32602")
	})
}

func TestATasksNoticesReachOnlyItsCaller(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := taskApp("a", "")
		s := start(t, taskRules, app, newApp())
		mine, other := s.taskClient(wire.Modern, "/mcp"), s.taskClient(wire.Modern, "/mcp", bearer("other"))
		task := mine.startTask("a_write", "")
		const filter = `{"notifications":{"taskIds":["a:1"]}}`
		told, untold, old := mine.open("subscriptions/listen", filter), other.open("subscriptions/listen", filter), other.s.connect(wire.Legacy, bearer("other")).listen()
		contains(t, string(told.message("acknowledged").Params), `"taskIds":["a:1"]`)
		app.broadcast("notifications/tasks", `{"taskId":"1","status":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{"message":"SEKRET-3?"}}}}`)
		app.broadcast("notifications/tasks", `{"taskId":"1","status":"completed","result":`+taskResult+`}`)
		app.broadcast("notifications/message", `{"data":"SEKRET-4","_meta":{"io.modelcontextprotocol/related-task":{"taskId":"1"}}}`)
		contains(t, told.sofar(), "elicitation/create", `{"owner":"me"}`, `related-task":{"taskId":"a:1"}`)
		lacks(t, told.sofar(), "SEKRET", "you")
		lacks(t, untold.sofar()+old.sofar(), "a:1", "status", "data\"")
		mine.ask("tasks/update", task[:len(task)-1]+`,"inputResponses":{"q":{"action":"accept"}}}`)
		contains(t, app.calls("tasks/update")[0].body, `"taskId":"1"`, "accept")
	})
}

func TestAHeldCallThatAskedForATaskGetsOne(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := taskApp("a", "")
		s := start(t, setup{settings: holdWrites}, app)
		client := s.taskClient(wire.Legacy, "/mcp")
		pending := client.ask("tools/call", `{"name":"a_write","arguments":{"text":""},"task":{}}`)
		contains(t, pending.error.String("message"), "has not run") // a result that is no task would be unreadable
		approve(s)
		task := client.startTask("a_write", "")
		equal(t, "its status", client.ask("tasks/get", task).result.String("status"), "completed")
		equal(t, "its result", client.taskResult(task).text(), "at once")
		equal(t, "its cancellation", client.ask("tasks/cancel", task).code(), "-32602")
		equal(t, "messages at the app", len(app.calls("tools/call"))+len(app.calls("tasks/get"))+len(app.calls("tasks/result")), 1)
	})
}

func TestANarrowerCredentialOfTheCallerReachesNoTask(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := taskApp("a", "")
		s := start(t, setup{}, app)
		wide, narrow := s.taskClient(wire.Modern, "/mcp"), s.taskClient(wire.Modern, "/mcp", readScopeOnly)
		task := wide.startTask("a_write", "")
		for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
			equal(t, method, narrow.ask(method, task).code(), "-32602")
			equal(t, method+" at the app", len(app.calls(method)), 0)
		}
		contains(t, wide.taskResult(narrow.startTask("a_read", "")).Body, "completed")
	})
}

func TestFetchingATasksResultMarksTheCaller(t *testing.T) {
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := start(t, flowSettings("deny"), taskApp("a", ""))
				client := s.taskClient(revision, "/mcp")
				task := client.startTask("a_read", "")
				clearMarks(s)
				equal(t, "a send before it", client.call("a_write", `{}`).rule(), "")
				contains(t, client.taskResult(task).Body, "rows")
				equal(t, "a send after it", client.call("a_write", `{}`).rule(), "flow")
			})
		})
	}
}

func TestTheTaskOfAHeldCallMeetsLaterMasks(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := start(t, setup{settings: holdWrites}, taskApp("a", ""))
		client := s.taskClient(wire.Legacy, "/mcp")
		client.call("a_write", `{"text":""}`)
		approve(s)
		task := client.startTask("a_write", "")
		must(t, s.policy.Reload(withRego("package postern.request\n"+`mask contains {"pattern": "once"} if input.tool.name == "write"`).options(t)))
		equal(t, "its result", client.taskResult(task).text(), "at [postern:redacted]")
	})
}
