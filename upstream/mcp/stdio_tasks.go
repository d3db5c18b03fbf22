package mcp

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

// Of each caller's tasks with one child, the latest this many can be reached.
const maxChildTasks = 10_000

// childTasks keeps the tasks of a legacy child apart by caller, since the child takes all callers for one client:
// https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/tasks#task-isolation-and-access-control
type childTasks struct {
	process *process
	// tell puts a message on a session's standalone stream, if one is open.
	tell func(subscriber, wire.Message) bool

	mu        sync.Mutex
	byID      map[string]*childTask
	byRequest map[string]*childTask // by the id of the call, which is also its progress token
	byCaller  map[string]*simplelru.LRU[string, *childTask]
	asked     map[string]*childTask // by the id of a question that is still open
}

type childTask struct {
	id            string // empty until the child has answered the call
	owner         subscriber
	request       string
	progressToken []byte
	waiter        *mailbox       // of a tasks/result in flight
	questions     []wire.Message // that wait for a stream
	open          int            // questions that are unanswered
}

func newChildTasks(p *process, tell func(subscriber, wire.Message) bool) *childTasks {
	return &childTasks{
		process: p, tell: tell, byID: map[string]*childTask{}, byRequest: map[string]*childTask{},
		byCaller: map[string]*simplelru.LRU[string, *childTask]{}, asked: map[string]*childTask{},
	}
}

// send takes a call that creates a task, a request about one, or the answer to its question.
// The proxy answers tasks/list itself; here it names no task, and is refused.
func (c *childTasks) send(ctx context.Context, from subscriber, message wire.Message, to upstream.Receiver) error {
	switch {
	case wire.IsResponse(message):
		if !c.answer(message.ID, from.caller) {
			return nil
		}
		return c.process.send(ctx, message, to)
	case message.Method == wire.CallTool:
		return c.create(ctx, from, message, to)
	}
	box := newMailbox()
	c.mu.Lock()
	task := c.byID[wire.ObjectOf(message.Params).String("taskId")]
	owns := task != nil && task.owner.caller == from.caller
	if owns && message.Method == wire.TaskResult {
		task.waiter = box
		for _, question := range task.questions {
			box.put(question)
		}
		task.questions = nil
	}
	c.mu.Unlock()
	if !owns {
		return to.Receive(unknownTask(message))
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if task.waiter == box {
			task.waiter = nil
		}
	}()
	return c.process.sendVia(ctx, message, box, to)
}

func (c *childTasks) create(ctx context.Context, from subscriber, call wire.Message, to upstream.Receiver) error {
	task := &childTask{owner: from, request: string(call.ID), progressToken: bytes.Clone(progressToken(call))}
	c.mu.Lock()
	c.byRequest[task.request] = task
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if task.id == "" {
			delete(c.byRequest, task.request)
		}
	}()
	return c.process.send(ctx, call, to)
}

// observe learns a task's id as the child's output is read, and so before anything that the child says next.
func (c *childTasks) observe(m wire.Message) {
	if m.Result == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	task := c.byRequest[idKey(m.ID)]
	if task == nil || task.id != "" {
		return
	}
	if task.id = createdTask(m); task.id == "" {
		return
	}
	if earlier := c.byID[task.id]; earlier != nil {
		c.byCaller[earlier.owner.caller].Remove(task.id)
	}
	owned := c.byCaller[task.owner.caller]
	if owned == nil {
		owned, _ = simplelru.NewLRU(maxChildTasks, c.forget) // fails only for a size below one
		c.byCaller[task.owner.caller] = owned
	}
	c.byID[task.id] = task
	owned.Add(task.id, task)
}

func (c *childTasks) forget(id string, task *childTask) {
	delete(c.byID, id)
	delete(c.byRequest, task.request)
	for question, of := range c.asked {
		if of == task {
			delete(c.asked, question)
		}
	}
}

// deliver takes a message that belongs to no request, and reports whether it was about a known task.
func (c *childTasks) deliver(m wire.Message) bool {
	params := wire.ObjectOf(m.Params)
	c.mu.Lock()
	defer c.mu.Unlock()
	task := c.byID[relatedTask(params)]
	switch m.Method {
	case wire.TaskStatus:
		task = c.byID[params.String("taskId")]
	case wire.Progress:
		if task = c.byRequest[idKey(params.Get(wire.MetaProgress))]; task == nil || task.progressToken == nil {
			return false
		}
		m = withProgressToken(m, task.progressToken)
	case wire.Cancelled:
		if task = c.asked[string(params.Get("requestId"))]; task != nil {
			c.closeQuestion(task, params.Get("requestId"))
		}
	}
	if task == nil || isChangeNotification(m.Method) || wire.IsRequest(m) && task.open >= maxQuestions {
		return false
	}
	if wire.IsRequest(m) {
		c.asked[string(m.ID)] = task
		task.open++
	}
	if task.waiter != nil {
		task.waiter.put(m)
	} else if !c.tell(task.owner, m) && wire.IsRequest(m) {
		task.questions = append(task.questions, m)
	}
	return true
}

// answer closes a question, and reports whether it was open and the caller's.
func (c *childTasks) answer(id []byte, caller string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	task := c.asked[string(id)]
	if task == nil || task.owner.caller != caller {
		return false
	}
	c.closeQuestion(task, id)
	return true
}

func (c *childTasks) closeQuestion(task *childTask, id []byte) {
	delete(c.asked, string(id))
	task.questions = slices.DeleteFunc(task.questions, func(question wire.Message) bool { return bytes.Equal(question.ID, id) })
	task.open--
}
