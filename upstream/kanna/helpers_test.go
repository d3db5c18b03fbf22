package kanna

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
	"github.com/postern-mcp/postern/upstream"
)

type (
	args  = kannatest.Object
	value = kannatest.Value
)

var briskPace = pace{
	poll: 50 * time.Millisecond, gap: 2 * time.Millisecond, grace: time.Second, settle: 20 * time.Millisecond,
	outage: harness.Patience, progress: 20 * time.Millisecond, taskOutput: harness.Patience,
}

// user is a client of the adapter, with no policy between them.
type user struct {
	t        *testing.T
	kanna    *kannatest.Kanna
	session  *sdk.ClientSession
	from     upstream.Call
	sends    *memorySends
	progress chan *sdk.ProgressNotificationParams
	worked   *sync.Map // the tools that have answered without an error
}

func connect(t *testing.T, k *kannatest.Kanna, changes ...func(*Options)) *user {
	t.Helper()
	u := &user{
		t: t, kanna: k, sends: &memorySends{}, worked: &sync.Map{}, progress: make(chan *sdk.ProgressNotificationParams, 1000),
		from: upstream.Call{Revision: harness.Revision2026, Caller: "password", ClientID: "client-1", ClientName: "Claude"},
	}
	options := Options{Name: "kanna", URL: k.URL, Password: k.Password, Sends: u.sends, Timeout: harness.Patience, Log: slog.New(slog.DiscardHandler)}
	for _, change := range changes {
		change(&options)
	}
	a, err := newAdapter(options)
	must(t, err)
	if !k.Real {
		a.pace = briskPace
	}
	near, far := sdk.NewInMemoryTransports()
	_, err = a.server.Connect(t.Context(), far, nil)
	must(t, err)
	u.session, err = sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) { u.progress <- r.Params },
	}).Connect(t.Context(), near, nil)
	must(t, err)
	t.Cleanup(func() {
		a.client.close()
		u.session.Close()
	})
	return u
}

// inProject connects to any Kanna, real or not, and opens a project there.
func inProject(t *testing.T, changes ...func(*Options)) (*user, kannatest.Project) {
	t.Helper()
	k := kannatest.Any(t)
	if !k.Real {
		t.Parallel()
	}
	return connect(t, k, changes...), k.NewProject()
}

// withStandIn is for what a real Kanna cannot be made to do.
func withStandIn(t *testing.T, options kannatest.Options, changes ...func(*Options)) (*user, *kannatest.StandIn, kannatest.Project) {
	t.Helper()
	t.Parallel()
	k := kannatest.Start(t, options)
	return connect(t, k.Kanna, changes...), k, k.NewProject()
}

func (u *user) try(tool string, arguments args, meta ...string) *sdk.CallToolResult {
	u.t.Helper()
	from := u.from
	from.ID = rand.Text()
	params := &sdk.CallToolParams{Name: tool, Arguments: arguments, Meta: sdk.Meta{upstream.CallKey: from}}
	for _, token := range meta {
		params.SetProgressToken(token)
	}
	result, err := u.session.CallTool(u.t.Context(), params)
	if err != nil {
		u.t.Errorf("%s: %v", tool, err)
		return &sdk.CallToolResult{IsError: true}
	}
	return result
}

// call returns the answer of a call that must work, having checked it against pairs of path and text.
func (u *user) call(tool string, arguments args, want ...string) value {
	u.t.Helper()
	result := u.try(tool, arguments)
	if result.IsError {
		u.t.Fatalf("%s %v: %s", tool, arguments, harness.Text(result))
	}
	u.worked.Store(tool, true)
	return has(u.t, kannatest.Parse(harness.Text(result)), want...)
}

func (u *user) command(name string, params args, want ...string) value {
	u.t.Helper()
	return u.call("kanna_command", args{"type": name, "params": params}, want...)
}

// fails expects a tool error that names the cause.
func (u *user) fails(tool string, arguments args, cause string) {
	u.t.Helper()
	if result := u.try(tool, arguments); !result.IsError || !strings.Contains(harness.Text(result), cause) {
		u.t.Errorf("%s %v: got %q (isError %t), want an error with %q", tool, arguments, harness.Text(result), result.IsError, cause)
	}
}

// await calls a tool until the path in its answer has the text.
func (u *user) await(tool string, arguments args, path, text string) (answer value) {
	u.t.Helper()
	harness.Eventually(u.t, tool+" to have "+text+" at "+path, func() bool {
		answer = u.call(tool, arguments)
		return strings.Contains(answer.Text(path), text)
	})
	return answer
}

// busyChat returns a chat whose agent has used a tool, and replies "First" on release.
func (u *user) busyChat(p kannatest.Project) (chatID string, release func()) {
	u.t.Helper()
	hold, release := kannatest.Hold(u.t)
	chatID = u.call("send_message", args{"projectId": p.ID, "content": kannatest.Work + hold + kannatest.Say("First"), "wait": false}).Text("chatId")
	u.await("get_chat", args{"chatId": chatID}, "entries", "tool_result")
	return chatID, release
}

func (u *user) ranOnly(chatID string, want ...string) {
	u.t.Helper()
	if got := u.kanna.Prompts(chatID); strings.Join(got, "|") != strings.Join(want, "|") {
		u.t.Errorf("the chat's prompts are %q, want %q", got, want)
	}
}

func has(t *testing.T, v value, want ...string) value {
	t.Helper()
	for i := 0; i < len(want); i += 2 {
		if got := v.Text(want[i]); got != want[i+1] {
			t.Fatalf("%s is %q, want %q, in %s", want[i], got, want[i+1], v)
		}
	}
	return v
}

func mentions(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q lacks %q", text, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func reportOf(result *sdk.CallToolResult) value {
	return kannatest.Parse(string(encode(result.Meta[upstream.ReportKey])))
}

// memorySends is a store whose clock can be put forward, and which can break.
type memorySends struct {
	mu      sync.Mutex
	records map[string]memorySend
	ahead   time.Duration
	broken  error
}

type memorySend struct {
	record []byte
	until  time.Time
}

func (m *memorySends) RememberSend(_ context.Context, key string, record []byte, until time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records == nil {
		m.records = map[string]memorySend{}
	}
	if m.broken == nil {
		m.records[key] = memorySend{record, until}
	}
	return m.broken
}

func (m *memorySends) RecallSend(_ context.Context, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.records[key]; r.until.After(time.Now().Add(m.ahead)) {
		return r.record, nil
	}
	return nil, nil
}

func (m *memorySends) change(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}
