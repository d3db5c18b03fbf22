package board

import (
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Handler serves a new board with three tasks, kept in memory, to clients of
// 2026-07-28 and of the 2025 revisions.
func Handler() http.Handler {
	b := newBoard()
	server := mcp.NewServer(&mcp.Implementation{Name: "board", Version: "1"},
		&mcp.ServerOptions{Instructions: "A task board with the columns todo, doing and done."})

	no, yes := new(false), new(true)
	mcp.AddTool(server, &mcp.Tool{Name: "list_tasks", Description: "List the tasks, without their notes.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: no}}, b.list)
	mcp.AddTool(server, &mcp.Tool{Name: "get_task", Description: "Read one task with its notes.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: no}}, b.get)
	mcp.AddTool(server, &mcp.Tool{Name: "add_task", Description: "Add a task to the todo column.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: no, OpenWorldHint: no}}, b.add)
	mcp.AddTool(server, &mcp.Tool{Name: "move_task", Description: "Move a task to another column.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: no, IdempotentHint: true, OpenWorldHint: no}}, b.move)
	mcp.AddTool(server, &mcp.Tool{Name: "email_task", Description: "Email a task with its notes. This sample only pretends to.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: no}}, b.email)
	mcp.AddTool(server, &mcp.Tool{Name: "delete_task", Description: "Delete a task for good.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: yes, IdempotentHint: true, OpenWorldHint: no}}, b.delete)

	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}
