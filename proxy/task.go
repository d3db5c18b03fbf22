package proxy

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/seal"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
)

// A task is a tool call whose result is fetched later:
// https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/tasks
// https://modelcontextprotocol.io/extensions/tasks/overview
const (
	methodTaskNotice = "notifications/tasks" // 2026's wire.TaskStatus

	maxTaskIDBytes = 1024
	// A shorter id may be a counter, which an app that restarts gives to someone else's task.
	uniqueTaskIDBytes = 16
	taskLasts         = 7 * 24 * time.Hour
)

// A task that is another caller's gets the same answer as one that never was.
var errUnknownTask = wire.Errorf(wire.CodeInvalidParams, "Task not found. It may have expired.")

func asksAboutTask(method string) bool {
	return method == wire.GetTask || method == wire.TaskResult || method == wire.CancelTask || method == wire.UpdateTask
}

// asksForTask reports whether a 2025 client wants a task in place of its call's result.
func (r *request) asksForTask() bool {
	return r.method == wire.CallTool && !r.modern() && r.params.Value("task") != nil
}

// clientTaskID puts the upstream's name before an app's id, since the ids of several apps may collide.
func (r *route) clientTaskID(id string) string { return r.Name + ":" + id }

// appTaskID returns "" for the id of another upstream's task.
func (r *route) appTaskID(id string) string {
	if own, ours := strings.CutPrefix(id, r.Name+":"); ours {
		return own
	}
	return ""
}

func mapTexts(list []byte, change func(string) string) []string {
	texts := wire.Texts(list)
	for i := range texts {
		texts[i] = change(texts[i])
	}
	return texts
}

// relatedTask returns the id of the task that params or a result belong to, or "".
func relatedTask(o wire.Object) string {
	return o.Object("_meta").Object(wire.MetaRelatedTask).String("taskId")
}

func withRelatedTask(o wire.Object, id string) []byte {
	return wire.WithMeta(o, wire.MetaRelatedTask, wire.Object{}.With("taskId", wire.Quote(id)).Bytes()).Bytes()
}

// task is what Postern keeps of one: the terms of the call that made it.
type task struct {
	terms
	ID      string // the app's
	Session string // the app's session that has it, if any
	// Kept is the result, in a task that Postern made itself of a held call. The app knows nothing of such a task.
	Kept    jsontext.Value
	Created time.Time
	Marks   map[string]int64 // terms.marks, with how many nanoseconds each lasts
}

// tasks keeps each task sealed in the store, so that it outlasts a restart and every replica knows it.
type tasks struct {
	store *store.Store
	box   *seal.Box
}

func taskPurpose(caller, upstream string) string { return "task " + upstream + " " + caller }

func (ts tasks) add(c *call, t *task) error {
	t.Created, t.Marks = time.Now().UTC(), map[string]int64{}
	for _, mark := range t.marks {
		t.Marks[mark.Name] = max(t.Marks[mark.Name], int64(mark.For))
	}
	plain, err := json.Marshal(t, json.OmitZeroStructFields(true))
	row := store.Task{Caller: c.caller.ID, Upstream: c.route.Name}
	if err == nil {
		row.Sealed, err = ts.box.Seal(taskPurpose(row.Caller, row.Upstream), jsontext.Value(plain))
	}
	if err == nil {
		err = ts.store.AddTask(context.WithoutCancel(c.ctx), c.route.clientTaskID(t.ID), row, t.Created.Add(taskLasts))
	}
	if err != nil {
		return storeError(err)
	}
	return nil
}

// find returns the caller's task of that id, or nil. Masks that policy has gained since it was made apply too.
func (ts tasks) find(c *call, id string) (*task, error) {
	row, err := ts.store.Task(c.ctx, c.route.clientTaskID(id))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, storeError(err)
	}
	t := new(task)
	if !ts.box.Open(taskPurpose(c.caller.ID, c.route.Name), row.Sealed, t) || t.ID != id {
		return nil, nil
	}
	// A narrower credential of the caller's might not have been allowed the call.
	if slices.ContainsFunc(t.Input.Caller.Scopes, func(scope string) bool { return !slices.Contains(c.caller.Scopes, scope) }) {
		return nil, nil
	}
	for name, lasts := range t.Marks {
		t.marks = append(t.marks, policy.Mark{Name: name, For: time.Duration(lasts)})
	}
	if len(id) < uniqueTaskIDBytes {
		if launch, err := c.route.Upstream.Launch(c.ctx); err != nil || launch != t.Input.Upstream.Launch {
			return nil, err
		}
	}
	masks, err := c.set.Masks(c.ctx, &t.Input)
	if err == nil {
		t.masker, err = t.maskerWith(&policy.Decision{Masks: masks}, c.table.masks)
		t.Masks = append(t.Masks, masks...)
	}
	if err != nil {
		return nil, policyError(err)
	}
	return t, nil
}

// keep makes a finished task of a result that has been reviewed, and returns the answer to the call that asked for it.
func (ts tasks) keep(c *call, d *decision, result []byte) ([]byte, error) {
	t := &task{terms: d.terms, ID: "postern-" + rand.Text(), Kept: result}
	t.CallID = c.client.ID
	err := ts.add(c, t)
	return wire.Object{}.With("task", t.keptState(c.route)).Bytes(), err
}

func (t *task) keptState(of *route) []byte {
	created := wire.Quote(t.Created.Format(time.RFC3339))
	return wire.Object{}.With("taskId", wire.Quote(of.clientTaskID(t.ID))).With("status", wire.Quote("completed")).
		With("createdAt", created).With("lastUpdatedAt", created).With("ttl", wire.Int(taskLasts.Milliseconds())).Bytes()
}

func (r *reviewer) receiveKeptTask() (err error) {
	t, response := r.decision.task, wire.Message{ID: r.message.ID}
	switch r.message.Method {
	case wire.GetTask:
		response.Result = t.keptState(r.route)
	case wire.TaskResult:
		if response.Result, err = t.judge(r.call).keptResult(t.Kept); err != nil {
			return refusalOf(err)
		}
	default:
		response = wire.Errorf(wire.CodeInvalidParams, "The task has completed already.").Response(r.message.ID)
	}
	r.out = answered(response, audit.OutcomeOK)
	return nil
}
