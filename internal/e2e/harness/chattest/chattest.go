// Package chattest gives tests a chat app with the resource and tools of Zalo's MCP server.
package chattest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// Inbox is the resource that holds the newest 50 messages.
const Inbox = "zalo://inbox"

// App is a go-sdk server. Like a real chat app, it lists what it has sent among the messages.
type App struct {
	*mcp.Server
	URL string

	web     *httptest.Server
	handler atomic.Pointer[http.Handler] // nil while it is down
	era     func(http.Handler) http.Handler

	mu       sync.Mutex
	messages []message
	counted  int // since the last restart
	lastID   int
	sent     []string
	cursors  []int
	onSend   func(context.Context) error
}

type message struct {
	cursor int
	json   string
}

// New returns an app that is not served yet.
func New(subscriptions bool) *App {
	options := &mcp.ServerOptions{}
	if subscriptions {
		options.SubscribeHandler = func(context.Context, *mcp.SubscribeRequest) error { return nil }
		options.UnsubscribeHandler = func(context.Context, *mcp.UnsubscribeRequest) error { return nil }
	}
	a := &App{Server: mcp.NewServer(&mcp.Implementation{Name: "chat", Version: "1"}, options)}
	a.AddResource(&mcp.Resource{URI: Inbox, Name: "inbox"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: Inbox, Text: page(a.messages[max(0, len(a.messages)-50):], 0, len(a.messages) > 50)}}}, nil
	})
	type getArguments struct {
		Since int `json:"since,omitempty"`
		Limit int `json:"limit,omitempty"`
	}
	mcp.AddTool(a.Server, &mcp.Tool{Name: "zalo_get_messages"}, func(_ context.Context, _ *mcp.CallToolRequest, in getArguments) (*mcp.CallToolResult, any, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cursors = append(a.cursors, in.Since)
		later := slices.DeleteFunc(slices.Clone(a.messages), func(m message) bool { return m.cursor <= in.Since })
		limit := min(len(later), cmp.Or(in.Limit, 20))
		return text(page(later[:limit], in.Since, limit < len(later))), nil, nil
	})
	mcp.AddTool(a.Server, &mcp.Tool{Name: "zalo_send_message"}, a.send)
	mcp.AddTool(a.Server, &mcp.Tool{Name: "zalo_send_attachment"}, a.send)
	mcp.AddTool(a.Server, &mcp.Tool{Name: "zalo_mark_read"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.messages = nil
		return text(`{"success":true}`), nil, nil
	})
	return a
}

// Start serves an app that speaks only the given protocol revision.
func Start(t testing.TB, revision string, subscriptions bool) *App {
	a := New(subscriptions)
	if a.era = harness.Only2025; revision == harness.Revision2026 {
		a.era = harness.Only2026
	}
	a.Up()
	a.web = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := a.handler.Load(); handler != nil {
			(*handler).ServeHTTP(w, r)
		} else {
			http.Error(w, "down", http.StatusServiceUnavailable)
		}
	}))
	a.URL = a.web.URL + "/mcp"
	t.Cleanup(func() {
		a.Down()
		a.web.Close()
	})
	return a
}

// Down cuts every connection, and refuses new ones.
func (a *App) Down() {
	a.handler.Store(nil)
	a.web.CloseClientConnections()
}

// Up serves again, with no memory of earlier sessions.
func (a *App) Up() { a.handler.Store(new(a.era(harness.BothEras(a.Server)))) }

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

// page gives back the caller's own cursor when it is empty, as the real server does, so that a restart does not show.
func page(messages []message, cursor int, hasMore bool) string {
	texts := make([]string, len(messages))
	for i, m := range messages {
		texts[i], cursor = m.json, m.cursor
	}
	return fmt.Sprintf(`{"messages":[%s],"cursor":%d,"hasMore":%t}`, strings.Join(texts, ","), cursor, hasMore)
}

// Restart forgets the messages, and counts cursors from zero again. Ids stay unique.
func (a *App) Restart() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.messages, a.counted = nil, 0
}

// Drop forgets the messages with the cursors from first to last, as a full buffer does.
func (a *App) Drop(first, last int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.messages = slices.DeleteFunc(a.messages, func(m message) bool { return first <= m.cursor && m.cursor <= last })
}

// Say adds a message and returns its id. A thread whose key starts with g is a group.
func (a *App) Say(thread, sender, words string) string {
	kind := "dm"
	if strings.HasPrefix(thread, "g") {
		kind = "group"
	}
	return a.add(func(id string) string {
		encoded, _ := json.Marshal(map[string]any{"id": id, "threadId": thread, "threadType": kind, "senderName": sender, "text": words, "attachment": nil})
		return string(encoded)
	})
}

// Put adds any JSON object as a message.
func (a *App) Put(raw string) { a.add(func(string) string { return raw }) }

func (a *App) add(object func(id string) string) string {
	a.mu.Lock()
	a.counted++
	a.lastID++
	id := fmt.Sprint(700 + a.lastID)
	a.messages = append(a.messages, message{a.counted, fmt.Sprintf(`{"_cursor":%d,%s`, a.counted, object(id)[1:])})
	a.mu.Unlock()
	_ = a.ResourceUpdated(context.Background(), &mcp.ResourceUpdatedNotificationParams{URI: Inbox}) // there is no guarantee of a notice
	return id
}

type sendArguments struct {
	ThreadID   string `json:"threadId"`
	Text       string `json:"text"`
	ThreadType int    `json:"threadType,omitempty"`
}

func (a *App) send(ctx context.Context, _ *mcp.CallToolRequest, in sendArguments) (*mcp.CallToolResult, any, error) {
	a.mu.Lock()
	a.sent = append(a.sent, fmt.Sprintf("%s/%d: %s", in.ThreadID, in.ThreadType, in.Text))
	onSend := a.onSend
	a.mu.Unlock()
	id := a.Say(in.ThreadID, "Me", in.Text)
	if onSend != nil {
		if err := onSend(ctx); err != nil {
			return nil, nil, err
		}
	}
	return text(fmt.Sprintf(`{"success":true,"messageId":%s}`, id)), nil, nil
}

// OnSend runs before each send is answered. An error becomes the tool's.
func (a *App) OnSend(hook func(context.Context) error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.onSend = hook
}

// Sent lists the sends that have reached the app, each as "THREAD/TYPE: TEXT".
func (a *App) Sent() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.sent)
}

// Cursors lists the argument "since" of each poll.
func (a *App) Cursors() []int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.cursors)
}
