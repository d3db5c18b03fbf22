package proxy

import (
	"cmp"

	"github.com/postern-mcp/postern/internal/wire"
)

// What a client needs to follow a task, if postern.response refuses the rest of its state.
var taskKeys = []string{"resultType", "status", "createdAt", "lastUpdatedAt", "ttl", "ttlMs", "pollInterval", "pollIntervalMs"}

// taskJudge holds what an app says of a task to the terms of the call that made it.
type taskJudge struct {
	judge
	clientID string
}

func (t *task) judge(c *call) taskJudge {
	return taskJudge{judge{c, &t.terms}, c.route.clientTaskID(t.ID)}
}

// newTask files the task with which the app has answered a call.
func (j judge) newTask(m wire.Message, result wire.Object, session string) (_ wire.Message, err error) {
	state := result
	if !j.modern() {
		state = result.Object("task")
	}
	t := &task{terms: *j.terms, ID: state.String("taskId"), Session: session}
	if t.ID == "" || len(t.ID) > maxTaskIDBytes {
		return m, &refusal{rule: ruleProtocol, message: "The app made a task whose id is missing, or longer than 1 KiB."}
	}
	if err := j.p.tasks.add(j.call, t); err != nil {
		return m, err
	}
	reviewed, err := t.judge(j.call).state(state)
	if !j.modern() && err == nil {
		rest, _ := t.judge(j.call).remark(result.Without("task"))
		reviewed = rest.With("task", reviewed.Bytes())
	}
	return wire.Message{ID: m.ID, Result: reviewed.Bytes()}, err
}

// taskResponse judges the answer to tasks/get, tasks/result, tasks/update or tasks/cancel.
func (j taskJudge) taskResponse(m wire.Message, result wire.Object) (_ wire.Message, err error) {
	if m.Error == nil && j.message.Method != wire.TaskResult {
		state, err := j.state(result)
		return wire.Message{ID: m.ID, Result: state.Bytes()}, err
	}
	if m, err = j.toolResponse(m); err == nil && m.Error == nil {
		m.Result = withRelatedTask(wire.ObjectOf(m.Result), j.clientID)
	}
	return m, err
}

func (j taskJudge) toolResponse(m wire.Message) (_ wire.Message, err error) {
	if result, changed := withoutOwnKeys(wire.ObjectOf(m.Result)); changed {
		m.Result = result.Bytes()
	}
	if m, _, err = j.response(wire.CallTool, m, nil); err != nil {
		return m, err
	}
	return m, j.markAgain()
}

// keptResult takes a result that was judged when its call ran, so only masks that policy has gained since can change it.
func (j taskJudge) keptResult(result []byte) ([]byte, error) {
	masker, err := j.table.masks.Compile(j.terms.Masks, nil)
	if err == nil {
		result, err = masker.Result(wire.CallTool, result)
	}
	if err != nil {
		return nil, err
	}
	return withRelatedTask(wire.ObjectOf(result), j.clientID), j.markAgain()
}

// markAgain comes with a task's result, which may be fetched days after its call's marks have ended.
func (j taskJudge) markAgain() error { return setMarks(j.call, j.terms, j.terms.masker, j.terms.marks) }

// state judges a task's state. A result, an error or questions in it count as the call's own.
func (j taskJudge) state(state wire.Object) (wire.Object, error) {
	reviewed, ok := j.remark(state.Without("taskId", "result", "error", "inputRequests"))
	for _, key := range taskKeys {
		if value := state.Get(key); !ok && len(value) <= 64 {
			reviewed = reviewed.With(key, value)
		}
	}
	if state.Get("taskId") != nil {
		reviewed = reviewed.With("taskId", wire.Quote(j.clientID))
	}
	for key, inner := range map[string]wire.Message{"result": {Result: state.Value("result")}, "error": {Error: state.Value("error")}} {
		if state.Value(key) == nil {
			continue
		}
		inner, err := j.toolResponse(inner)
		if err != nil {
			return nil, err
		}
		reviewed = reviewed.With(key, append(inner.Result, inner.Error...))
	}
	questions, err := j.questions(state.Object("inputRequests"))
	return reviewed.WithObject("inputRequests", questions), err
}

// remark judges what an app says beside a task's result, such as its statusMessage. Policy sees it as a notification.
func (j taskJudge) remark(said wire.Object) (_ wire.Object, allowed bool) {
	m, err := j.request("notification", wire.Message{Method: wire.TaskStatus, Params: said.Bytes()})
	if err != nil {
		j.trail.noteRules(refusalOf(err).rules()...)
		return nil, false
	}
	if relatedTask(said) != "" {
		m.Params = withRelatedTask(wire.ObjectOf(m.Params), j.clientID)
	}
	return wire.ObjectOf(m.Params), true
}

// aside judges a question or notification, by the terms of the task that it belongs to, if any.
func (r *reviewer) aside(kind string, m wire.Message) (wire.Message, error) {
	params, t := wire.ObjectOf(m.Params), r.decision.task
	id, isState := relatedTask(params), m.Method == wire.TaskStatus || m.Method == methodTaskNotice
	if isState {
		id = params.String("taskId")
	}
	if id != "" && (t == nil || t.ID != id) {
		var err error
		// A task may speak on its call's own stream before the response has announced it.
		if t, err = r.p.tasks.find(r.call, id); err != nil || t == nil && (isState || r.method != wire.CallTool) {
			return m, cmp.Or(err, error(disguised(ruleUnknown, errUnknownTask)))
		}
	}
	j := r.judge()
	if t != nil {
		j.terms = &t.terms
	}
	if isState && t != nil {
		state, err := t.judge(r.call).state(params)
		return wire.Message{ID: m.ID, Method: m.Method, Params: state.Bytes()}, err
	}
	m, err := j.request(kind, m)
	if err == nil && id != "" {
		m.Params = withRelatedTask(wire.ObjectOf(m.Params), r.route.clientTaskID(id))
	}
	return m, err
}
