package mcp

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	defaultPollInterval = time.Second
	minPollInterval     = 100 * time.Millisecond
	maxPollInterval     = 30 * time.Second
	// taskState starts the requestState with which a client answers the questions
	// of an awaited task. The launch, a space and the task's id follow.
	taskState = "postern-task:"
)

func takesTasks(meta wire.Object) bool {
	return meta.Object(wire.MetaCapabilities).Object("extensions").Value(wire.TasksExtension) != nil
}

func declaringTasks(meta wire.Object) wire.Object {
	capabilities := meta.Object(wire.MetaCapabilities)
	extensions := capabilities.Object("extensions").With(wire.TasksExtension, wire.EmptyObject)
	return meta.WithObject(wire.MetaCapabilities, capabilities.WithObject("extensions", extensions))
}

// requiresTasks reports whether a response refuses a call because its client lacks the extension.
func requiresTasks(response wire.Message) bool {
	return wire.Code(response) == wire.CodeMissingCapability &&
		wire.ObjectOf(response.Error).Object("data").Object("requiredCapabilities").Object("extensions").Get(wire.TasksExtension) != nil
}

// callModernTool sends tools/call to a modern app. If the app insists on a task
// and the client takes none, Postern declares the extension itself, and polls:
// https://modelcontextprotocol.io/extensions/tasks/overview
func (a *app) callModernTool(ctx context.Context, dest target, request wire.Message, to upstream.Receiver) error {
	params := wire.ObjectOf(request.Params)
	if task := a.suspendedTask(dest, params, params.String("requestState")); task != nil {
		return task.poll(ctx, request.ID, params.Object("inputResponses"), to)
	}
	meta := params.Object("_meta")
	var task *awaitedTask // set once the app has insisted on one
	for {
		var insists, created bool
		err := a.roundTrip(ctx, dest, request, intercept(to, func(response wire.Message) error {
			result := wire.ObjectOf(response.Result)
			insists = task == nil && requiresTasks(response)
			created = result.String("resultType") == "task" && !takesTasks(meta)
			switch {
			case strings.HasPrefix(result.String("requestState"), taskState):
				return unreadable(errors.New("its requestState looks like one of Postern's"))
			case !insists && !created:
				return to.Receive(response)
			case task == nil: // some apps create a task unasked
				task = a.newAwaitedTask(ctx, dest, taskMeta(params))
			}
			task.id = result.String("taskId")
			return nil
		}))
		switch {
		case err == nil && created:
			return task.poll(ctx, request.ID, nil, to)
		case err != nil || !insists:
			return err
		}
		request.Params = params.WithObject("_meta", declaringTasks(meta)).Bytes()
	}
}

func taskMeta(call wire.Object) wire.Object {
	return declaringTasks(call.Object("_meta")).Without(wire.MetaProgress)
}

// suspendedTask returns the task that a requestState leads back to, or nil. The proxy has sealed the state to its caller.
func (a *app) suspendedTask(dest target, call wire.Object, state string) *awaitedTask {
	rest, found := strings.CutPrefix(state, taskState)
	if !found {
		return nil
	}
	launch, id, _ := strings.Cut(rest, " ")
	return &awaitedTask{app: a, dest: dest, id: id, launch: launch, meta: taskMeta(call)}
}

// poll passes on any answers, and then answers the call with the task's outcome or its next questions.
func (t *awaitedTask) poll(ctx context.Context, callID []byte, answers wire.Object, to upstream.Receiver) error {
	to.Streaming()
	var response wire.Message
	var err error
	if len(answers) > 0 {
		response, err = t.ask(ctx, wire.UpdateTask, wire.Object{}.WithObject("inputResponses", answers), nil)
	}
	for err == nil && response.Error == nil {
		if response, err = t.ask(ctx, wire.GetTask, nil, nil); response.Result == nil {
			break
		}
		task := wire.ObjectOf(response.Result)
		if outcome, reached := t.outcome(task, answers); reached {
			response = outcome
			break
		}
		err = sleep(ctx, pollInterval(task))
	}
	if err != nil {
		return t.giveUp(ctx, err)
	}
	response.ID = callID
	return to.Receive(response)
}

// outcome makes the response to a call from the state of its task, unless that is still at work.
func (t *awaitedTask) outcome(task, answered wire.Object) (response wire.Message, reached bool) {
	// An answered question may still be listed for a while.
	questions := task.Object("inputRequests").WithoutFunc(func(key []byte) bool { return answered.Get(string(key)) != nil })
	switch status := task.String("status"); {
	case status == "completed" && wire.IsObject(task.Get("result")):
		return wire.Message{Result: wire.Completed(wire.CallTool, task.Object("result")).Bytes()}, true
	case status == "failed" && wire.IsObject(task.Get("error")):
		return wire.Message{Error: task.Get("error")}, true
	case status == "input_required" && len(questions) > 0:
		result := wire.Object{}.With("resultType", wire.Quote("input_required")).WithObject("inputRequests", questions)
		return wire.Message{Result: result.With("requestState", wire.Quote(taskState+t.launch+" "+t.id)).Bytes()}, true
	case status == "working", status == "input_required":
		return wire.Message{}, false
	default:
		return wire.Errorf(wire.CodeInternal, "The app's task ended as %q, without a result. %s", status, task.String("statusMessage")).Response(nil), true
	}
}

func pollInterval(task wire.Object) time.Duration {
	milliseconds, err := strconv.ParseInt(string(task.Get("pollIntervalMs")), 10, 32)
	if err != nil {
		return defaultPollInterval
	}
	return min(max(time.Duration(milliseconds)*time.Millisecond, minPollInterval), maxPollInterval)
}
