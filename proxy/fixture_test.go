package proxy_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/audit"
	"github.com/postern-mcp/postern/internal/budget"
	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/ledger"
	"github.com/postern-mcp/postern/internal/notify"
	"github.com/postern-mcp/postern/internal/pins"
	"github.com/postern-mcp/postern/internal/store"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy"
)

var revisions = []string{wire.Legacy, wire.Modern}

// inBubble runs a test on a fake clock, so that sleeping is free and synctest.Wait forces an order.
func inBubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// setup is a policy: its settings as JSON, and files of Rego.
type setup struct {
	settings    string
	rego, trial []string
	memory      int64 // limits.memory, or zero for the default
}

func withRego(files ...string) setup { return setup{rego: files} }

// server is a proxy with the real policy engine, store, ledger, pins and approvals.
type server struct {
	*proxy.Proxy
	t         *testing.T
	apps      []*app
	memory    int64
	policy    *policy.Engine
	store     *store.Store
	approvals *approval.Service
	stop      func()

	auditFails, diskShort, sums, revoked atomic.Bool

	mu        sync.Mutex
	log       bytes.Buffer
	events    map[string][]event
	announced []pins.Change
	summaries []dispatch.Summary
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (with setup) options(t *testing.T) policy.Options {
	folder := func(files []string) (paths []string) {
		dir := t.TempDir()
		for i, text := range files {
			paths = append(paths, filepath.Join(dir, fmt.Sprintf("rule%d_%d.rego", len(text), i)))
			must(t, os.WriteFile(paths[i], []byte(text), 0o600))
		}
		return paths
	}
	return policy.Options{Settings: []byte(cmp.Or(with.settings, "{}")), Paths: folder(with.rego), Trial: folder(with.trial), Profiles: []string{"mcp"}}
}

func start(t *testing.T, with setup, apps ...*app) *server {
	s := &server{t: t, apps: apps, memory: with.memory, events: map[string][]event{}}
	var err error
	s.policy, err = policy.Load(with.options(t))
	must(t, err)
	s.store, err = store.Open(t.Context(), t.TempDir())
	must(t, err)
	s.run()
	t.Cleanup(func() {
		s.stop()
		time.Sleep(time.Minute) // for what lingers after a client has hung up
		must(t, s.store.Close())
	})
	return s
}

func (s *server) run() {
	log := slog.New(slog.NewTextHandler(s, nil))
	var err error
	s.approvals, err = approval.Open(s.t.Context(), s.store)
	must(s.t, err)
	s.approvals.Configure(approval.Settings{Wait: 20 * time.Second})
	announce := func(change pins.Change) { s.locked(func() { s.announced = append(s.announced, change) }) }
	s.Proxy, err = proxy.Assemble(s.t.Context(), dispatch.Services{
		Policy: s.policy, SignIn: s, Store: s.store, Ledger: ledger.New(s.store), Pins: pins.Open(s.store, log, announce),
		Holds: s.approvals, Audit: s, Observer: s.observe, RequestBytes: 4 << 20, Memory: budget.New(s.memory), Log: log,
	})
	must(s.t, err)
	s.serve(s.apps...)
	stopReleases := s.approvals.Start(approval.Parts{Do: s.Do, Callers: s, Announce: func(notify.Announcement) {}, Log: log})
	s.stop = func() { must(s.t, errors.Join(stopReleases(), s.Close())) }
}

func (s *server) serve(apps ...*app) {
	var routes []proxy.Route
	for _, a := range apps {
		routes = append(routes, proxy.Route{Name: a.name, Prefix: a.prefix, Upstream: a, SearchFrom: a.searchFrom})
	}
	s.apps = apps
	s.SetRoutes(routes)
	synctest.Wait()
}

func (s *server) restart() {
	s.stop()
	s.run()
}

func (s *server) locked(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
}

// readScopeOnly is the header of a credential that may only read, whoever its caller is.
const readScopeOnly = "Scope: mcp:read"

// Admit takes any token for the caller's name. One that starts with "reader" may only read.
func (s *server) Admit(_ http.ResponseWriter, r *http.Request) (policy.Caller, bool) {
	name := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "main")
	caller := policy.Caller{ID: "token:" + name, Via: "token", Scopes: []string{"mcp:read", "mcp:write"}}
	if strings.HasPrefix(name, "reader") || r.Header.Get("Scope") != "" {
		caller.Scopes = caller.Scopes[:1]
	}
	return caller, true
}

func (s *server) StillAdmitted(*http.Request) bool { return !s.revoked.Load() }

func (s *server) Credentials(context.Context, policy.Caller) ([]string, error) { return nil, nil }

func (s *server) StillValid(context.Context, policy.Caller, []string, string) (bool, error) {
	return true, nil
}

func (s *server) observe(json.RawMessage, http.Header) (http.Header, func(dispatch.Summary)) {
	return nil, func(summary dispatch.Summary) { s.locked(func() { s.summaries = append(s.summaries, summary) }) }
}

func (s *server) Write(line []byte) (n int, err error) {
	s.locked(func() { n, err = s.log.Write(line) })
	return n, err
}

func (s *server) logText() (text string) {
	s.locked(func() { text = s.log.String() })
	return text
}

// event is the fields of an audit record.
type event string

// Text is a string's text, or another value's JSON.
func (e event) Text(field string) string {
	value := wire.ObjectOf([]byte(e)).Get(field)
	if wire.IsString(value) {
		return wire.Text(value)
	}
	return string(value)
}

func (s *server) Append(name string, fields any) error {
	if s.auditFails.Load() {
		return errors.New("the disk is full")
	}
	line, err := json.Marshal(fields)
	s.locked(func() {
		s.events[name], s.events[""] = append(s.events[name], event(line)), append(s.events[""], event(line))
	})
	return err
}

func (s *server) Room() error {
	if s.diskShort.Load() {
		return errors.New("the disk is nearly full")
	}
	return nil
}

func (s *server) Sum(r *audit.CallRecord, _ int) bool {
	return s.sums.Load() && (s.auditFails.Load() || s.Append("sum", r) == nil)
}

// audit returns the events of a name, or all for "".
func (s *server) audit(name string) (events []event) {
	s.locked(func() { events = slices.Clone(s.events[name]) })
	return events
}

func lastCall(s *server) event { return s.audit("call")[len(s.audit("call"))-1] }

func auditText(s *server) string { return fmt.Sprint(s.audit("")) }

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from: %s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, found := range unwanted {
		if strings.Contains(text, found) {
			t.Errorf("%q is in: %s", found, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
