package inbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/e2e/harness/chattest"
	"github.com/postern-mcp/postern/internal/inbox"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/server"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy"
	"github.com/postern-mcp/postern/upstream/mcp"
)

// world is a store, a chat app and a handler, under a clock that only sleeping moves.
// Its servers have the real policy, proxy and approvals.
type world struct {
	*testing.T
	*node // the latest server
	store *store.Store
	app   *chattest.App
	agent *sdk.Server // the handler, with the tool "run"
	dir   string

	mu          sync.Mutex
	announced   []notify.Announcement
	prompts     []string
	revoked     bool
	webhookDown bool
	hang        bool // the handler or webhook never answers
}

// node is one server.
type node struct {
	*inbox.Inbox
	approvals *approval.Service
	proxy     *proxy.Proxy
	policy    *policy.Engine
	source    string // the name of its one source
	stop      func()
}

func inWorld(t *testing.T, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, app: chattest.New(true), agent: sdk.NewServer(&sdk.Implementation{Name: "agent"}, nil), dir: t.TempDir()}
		w.store = must(store.Open(t.Context(), w.dir))
		t.Cleanup(func() { w.store.Close() })
		sdk.AddTool(w.agent, &sdk.Tool{Name: "run"}, func(ctx context.Context, _ *sdk.CallToolRequest, in struct{ Task string }) (*sdk.CallToolResult, any, error) {
			w.locked(func() { w.prompts = append(w.prompts, in.Task) })
			return nil, nil, w.mayHang(ctx)
		})
		test(w)
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) mayHang(ctx context.Context) error {
	var hang bool
	if w.locked(func() { hang, w.hang = w.hang, false }); hang {
		<-ctx.Done()
	}
	return ctx.Err()
}

// chats is a configuration whose one source has the preset, notifies, and has further keys.
func chats(keys string) string {
	return "sources: {chats: {upstream: zalo, preset: zalo, action: notify, " + keys + "}}\n"
}

const (
	automatic = `autonomy: auto, guardrails: {auto_threads: ["*"]}`
	polled    = "poll: {tool: zalo_get_messages, every: 5m, cursor_argument: since, cursor_path: cursor}"
	handled   = `sources: {chats: {upstream: zalo, preset: zalo, action: run_in_chat, handler: {upstream: agent, tool: run, arguments: {Task: "{{prompt}}"}}}}` + "\n"
)

func (w *world) load(text string) *config.Config {
	if !strings.Contains(text, "upstreams:") {
		text += `upstreams: {zalo: {type: mcp, command: [zalo]}, agent: {type: mcp, command: [agent]}}`
	}
	file := filepath.Join(w.dir, "postern.yaml")
	must(0, os.WriteFile(file, []byte(text), 0o600))
	return must(config.Load(file, apps.Types))
}

// serve starts a server, and lets it read its sources.
func (w *world) serve(text string) *node { return w.serveAs("one", text) }

func (w *world) serveAs(holder, text string) *node {
	cfg, log := w.load(text), slog.New(slog.DiscardHandler)
	n := &node{approvals: must(approval.Open(w.Context(), w.store)), policy: must(server.LoadPolicy(cfg))}
	n.proxy = must(proxy.Assemble(w.Context(), dispatch.Services{
		Policy: n.policy, Store: w.store, Ledger: ledger.New(w.store), Pins: pins.Open(w.store, log, func(pins.Change) {}), Holds: n.approvals, Audit: w, Log: log,
	}))
	n.Inbox = must(inbox.Open(w.Context(), inbox.Parts{
		Store: w.store, Policy: n.policy, Do: n.proxy.Do, Approvals: n.approvals, Callers: w, Announce: w.announce, Notify: w.notify, Audit: w, Log: log, Holder: holder,
	}))
	w.node = n
	w.apply(cfg)
	stopHolds := n.approvals.Start(approval.Parts{Do: n.proxy.Do, Owner: n.Inbox, Callers: w, Announce: w.announce, Log: log})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	n.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		must(0, errors.Join(stopHolds(), n.proxy.Close()))
		time.Sleep(time.Minute) // for the last timers
	})
	w.Cleanup(n.stop)
	w.pass(time.Second)
	return n
}

func (w *world) apply(cfg *config.Config) {
	var routes []proxy.Route
	for name, entry := range cfg.Upstreams {
		app := map[string]*sdk.Server{"agent": w.agent, "inbox": w.Server("1")}[name]
		if app == nil {
			app = w.app.Server
		}
		routes = append(routes, proxy.Route{Name: name, Profile: entry.Profile, Upstream: mcp.InProcess(app, mcp.Options{Name: name, Log: slog.New(slog.DiscardHandler)})})
	}
	w.proxy.SetRoutes(routes)
	for name := range cfg.Sources {
		w.source = name
	}
	w.Configure(inbox.Settings{Sources: cfg.Sources, Mask: func(_, text string) string { return text }})
}

func (w *world) reload(text string) {
	cfg := w.load(text)
	must(0, w.policy.Reload(server.PolicyOptions(cfg)))
	w.apply(cfg)
	w.pass(3 * time.Second)
}

func (w *world) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func (w *world) Append(string, any) error { return nil }

func (w *world) Room() error { return nil }

func (w *world) Sum(*audit.CallRecord, int) bool { return false }

func (w *world) Credentials(context.Context, policy.Caller) ([]string, error) { return nil, nil }

func (w *world) StillValid(_ context.Context, caller policy.Caller, _ []string, _ string) (valid bool, _ error) {
	w.locked(func() { valid = !w.revoked || caller.ID != "token:agent" })
	return valid, nil
}

func (w *world) announce(a notify.Announcement) {
	w.locked(func() { w.announced = append(w.announced, a) })
	if a.Sent != nil {
		a.Sent()
	}
}

func (w *world) notify(ctx context.Context, a notify.Announcement) error {
	var down bool
	if w.locked(func() { down = w.webhookDown }); down {
		return errors.New("502")
	}
	w.announce(a)
	return w.mayHang(ctx)
}

// told lists one field of what the webhook has had of an event.
func (w *world) told(event string, field func(notify.Announcement) string) (all []string) {
	w.locked(func() {
		for _, a := range w.announced {
			if a.Event == event {
				all = append(all, field(a))
			}
		}
	})
	return all
}

func (w *world) titles(event string) []string {
	return w.told(event, func(a notify.Announcement) string { return a.Title })
}

func (w *world) delivered() []string {
	return w.told("message", func(a notify.Announcement) string { return a.Text })
}

// handled lists the messages that the handler has had.
func (w *world) handled() (texts []string) {
	w.locked(func() {
		for _, prompt := range w.prompts {
			_, rest, _ := strings.Cut(prompt, `"text":"`)
			text, _, _ := strings.Cut(rest, `"`)
			texts = append(texts, text)
		}
	})
	return texts
}

func (w *world) say(thread, text string) {
	w.app.Say(thread, "An", text)
	w.pass(time.Second)
}

// burst adds so many messages, spread over threads, and returns their texts.
func (w *world) burst(prefix string, count, threads int) (texts []string) {
	for n := range count {
		texts = append(texts, fmt.Sprint(prefix, n))
		w.app.Say(fmt.Sprint(n%threads), "An", texts[n])
	}
	return texts
}

// tool calls one of the inbox's tools as an agent, and returns its text or the rules that refused it.
func (w *world) tool(name string, arguments map[string]any) string {
	outcome := w.proxy.Do(w.Context(), dispatch.Request{
		Upstream: "inbox", Tool: name, Arguments: must(json.Marshal(arguments)), Caller: policy.Caller{ID: "token:agent", Scopes: []string{"mcp:read", "mcp:write"}},
	})
	if outcome.Status != dispatch.Answered {
		return fmt.Sprint(outcome.Rules, outcome.Message)
	}
	return wire.ObjectOf(wire.Elements(wire.ObjectOf(outcome.Result).Get("content"))[0]).String("text")
}

// propose expects the answer to have each of the parts.
func (w *world) propose(thread, text string, parts ...string) {
	w.Helper()
	w.contains(w.tool("inbox_propose_reply", map[string]any{"source": w.source, "thread": thread, "text": text, "confidence": 1}), parts...)
}

func (w *world) thread(key string) *inbox.ThreadView {
	return must(w.Thread(w.Context(), w.source, key, 0, 100))
}

// replies describes a thread's replies, each as its text and state, and the rules that hold it besides "reply".
func (w *world) replies(thread string) (all []string) {
	for _, e := range w.thread(thread).Events {
		if e.Reply == nil {
			continue
		}
		words := []string{e.Reply.Content.Text, e.Reply.State}
		if e.Hold != nil {
			for _, rule := range e.Hold.Rules {
				words = append(words, rule.Rule)
			}
		}
		all = append(all, strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "reply" }), " "))
	}
	return all
}

// decide presses a button on the thread's page, as that is now.
func (w *world) decide(thread string, verdict approval.State) {
	page := w.thread(thread)
	at := slices.IndexFunc(page.Events, func(e inbox.Event) bool { return e.Hold != nil })
	must(w.Decide(w.Context(), page.Events[at].Hold.ID, verdict, admin, page.LastShown, time.Second))
}

func (w *world) send(thread, text, again string) (store.Reply, bool) {
	reply, repeat, err := w.Send(w.Context(), w.source, thread, text, admin, again)
	return must(reply, err), repeat
}

func (w *world) pending() []approval.HeldCall { return must(w.approvals.Pending(w.Context())) }

func (w *world) status() inbox.SourceView { return must(w.Sources(w.Context()))[0] }

func (w *world) equal(got []string, want ...string) {
	w.Helper()
	if !slices.Equal(got, want) {
		w.Errorf("got %d: %.600s\nwant %d: %.600s", len(got), fmt.Sprintf("%q", got), len(want), fmt.Sprintf("%q", want))
	}
}

func (w *world) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%q is missing from: %s", part, text)
		}
	}
}

// needsAPerson checks the number that the console shows beside Inbox.
func (w *world) needsAPerson(want int) {
	w.Helper()
	if got := must(w.Waiting(w.Context(), "")).Total(); got != want {
		w.Errorf("%d things need a person, want %d; the source is %+v", got, want, w.status())
	}
}

var (
	admin    = approval.Approver{ID: "admin", Owner: true}
	terminal = approval.Approver{ID: "cli:a", Owner: true}
)
