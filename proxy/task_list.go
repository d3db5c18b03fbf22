package proxy

import (
	"context"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

const (
	tasksInPage      = 50
	tasksAskedAtOnce = 8
)

// listTasks answers tasks/list by asking after each of the caller's own tasks, since the app's list has everyone's.
func (p *Proxy) listTasks(ctx context.Context, table *routeTable, r *request, to upstream.Receiver) error {
	m := &merged{request: r, p: p, table: table, to: to}
	after, err := strconv.ParseInt(r.params.String("cursor"), 10, 64)
	if err != nil && r.params.Value("cursor") != nil {
		return m.reject(errForeignCursor)
	}
	rows, err := p.services.Store.TasksOf(ctx, r.caller.ID, r.endpoint, after, tasksInPage)
	if err != nil {
		p.services.Log.Error("a caller's tasks cannot be listed", "error", err)
		return m.respond(storeError(err).response(r, ""))
	}
	responses := make([]wire.Message, len(rows))
	var asking errgroup.Group
	asking.SetLimit(tasksAskedAtOnce)
	for i, row := range rows {
		var t task
		if of := table.named(row.Upstream); of != nil && p.box.Open(taskPurpose(row.Caller, row.Upstream), row.Sealed, &t) {
			part := r.derive(wire.GetTask, wire.Object{}.With("taskId", wire.Quote(of.clientTaskID(t.ID))))
			part.method = r.method
			asking.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, mergeTimeout)
				defer cancel()
				responses[i], _ = m.ask(ctx, of, *part) // a task that the app has forgotten is left out
				return nil
			})
		}
	}
	_ = asking.Wait()
	if refused, allRefused := refusedByAll(responses); allRefused {
		return m.respond(refused)
	}
	var states [][]byte
	for _, response := range responses {
		if response.Result != nil {
			states = append(states, response.Result)
		}
	}
	result := wire.Object{}.With("tasks", wire.Array(states))
	if len(rows) == tasksInPage {
		result = result.With("nextCursor", wire.Quote(strconv.FormatInt(rows[len(rows)-1].Number, 10)))
	}
	return m.respond(ownResult(r, result))
}
