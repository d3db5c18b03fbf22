package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// A task passes between a client and an app of one era. The two eras' tasks do
// not map onto each other, and many clients know neither. In those cases Postern
// waits for the task, and the client sees an ordinary call.

// taskAttempts is how often in a row a request about a task may fail before the task is given up.
const taskAttempts = 6

func isTaskMethod(method string) bool { return strings.HasPrefix(method, "tasks/") }

func unknownTask(request wire.Message) wire.Message {
	return wire.Errorf(wire.CodeInvalidParams, "Task not found. It has expired, or the app has restarted.").Response(request.ID)
}

// withoutTasks removes either era's tasks from capabilities that cross the bridge.
func withoutTasks(capabilities wire.Object) wire.Object {
	if extensions := capabilities.Object("extensions"); extensions.Get(wire.TasksExtension) != nil {
		capabilities = capabilities.WithObject("extensions", extensions.Without(wire.TasksExtension))
	}
	return capabilities.Without("tasks")
}

// awaitedTask is a task that Postern waits for on a client's behalf.
type awaitedTask struct {
	app    *app
	dest   target
	id     string
	launch string      // of the app that made it: after a restart its id may be another caller's
	meta   wire.Object // the _meta of requests about it
}

// newAwaitedTask comes before the call that gives the task its id.
func (a *app) newAwaitedTask(ctx context.Context, dest target, meta wire.Object) *awaitedTask {
	launch, _ := a.Launch(ctx) // if that fails, so does the next request
	return &awaitedTask{app: a, dest: dest, launch: launch, meta: meta}
}

func (t *awaitedTask) send(ctx context.Context, method string, params wire.Object, to upstream.Receiver) error {
	if launch, err := t.app.Launch(ctx); err != nil {
		return err
	} else if launch != t.launch {
		return upstream.ErrSessionLost
	}
	params = params.With("taskId", wire.Quote(t.id)).WithObject("_meta", t.meta)
	return t.app.roundTrip(ctx, t.dest, wire.Message{ID: []byte("0"), Method: method, Params: params.Bytes()}, to)
}

// ask returns the response, and passes on what comes before it. Unlike the call,
// a request about its task can be repeated, so a broken connection costs no result.
func (t *awaitedTask) ask(ctx context.Context, method string, params wire.Object, pass func(wire.Message) error) (response wire.Message, err error) {
	for failures := 0; ; failures++ {
		var refused error // by the client's side, where a repeat does not help
		began := time.Now()
		err = t.send(ctx, method, params, receiver{receive: func(m wire.Message) error {
			if wire.IsResponse(m) {
				response = m
			} else if pass != nil {
				refused = pass(m)
			}
			return refused
		}})
		if time.Since(began) > handshakeTimeout {
			failures = 0 // tasks/result blocks, and front proxies end long requests
		}
		if err == nil || refused != nil || failures+1 == taskAttempts || errors.Is(err, upstream.ErrSessionLost) ||
			sleep(ctx, max(time.Second<<failures, upstream.RetryAfter(err))) != nil {
			return response, err
		}
	}
}

// giveUp ends the wait with an error, and cancels the task, whose result nobody can fetch.
func (t *awaitedTask) giveUp(ctx context.Context, err error) error {
	if ctx.Err() == nil || abandoned(ctx, t.dest.from, context.Cause(ctx)) {
		t.cancel(ctx)
	}
	return afterStart(err)
}

func (t *awaitedTask) cancel(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = t.send(ctx, wire.CancelTask, nil, discard) // if that fails, the task ends with its ttl
}

// callLegacyTool sends tools/call to a legacy app, as a task if the tool requires that:
// https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/tasks#tool-level-negotiation
func (a *app) callLegacyTool(ctx context.Context, dest target, request wire.Message, to upstream.Receiver) error {
	params := wire.ObjectOf(request.Params)
	if params.Value("task") != nil {
		return a.roundTrip(ctx, dest, request, intercept(to, func(response wire.Message) error {
			if createdTask(response) != "" {
				if dest.pooled != nil {
					dest.pooled.hasTasks.Store(true)
				}
				to.Session(a.sessionValue(dest))
			}
			return to.Receive(response)
		}))
	}
	if !dest.from.NeedsTask {
		return a.roundTrip(ctx, dest, request, to)
	}

	pass := func(m wire.Message) error {
		if m.Method == wire.TaskStatus {
			return nil
		}
		return to.Receive(withoutRelatedTask(m))
	}
	task := a.newAwaitedTask(ctx, dest, nil)
	request.Params = params.With("task", wire.EmptyObject).Bytes()
	err := a.roundTrip(ctx, dest, request, receiver{streaming: to.Streaming, receive: func(m wire.Message) error {
		if task.id = createdTask(m); task.id != "" {
			return nil
		}
		return pass(m)
	}})
	if task.id == "" {
		return err
	}
	to.Streaming()
	// It blocks until the task ends, and the task's questions come on its stream.
	response, err := task.ask(ctx, wire.TaskResult, nil, pass)
	if err != nil {
		return task.giveUp(ctx, err)
	}
	response.ID = request.ID
	return pass(response)
}

// createdTask returns the task's id if a message is a legacy CreateTaskResult.
func createdTask(m wire.Message) string {
	return wire.ObjectOf(m.Result).Object("task").String("taskId")
}

func relatedTask(params wire.Object) string {
	return params.Object("_meta").Object(wire.MetaRelatedTask).String("taskId")
}

func withoutRelatedTask(m wire.Message) wire.Message {
	for _, part := range []*json.RawMessage{&m.Params, &m.Result} {
		if object := wire.ObjectOf(*part); relatedTask(object) != "" {
			*part = wire.WithMeta(object, wire.MetaRelatedTask, nil).Bytes()
		}
	}
	return m
}
