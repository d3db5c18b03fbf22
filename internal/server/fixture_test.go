package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

const (
	password = "a-long-enough-password"
	signIn   = "auth: {password: " + password + "}\n"
	// guarding is a whole configuration, given the app's label.
	guarding = signIn + "upstreams: {app: {type: test, label: %s}}\n"
)

// rig is a server whose clients and apps are in memory, so that it can run under synctest.
type rig struct {
	*Server
	t       *testing.T
	dir     string
	network *pipes
	client  *http.Client

	letGo  chan struct{} // closing it ends the calls of the tool "slow"
	mu     sync.Mutex
	events []string // what has happened to the apps, such as "old: slow" and "old: closed"
}

func newRig(t *testing.T) *rig {
	s := &rig{t: t, dir: t.TempDir(), letGo: make(chan struct{})}
	s.client = &http.Client{Transport: s}
	return s
}

func (s *rig) load(text string) (*config.Config, error) {
	file := filepath.Join(s.dir, config.DefaultFile)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return nil, err
	}
	types := maps.Clone(apps.Types)
	types["test"] = func() config.App { return &testApp{rig: s} }
	cfg, err := config.Load(file, types)
	if err == nil {
		for name, entry := range cfg.Upstreams {
			if entry.Profile == "test" {
				entry.Profile = "mcp"
				cfg.Upstreams[name] = entry
			}
		}
	}
	return cfg, err
}

func (s *rig) config(text string) *config.Config {
	s.t.Helper()
	cfg, err := s.load(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return cfg
}

func (s *rig) open(o Options) (err error) {
	s.network = newPipes()
	o.Listener, o.Log = s.network, slog.New(slog.DiscardHandler)
	s.Server, err = Open(s.t.Context(), o)
	return err
}

// start serves until the test's end, or until Stop.
func (s *rig) start(text string) *rig {
	s.t.Helper()
	if err := s.open(Options{Config: s.config(text)}); err != nil {
		s.t.Fatal(err)
	}
	server := s.Server
	s.t.Cleanup(func() {
		if !server.draining.Load() {
			if err := server.Stop(nil); err != nil {
				s.t.Error(err)
			}
		}
	})
	return s
}

// reload returns the error that the audit log records.
func (s *rig) reload(text string) string {
	s.Reload(func() (*config.Config, error) { return s.load(text) })
	reloads := s.audited("reload", "error")
	return reloads[len(reloads)-1]
}

// audited gives one field of each event of a kind. Of calls it gives those of tools.
func (s *rig) audited(event, field string) (values []string) {
	s.t.Helper()
	log, err := os.ReadFile(filepath.Join(s.dir, config.DefaultDataDir, "audit", "audit.jsonl"))
	for line := range strings.Lines(string(log)) {
		var record map[string]any
		if err = json.Unmarshal([]byte(line), &record); record["event"] == event && (event != "call" || record["method"] == "tools/call") {
			value, _ := record[field].(string)
			values = append(values, value)
		}
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return values
}

// RoundTrip signs in with the password.
func (s *rig) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+password)
	return s.network.transport.RoundTrip(r)
}

func (s *rig) get(path string) string { return get(s.client, "http://localhost"+path) }

func get(client *http.Client, url string) string {
	response, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

// connect returns a client that holds a listening stream. If that is ended, it comes back, and gives up its calls if it is refused.
func (s *rig) connect(revision string) *sdk.ClientSession {
	s.t.Helper()
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) {}})
	session, err := client.Connect(s.t.Context(), &sdk.StreamableClientTransport{Endpoint: "http://localhost/mcp", HTTPClient: s.client},
		&sdk.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { session.Close() })
	return session
}

// call returns the answer's text, which is the app's label, or else the error's.
func (s *rig) call(session *sdk.ClientSession, tool string) string {
	result, err := session.CallTool(s.t.Context(), &sdk.CallToolParams{Name: tool})
	if err != nil {
		return err.Error()
	}
	return harness.Text(result)
}

// startSlow returns once the app has the call.
func (s *rig) startSlow(session *sdk.ClientSession) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- s.call(session, "slow") }()
	synctest.Wait()
	return answer
}

func (s *rig) note(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event)
}

func (s *rig) wantEvents(want string) {
	s.t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := strings.Join(s.events, ", "); got != want {
		s.t.Errorf("the apps saw %q, want %q", got, want)
	}
}

func want(t *testing.T, got any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), part) {
		t.Errorf("got %q, want %q in it", fmt.Sprint(got), part)
	}
}

// testApp has the tools quick and slow.
type testApp struct {
	Label string `yaml:"label"`
	rig   *rig
}

func (*testApp) Check(config.Position) {}
func (*testApp) Values() []apps.Value  { return nil }

func (a *testApp) New(env apps.Env) (upstream.Upstream, error) {
	server := sdk.NewServer(&sdk.Implementation{Name: a.Label}, nil)
	for _, tool := range []string{"quick", "slow"} {
		server.AddTool(&sdk.Tool{Name: tool, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(ctx context.Context, _ *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			if a.rig.note(a.Label + ": " + tool); tool == "slow" {
				select {
				case <-a.rig.letGo:
				case <-ctx.Done():
				}
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: a.Label}}}, ctx.Err()
		})
	}
	return closeNoted{mcp.InProcess(server, mcp.Options{Name: env.Name, Log: env.Log}), a}, nil
}

type closeNoted struct {
	upstream.Upstream
	app *testApp
}

func (c closeNoted) Close() error {
	c.app.rig.note(c.app.Label + ": closed")
	return c.Upstream.Close()
}

// pipes is a listener in memory.
type pipes struct {
	transport *http.Transport
	conns     chan net.Conn
	done      chan struct{}
	closed    atomic.Bool
}

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}

func newPipes() *pipes {
	p := &pipes{conns: make(chan net.Conn), done: make(chan struct{})}
	p.transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		select {
		case p.conns <- fromLoopback{server}:
			return client, nil
		case <-p.done:
			return nil, net.ErrClosed
		}
	}}
	return p
}

func (*pipes) Addr() net.Addr { return loopback }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.done:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	if !p.closed.Swap(true) {
		close(p.done)
	}
	return nil
}

type fromLoopback struct{ net.Conn }

func (fromLoopback) RemoteAddr() net.Addr { return loopback }
