package kanna

import (
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern-mcp/postern/upstream"
)

const (
	defaultEntries = 50
	maxEntries     = 500
	maxPages       = 20 // of history, for one read
)

const statusWaiting = "waiting_for_user"

// chat is a snapshot of the chat topic.
type chat struct {
	Runtime struct {
		ChatID          string   `json:"chatId"`
		ProjectID       string   `json:"projectId"`
		LocalPath       string   `json:"localPath"`
		Title           string   `json:"title"`
		Status          string   `json:"status"`
		Provider        string   `json:"provider"`
		PlanMode        bool     `json:"planMode"`
		BackgroundTasks []object `json:"backgroundTasks"`
		Timings         struct {
			Now float64 `json:"derivedAtMs"`
		} `json:"timings"`
	} `json:"runtime"`
	Messages     []entry         `json:"messages"`
	Queue        []queuedMessage `json:"queuedMessages"`
	History      page            `json:"history"`
	SubagentRuns map[string]struct {
		Pending *struct {
			ToolUseID string         `json:"toolUseId"`
			Kind      string         `json:"toolKind"`
			Input     jsontext.Value `json:"input"`
		} `json:"pendingTool"`
	} `json:"subagentRuns"`
}

type queuedMessage struct {
	ID        string  `json:"id"`
	Content   string  `json:"content"`
	CreatedAt float64 `json:"createdAt"`
	Rest      object  `json:",embed"`
}

type page struct {
	Messages    []entry `json:"messages"`
	HasOlder    bool    `json:"hasOlder"`
	OlderCursor string  `json:"olderCursor"`
}

type chatTopic struct {
	ChatID      string `json:"chatId"`
	RecentLimit int    `json:"recentLimit"`
}

// chat reads a chat afresh, with its latest entries.
func (c *call) chat(ctx context.Context, id string, entries int) (*chat, error) {
	c.ref("chatId", id)
	var about *chat
	if err := c.client.read(ctx, "chat", chatTopic{id, entries}, &about); err != nil {
		return nil, err
	}
	if about == nil {
		return nil, coded{upstream.ChatNotFound, notFound{"Chat", id, "it may have been deleted; list_chats gives the ids"}}
	}
	c.ref("projectId", about.Runtime.ProjectID)
	return about, nil
}

func (c *call) olderPage(ctx context.Context, chatID, cursor string, limit int) (p page, err error) {
	result, err := c.client.command(ctx, "chat.loadHistory", object{"chatId": encode(chatID), "beforeCursor": encode(cursor), "limit": encode(limit)})
	if err == nil {
		err = decode(result, &p)
	}
	return p, err
}

// pageBack returns a chat's entries, reaching back until one is enough.
func (c *call) pageBack(ctx context.Context, about *chat, enough func(entry) bool) (entries []entry, complete bool, err error) {
	p := page{about.entries(), about.History.HasOlder, about.History.OlderCursor}
	pages := [][]entry{p.Messages}
	for p.HasOlder && !slices.ContainsFunc(p.Messages, enough) && len(pages) <= maxPages {
		if p, err = c.olderPage(ctx, about.Runtime.ChatID, p.OlderCursor, maxEntries); err != nil {
			return nil, false, err
		}
		pages = append(pages, p.Messages)
	}
	slices.Reverse(pages)
	return slices.Concat(pages...), !p.HasOlder || slices.ContainsFunc(p.Messages, enough), nil
}

// entries leaves out the pending requests, which Kanna puts after the transcript.
func (c *chat) entries() []entry {
	return slices.DeleteFunc(slices.Clone(c.Messages), func(e entry) bool { return e.Kind == kindPending })
}

func (c *chat) atRest() bool { return c.Runtime.Status == "idle" || c.Runtime.Status == "failed" }

func (c *chat) isQueued(id string) bool {
	return slices.ContainsFunc(c.Queue, func(q queuedMessage) bool { return q.ID == id })
}

// newest is the time of the latest entry, which serves as the cursor.
func newest(entries []entry, floor float64) float64 {
	for _, e := range entries {
		floor = max(floor, e.CreatedAt)
	}
	return floor
}

// pendingItem is something for which the agent waits.
type pendingItem struct {
	Kind          string         `json:"kind"`
	Tool          string         `json:"tool"`
	Input         jsontext.Value `json:"input,omitzero"`
	ToolRequestID string         `json:"toolRequestId,omitempty"`
	ToolUseID     string         `json:"toolUseId,omitempty"`
	RunID         string         `json:"runId,omitempty"`
	AnswerWith    string         `json:"answerWith"`

	toolKind string
}

func (c *call) pending(ctx context.Context, about *chat) ([]pendingItem, error) {
	var list []pendingItem
	for _, e := range about.Messages {
		if e.Kind == kindPending {
			list = append(list, pendingItem{
				Kind: "tool_request", Tool: e.Fields.text("toolName"), Input: e.Fields["arguments"],
				ToolRequestID: e.Fields.text("toolRequestId"), AnswerWith: "answer_tool_request", toolKind: e.Fields.text("toolName"),
			})
		}
	}
	// A tool request also shows as an unanswered call, which must not be listed twice.
	if list == nil && about.Runtime.Status == statusWaiting {
		entries, _, err := c.pageBack(ctx, about, func(e entry) bool { return e.endsTurn() || e.Kind == kindPrompt || asksUser(e) })
		if err != nil {
			return nil, err
		}
		list = unanswered(entries)
	}
	for _, id := range slices.Sorted(maps.Keys(about.SubagentRuns)) {
		if p := about.SubagentRuns[id].Pending; p != nil {
			list = append(list, pendingItem{
				Kind: "subagent_tool", Tool: p.Kind, Input: p.Input,
				ToolUseID: p.ToolUseID, RunID: id, AnswerWith: "kanna_command chat.respondSubagentTool", toolKind: p.Kind,
			})
		}
	}
	return list, nil
}

func asksUser(e entry) bool {
	kind := e.tool().Kind
	return e.Kind == kindToolCall && (kind == toolQuestion || kind == toolPlan)
}

// unanswered returns the questions and plans of the open turn that have no result.
func unanswered(entries []entry) []pendingItem {
	var list []pendingItem
	for _, e := range entries {
		switch {
		case e.endsTurn():
			list = nil
		case asksUser(e):
			t := e.tool()
			list = append(list, pendingItem{Kind: "interactive_tool", Tool: t.Name, Input: t.Input, ToolUseID: t.ID, AnswerWith: "respond_tool", toolKind: t.Kind})
		case e.Kind == kindToolResult:
			list = slices.DeleteFunc(list, func(p pendingItem) bool { return p.ToolUseID == e.Fields.text("toolId") })
		}
	}
	return list
}

func (c *call) listPending(ctx context.Context, args object) (any, error) {
	about, err := c.chat(ctx, args.text("chatId"), defaultEntries)
	if err != nil {
		return nil, err
	}
	pending, err := c.pending(ctx, about)
	return struct {
		ChatID  string        `json:"chatId"`
		Status  string        `json:"status"`
		Pending []pendingItem `json:"pending"`
	}{about.Runtime.ChatID, about.Runtime.Status, pending}, err
}

type chatView struct {
	ChatID          string          `json:"chatId"`
	ProjectID       string          `json:"projectId"`
	Title           string          `json:"title"`
	Status          string          `json:"status"`
	Busy            bool            `json:"busy"`
	Provider        string          `json:"provider,omitempty"`
	Cursor          float64         `json:"cursor"`
	Queue           []queuedMessage `json:"queuedMessages"`
	Pending         []pendingItem   `json:"pendingToolRequests"`
	BackgroundTasks []object        `json:"backgroundTasks"`
	HasOlder        bool            `json:"hasOlder"`
	OlderCursor     string          `json:"olderCursor,omitempty"`
	Entries         []item          `json:"entries"`
}

func (c *call) getChat(ctx context.Context, args object) (any, error) {
	in := struct {
		ChatID string  `json:"chatId"`
		Limit  float64 `json:"limit"`
		Before string  `json:"beforeCursor"`
	}{Limit: defaultEntries}
	if err := args.into(&in); err != nil {
		return nil, err
	}
	about, err := c.chat(ctx, in.ChatID, int(in.Limit))
	if err != nil {
		return nil, err
	}
	pending, err := c.pending(ctx, about)
	if err != nil {
		return nil, err
	}
	shown := page{about.entries(), about.History.HasOlder, about.History.OlderCursor}
	if in.Before != "" {
		if shown, err = c.olderPage(ctx, in.ChatID, in.Before, int(in.Limit)); err != nil {
			return nil, err
		}
	}
	for i, q := range about.Queue {
		about.Queue[i].Content, about.Queue[i].Rest = clip(q.Content, maxToolBytes), nil
	}
	r := about.Runtime
	return chatView{
		ChatID: in.ChatID, ProjectID: r.ProjectID, Title: r.Title, Status: r.Status, Busy: !about.atRest(), Provider: r.Provider,
		Cursor: newest(about.entries(), 0), Queue: about.Queue, Pending: pending, BackgroundTasks: r.BackgroundTasks,
		HasOlder: shown.HasOlder, OlderCursor: shown.OlderCursor, Entries: items(shown.Messages),
	}, nil
}
