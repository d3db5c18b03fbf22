package mcp

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// addModernTasks is addLegacyTasks for the extension.
func addModernTasks(app *script, asks bool) {
	var created atomic.Int64
	var due, names sync.Map
	app.on(wire.CallTool, func(r *received) {
		if !takesTasks(r.params.Object("_meta")) {
			missing := &wire.Error{Code: wire.CodeMissingCapability, Data: []byte(`{"requiredCapabilities":` + takesModernTasks + `}`)}
			r.send(string(wire.Append(nil, missing.Response(r.ID))))
			return
		}
		id := fmt.Sprint("t", created.Add(1))
		due.Store(id, time.Now().Add(time.Hour))
		if !asks {
			names.Store(id, "nobody")
		}
		r.result(`{"resultType":"task","taskId":"` + id + `","status":"working"}`)
	})
	app.on(wire.UpdateTask, func(r *received) {
		// Like the specification's, this app shows an update only after a while.
		time.AfterFunc(time.Minute, func() {
			names.Store(r.params.String("taskId"), r.params.Object("inputResponses").Object("name").Object("content").String("name"))
		})
		r.result(`{"resultType":"complete"}`)
	})
	app.answer(wire.CancelTask, `{"resultType":"complete"}`)
	app.on(wire.GetTask, func(r *received) {
		id := r.params.String("taskId")
		at, _ := due.Load(id)
		switch name, known := names.Load(id); {
		case !takesTasks(r.params.Object("_meta")) || r.header != nil && r.header.Get(wire.HeaderName) != id:
			r.fail(wire.CodeInternal, "The extension or Mcp-Name is missing.")
		case !known:
			r.result(`{"status":"input_required","inputRequests":{"name":{"method":"elicitation/create","params":{}}}}`)
		case time.Now().Before(at.(time.Time)):
			r.result(`{"status":"working","pollIntervalMs":600000}`)
		default:
			r.result(`{"status":"completed","result":` + textResult(fmt.Sprint(id, " for ", name)) + `}`)
		}
	})
}

const takesModernTasks = `{"extensions":{"` + wire.TasksExtension + `":{}}}`

var addTasks = map[string]func(*script, bool){wire.Legacy: addLegacyTasks, wire.Modern: addModernTasks}

func TestAModernTaskIsRelayed(t *testing.T) {
	eachTransport(t, wire.Modern, func(t *testing.T, f *fixture, app *script) {
		addModernTasks(app, true)
		c := f.client(modernClient, "ann", `{"elicitation":{},`+takesModernTasks[1:])
		equal(t, "the call", c.call("research").result().String("taskId"), "t1")
		contains(t, capabilitiesAt(app), "elicitation")
		contains(t, c.ask(wire.GetTask, taskParams("t1")).all, "elicitation/create")

		app.on(wire.Listen, func(r *received) {
			tag := `"_meta":{"` + wire.MetaSubscription + `":` + string(r.ID) + `}`
			r.send(`{"jsonrpc":"2.0","method":"` + wire.Acknowledged + `","params":{` + tag + `,"notifications":` + string(r.params.Get("notifications")) + `}}`)
			if r.params.Object("notifications").Get("taskIds") != nil {
				r.send(`{"jsonrpc":"2.0","method":"notifications/tasks","params":{` + tag + `,"taskId":"t1"}}`)
			}
			<-r.ctx.Done()
		})
		bystander := f.client(modernClient, "bob", `{}`).listen()
		stream := c.start(wire.Listen, `{"notifications":{"toolsListChanged":true,"taskIds":["t1"]}}`)
		first, rest, _ := strings.Cut(stream.seen(), "\n")
		contains(t, first, `"toolsListChanged":true,"taskIds":["t1"]`)
		contains(t, rest, "notifications/tasks")
		lacks(t, bystander.seen(), "t1")
	})
}

func TestPosternWaitsForATaskThatTheClientCannotTake(t *testing.T) {
	for revision, add := range addTasks {
		eachTransport(t, revision, func(t *testing.T, f *fixture, app *script) {
			add(app, true)
			for i, kind := range clientKinds {
				c := f.client(kind, fmt.Sprint("caller", i), canElicit)
				c.NeedsTask = revision == wire.Legacy
				got := c.call("research")
				equal(t, "the call", got.text()+" "+string(got.response.ID), fmt.Sprintf("t%d for caller%d 1", i+1, i))
				lacks(t, got.all, "taskId")
				equal(t, "its resultType", got.result().String("resultType") == "complete", kind == modernClient)
			}
			equal(t, "tasks cancelled", len(app.got(wire.CancelTask)), 0)
		})
	}
}

func TestCancellingTheCallCancelsTheAwaitedTask(t *testing.T) {
	for revision, add := range addTasks {
		for _, asks := range []bool{false, true} {
			eachTransport(t, revision, func(t *testing.T, f *fixture, app *script) {
				add(app, asks)
				for i, kind := range []clientKind{legacyClient, mergedClient, modernClient} {
					if asks && kind == modernClient {
						break // whose request has ended with the question
					}
					c := f.client(kind, "ann", canElicit)
					c.NeedsTask, c.ignores = revision == wire.Legacy, true
					call := c.start(wire.CallTool, toolParams("research"))
					time.Sleep(time.Minute)
					call.cancel(upstream.ErrCancelled)
					equal(t, "the call is unsent", errors.Is(call.wait().err, upstream.ErrNotSent), false)
					synctest.Wait()
					if cancelled := app.got(wire.CancelTask); len(cancelled) != i+1 || cancelled[i].params.String("taskId") != fmt.Sprint("t", i+1) {
						t.Fatalf("%s: %d tasks were cancelled", kind, len(cancelled))
					}
				}
			})
		}
	}
}

func TestAnAwaitedTaskOutlastsAnOutageButNotItsChild(t *testing.T) {
	for revision, add := range addTasks {
		start := func(f *fixture) *transcript {
			c := f.client(modernClient, "ann", `{}`)
			c.NeedsTask = revision == wire.Legacy
			defer time.Sleep(time.Minute)
			return c.start(wire.CallTool, toolParams("research"))
		}
		inBubble(t, revision+" outage", func(t *testing.T) {
			app := newScript(revision, `{}`)
			add(app, false)
			handler := app.streamable()
			f := overHTTP(t, handler, Options{})
			call := start(f)
			f.serve(nil)
			time.Sleep(20 * time.Second)
			f.serve(handler)
			equal(t, "the call", call.wait().text(), "t1 for nobody")

			call = start(f)
			f.serve(nil)
			contains(t, call.wait().text(), "cannot be reached")
			equal(t, "the call is unsent", errors.Is(call.err, upstream.ErrNotSent), false)
		})
		inBubble(t, revision+" child", func(t *testing.T) {
			app := newScript(revision, `{}`)
			add(app, false)
			f := overStdio(t, app.main, Options{})
			call := start(f)
			add(app, false)
			f.restartChild()
			equal(t, "a new task with the same id", start(f).wait().text(), "t1 for nobody")
			contains(t, call.wait().text(), "broke off")
		})
	}
}

func TestAnAwaitedTasksFailureIsTheCalls(t *testing.T) {
	eachTransport(t, wire.Modern, func(t *testing.T, f *fixture, app *script) {
		addModernTasks(app, false)
		c := f.client(legacyClient, "ann", `{}`)
		for task, says := range map[string]string{
			`{"status":"failed","error":{"code":7,"message":"no luck"}}`: "no luck",
			`{"status":"cancelled","statusMessage":"By an operator."}`:   `ended as "cancelled", without a result. By an operator.`,
		} {
			app.answer(wire.GetTask, task)
			contains(t, c.call("research").text(), says)
		}
		app.answer(wire.CallTool, `{"resultType":"task","taskId":"unasked"}`)
		app.answer(wire.GetTask, `{"status":"completed","result":`+textResult("done")+`}`)
		equal(t, "a task that nobody asked for", c.call("research").text(), "done")
		// Were such a state sealed and sent back, it would lead to someone else's task.
		app.answer(wire.CallTool, `{"resultType":"input_required","requestState":"`+taskState+` t1"}`)
		contains(t, c.call("research").text(), "looks like one of Postern's")
	})
}
