package policy

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// files are policies by their relative names.
type files map[string]string

func (f files) writeTo(t testing.TB, dir string) string {
	t.Helper()
	for name, text := range f {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return dir
}

func (f files) options(t testing.TB, settings string) Options {
	t.Helper()
	return Options{
		Paths:     []string{f.writeTo(t, t.TempDir())},
		Settings:  json.RawMessage(settings),
		Hosts:     []string{"127.0.0.1:8780", "mcp.example.com"},
		PublicURL: "https://mcp.example.com",
		Upstreams: []string{"docs", "board"},
	}
}

// lean is options with the apps' profiles replaced by empty files. It loads faster.
func (f files) lean(t testing.TB, settings string) Options {
	t.Helper()
	blanks := files{}
	must(t, walkShipped(func(name string) bool { return strings.HasPrefix(name, "profiles/") && isRego(name) },
		func(name string, _ []byte) error {
			blanks[name] = "package postern.lib.blank"
			return nil
		}))
	options := f.options(t, settings)
	options.Replace = slices.Collect(maps.Keys(blanks))
	options.Paths = append(options.Paths, blanks.writeTo(t, t.TempDir()))
	return options
}

func load(t testing.TB, f files, settings string) *Set {
	t.Helper()
	options := f.options
	if len(f) > 0 { // the test is about its own rules
		options = f.lean
	}
	engine, err := Load(options(t, settings))
	must(t, err)
	return engine.Current()
}

// inRequest is one file in postern.request, whose rules start on line 2.
func inRequest(rules string) files { return files{"own.rego": "package postern.request\n" + rules} }

func call(tool, arguments string) *RequestInput {
	return &RequestInput{
		Method:   "tools/call",
		Action:   Action{Name: tool, Arguments: json.RawMessage(arguments), Risk: RiskWrite},
		Tool:     Tool{Name: tool, Status: "accepted", Annotations: json.RawMessage(`{"destructiveHint":false}`)},
		Upstream: Upstream{Name: "docs", Profile: "mcp"},
		Caller:   Caller{ID: "token:ci", Via: "token", Scopes: []string{"mcp:read", "mcp:write"}},
		Address:  "192.0.2.1",
	}
}

func listing(in *RequestInput) *ListInput {
	item, _ := json.Marshal(map[string]string{"name": in.Tool.Name})
	return &ListInput{Kind: "tool", Item: item, Action: in.Action, Tool: in.Tool, Upstream: in.Upstream, Caller: in.Caller}
}

func decide(t testing.TB, set *Set, in *RequestInput) *Decision {
	t.Helper()
	decision, err := set.Request(t.Context(), in)
	must(t, err)
	return decision
}

// deniedBy lists the rules that deny, joined by spaces.
func deniedBy(decision *Decision) string {
	var rules []string
	for _, denial := range decision.Denials {
		rules = append(rules, denial.Rule)
	}
	return strings.Join(rules, " ")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q:\n%v", part, err)
		}
	}
}
