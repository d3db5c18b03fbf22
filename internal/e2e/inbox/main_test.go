// Package inbox_test runs the built binary between chat apps and handlers.
package inbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/e2e/harness/chattest"
	"github.com/postern-mcp/postern/internal/e2e/harness/consoletest"
	"github.com/postern-mcp/postern/internal/e2e/harness/forms"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

const childArgument = "chat-app-on-stdio"

func TestMain(m *testing.M) {
	if !slices.Contains(os.Args, childArgument) {
		harness.Main(m)
		return
	}
	app := chattest.New(true)
	mcp.AddTool(app.Server, &mcp.Tool{Name: "say"}, func(_ context.Context, _ *mcp.CallToolRequest, in struct{ Text string }) (*mcp.CallToolResult, any, error) {
		app.Say("1", "An", in.Text)
		return nil, nil, nil
	})
	_ = app.Run(context.Background(), &mcp.StdioTransport{})
}

type announcement struct {
	Event, Title, Text, Link string
	Action                   *struct{ URL string }
}

// webhook records what it has accepted.
type webhook struct {
	url string
	mu  sync.Mutex
	got []announcement
}

func newWebhook(t *testing.T) *webhook {
	h := &webhook{}
	h.url = harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var a announcement
		if json.NewDecoder(r.Body).Decode(&a) != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.got = append(h.got, a)
	}))
	return h
}

func (h *webhook) config() string { return fmt.Sprintf("\nnotify: {webhook: %q}\n", h.url) }

func (h *webhook) all(event string) []announcement {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.got), func(a announcement) bool { return a.Event != event })
}

// messages lists the texts that have come from a source.
func (h *webhook) messages(source string) (texts []string) {
	for _, a := range h.all("message") {
		if strings.HasSuffix(a.Title, " in "+source) {
			texts = append(texts, a.Text)
		}
	}
	return texts
}

// site is a server with a console, and the ways to reach it.
type site struct {
	*harness.Server
	t       *testing.T
	browser *forms.Browser
	agent   *mcp.ClientSession
}

func start(t *testing.T, config string, files ...string) *site {
	t.Helper()
	options := harness.Options{Config: config + consoletest.Auth, Files: map[string]string{}}
	for file := range slices.Chunk(files, 2) {
		options.Files[file[0]] = file[1]
	}
	s := harness.Start(t, options)
	return &site{s, t, consoletest.Forms(t, s), s.Connect(harness.Client{Path: "/mcp/inbox", Token: s.Token("agent")})}
}

func (s *site) reload(config string) {
	s.t.Helper()
	if s.WriteConfig(config + consoletest.Auth); !s.Reload() {
		s.t.Fatal("the configuration was refused")
	}
}

func upstream(name, url string) string { return fmt.Sprintf("  %s: {type: mcp, url: %q}\n", name, url) }

// zalo is a server whose source "chats" has the preset, further keys, and a webhook.
func zalo(t *testing.T, keys string) (*site, *chattest.App, *webhook) {
	t.Helper()
	app, hook := chattest.Start(t, harness.Revision2025, true), newWebhook(t)
	return start(t, zaloConfig(app, hook, keys)), app, hook
}

func zaloConfig(app *chattest.App, hook *webhook, keys string) string {
	return "upstreams:\n" + upstream("zalo", app.URL) + hook.config() + "sources:\n  chats: {upstream: zalo, preset: zalo, action: notify, " + keys + "}\n"
}

func (s *site) threadURL(key string) string {
	return s.URL + "/console/inbox/chats?thread=" + url.QueryEscape(key)
}

func (s *site) thread(key string) *forms.Page { return s.browser.Open(s.threadURL(key)) }

// shows waits until a page of the console has all the texts.
func (s *site) shows(address string, texts ...string) {
	s.t.Helper()
	var last string
	shown := false
	defer func() {
		if !shown {
			s.t.Logf("the page says: %s", last)
		}
	}()
	harness.Eventually(s.t, fmt.Sprintf("the console to show %q", texts), func() bool {
		last = s.browser.Open(address).Text()
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(last, text) })
	})
	shown = true
}

func (s *site) inboxShows(texts ...string) {
	s.t.Helper()
	s.shows(s.URL+"/console/inbox", texts...)
}

func (s *site) threadShows(key string, texts ...string) {
	s.t.Helper()
	s.shows(s.threadURL(key), texts...)
}

// press submits the form of a thread that has the fields, and expects the next page to say something.
func (s *site) press(key, says string, fields ...string) {
	s.t.Helper()
	contains(s.t, s.thread(key).Submit(fields...).Text(), says)
}

func (s *site) propose(thread, text string, confidence float64) kannatest.Value {
	s.t.Helper()
	return kannatest.Parse(harness.Text(harness.Call(s.t, s.agent, "inbox_propose_reply",
		map[string]any{"source": "chats", "thread": thread, "text": text, "confidence": confidence})))
}

// proposal expects a status, and that exactly these guardrails are named.
func (s *site) proposal(thread, text string, confidence float64, status string, guardrails ...string) {
	s.t.Helper()
	answer := s.propose(thread, text, confidence)
	var named []string
	for _, rule := range answer.List("rules") {
		if name, _, _ := strings.Cut(rule.Text(""), ":"); name != "reply" {
			named = append(named, name)
		}
	}
	slices.Sort(named)
	if answer.Text("status") != status || !slices.Equal(named, guardrails) {
		s.t.Errorf("proposing %.40q gives %s; want %s %v", text, answer, status, guardrails)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

// becomes waits until a list is as long as want, and expects it to be that.
func becomes(t *testing.T, list func() []string, want ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%q", want), func() bool { return len(list()) >= len(want) })
	if got := list(); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
