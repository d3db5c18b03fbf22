package mcp

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

const asTask = `{"name":"research","task":{},"_meta":{"progressToken":"mine"}}`

func related(id string) string {
	return `"_meta":{"` + wire.MetaRelatedTask + `":{"taskId":"` + id + `"}}`
}

func taskParams(id string) string { return `{"taskId":"` + id + `"}` }

// addLegacyTasks gives an app a tool that requires a task, which takes an hour and may ask for a name first.
func addLegacyTasks(app *script, asks bool) {
	var created atomic.Int64
	var answers sync.Map
	app.on(wire.CallTool, func(r *received) {
		if r.params.Get("task") == nil {
			r.fail(wire.CodeMethodNotFound, "This tool requires a task.")
			return
		}
		r.result(fmt.Sprintf(`{"task":{"taskId":"t%d","status":"working"}}`, created.Add(1)))
	})
	app.on(wire.GetTask, func(r *received) { r.result(`{"taskId":"` + r.params.String("taskId") + `","status":"working"}`) })
	app.answer(wire.CancelTask, `{"status":"cancelled"}`)
	app.on("", func(r *received) {
		if waiting, found := answers.Load(wire.Text(r.ID)); found {
			waiting.(chan string) <- wire.ObjectOf(r.Result).Object("content").String("name")
		}
	})
	app.on(wire.TaskResult, func(r *received) {
		id, name := r.params.String("taskId"), make(chan string, 1)
		r.send(`{"jsonrpc":"2.0","method":"notifications/tasks/status","params":` + taskParams(id) + `}`)
		if answers.Store(id, name); asks {
			r.send(`{"jsonrpc":"2.0","id":"` + id + `","method":"elicitation/create","params":{` + related(id) + `}}`)
		} else {
			name <- "nobody"
		}
		select {
		case name := <-name:
			if sleep(r.ctx, time.Hour) == nil {
				r.result(`{` + related(id) + `,` + textResult(id + " for " + name)[1:])
			}
		case <-r.ctx.Done():
		}
	})
}

func TestALegacyTaskIsRelayed(t *testing.T) {
	eachTransport(t, wire.Legacy, func(t *testing.T, f *fixture, app *script) {
		addLegacyTasks(app, true)
		for _, kind := range []clientKind{legacyClient, mergedClient} {
			created := f.client(kind, "ann", canElicit).ask(wire.CallTool, asTask)
			id := createdTask(created.response)
			later := f.client(mergedClient, "ann", canElicit) // the same caller, in another session
			later.Session = created.session
			got := later.ask(wire.TaskResult, taskParams(id))
			equal(t, "the result", got.text(), id+" for ann")
			contains(t, got.all, related(id))
		}
	})
}

func TestATaskInAPooledSessionOutlastsPostern(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		addLegacyTasks(app, false)
		handler := app.streamable()
		c := overHTTP(t, handler, Options{}).client(mergedClient, "ann", `{}`)
		c.Session = c.ask(wire.CallTool, asTask).session
		c.f.Close()
		equal(t, "sessions ended", len(app.got(http.MethodDelete)), 0)
		c.f = overHTTP(t, handler, Options{})
		equal(t, "the result", c.ask(wire.TaskResult, taskParams("t1")).text(), "t1 for nobody")
		equal(t, "its session", app.got(wire.TaskResult)[0].header.Get(wire.HeaderSession), app.got(wire.CallTool)[0].header.Get(wire.HeaderSession))
		c.f.serve(app.streamable())
		contains(t, c.ask(wire.TaskResult, taskParams("t1")).text(), "Task not found")
	})
}

func TestAChildsTasksAreKeptApartByCaller(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		addLegacyTasks(app, false)
		f := overStdio(t, app.main, Options{})
		ann, bob := f.client(legacyClient, "ann", canElicit), f.client(mergedClient, "bob", canElicit)
		anns, bobs := ann.listen(), bob.listen()
		ann.ask(wire.CallTool, asTask)
		bob.ask(wire.CallTool, asTask)
		for _, method := range []string{wire.GetTask, wire.TaskResult, wire.CancelTask, wire.ListTasks} {
			contains(t, bob.ask(method, taskParams("t1")).text(), "Task not found")
			equal(t, method+" at the app", len(app.got(method)), 0)
		}

		contains(t, bob.ask(wire.GetTask, taskParams("t2")).all, "working")

		ann.ignores = true
		token := app.got(wire.CallTool)[0].params.Object("_meta").Get(wire.MetaProgress)
		app.push(`{"jsonrpc":"2.0","method":"notifications/tasks/status","params":{"taskId":"t1"}}`)
		app.push(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":` + string(token) + `}}`)
		app.push(`{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{` + related("t1") + `}}`)
		contains(t, anns.seen(), wire.TaskStatus, `"progressToken":"mine"`, "elicitation/create")
		equal(t, "bob's stream", bobs.seen(), "")
		for _, c := range []*client{bob, ann, ann} {
			equal(t, "sending an answer", f.Send(t.Context(), &c.Client, wire.Message{ID: []byte(`"q"`), Result: c.answer()}, discard), nil)
		}
		synctest.Wait()
		if answers := app.got(""); len(answers) != 1 || string(answers[0].Result) != string(ann.answer()) {
			t.Errorf("the app got %d answers", len(answers))
		}
		contains(t, ann.ask(wire.CancelTask, taskParams("t1")).all, "cancelled")

		addLegacyTasks(app, false) // which counts from one again
		f.restartChild()
		bob.ask(wire.CallTool, asTask)
		contains(t, ann.ask(wire.GetTask, taskParams("t1")).text(), "Task not found")
	})
}

func TestAChildsQuestionWaitsForTasksResult(t *testing.T) {
	inBubble(t, "", func(t *testing.T) {
		app := legacyScript()
		addLegacyTasks(app, false)
		c := overStdio(t, app.main, Options{}).client(legacyClient, "ann", canElicit)
		c.ask(wire.CallTool, asTask)
		for _, id := range []string{"kept", "withdrawn"} {
			app.push(`{"jsonrpc":"2.0","id":"` + id + `","method":"elicitation/create","params":{` + related("t1") + `}}`)
		}
		app.push(string(wire.Append(nil, cancellation([]byte(`"withdrawn"`)))))
		synctest.Wait()
		got := c.ask(wire.TaskResult, taskParams("t1"))
		contains(t, got.all, "kept")
		lacks(t, got.all, "withdrawn")
	})
}
