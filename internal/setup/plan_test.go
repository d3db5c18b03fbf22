package setup

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/apps"
	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/e2e/harness/kannatest"
)

// script answers each question that has one of its keys in it, in order, and takes the default for the rest.
type script map[string][]string

func (s script) Line(question, byDefault string) (string, error) {
	for key, answers := range s {
		if strings.Contains(question, key) && len(answers) > 0 {
			s[key] = answers[1:]
			return answers[0], nil
		}
	}
	return byDefault, nil
}

func (s script) Secret(question string) (string, error) { return s.Line(question, "") }

func write(t *testing.T, name, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func mustPlan(t *testing.T, options Options) *Plan {
	t.Helper()
	if options.File == "" {
		options.File = filepath.Join(t.TempDir(), config.DefaultFile)
	}
	if options.Ask == nil {
		options.Ask = script{}
	}
	p, err := New(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// saved is what the server will read.
func saved(t *testing.T, p *Plan) *config.Config {
	t.Helper()
	if err := p.Write(); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(p.File, apps.Types)
	if err != nil {
		t.Fatalf("%v\n%s", err, p.Text())
	}
	return cfg
}

func hasAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestAClientsServersKeepTheirValuesAndLoseTheirSecrets(t *testing.T) {
	key := func(n string) string { return "k" + strings.Repeat("7Qx"+n, 6) }
	t.Setenv("GITHUB_TOKEN", "of-another-account")
	t.Setenv("WIKI_TOKEN", key("1"))
	t.Setenv("WIKI_SPACE", "eng")
	project, home := t.TempDir(), t.TempDir()
	write(t, project+"/.env", "REGION=eu\nDB_PASSWORD="+key("2"))
	write(t, project+"/build/index.js", "")
	from := write(t, project+"/.vscode/mcp.json", `{
		"inputs": [{"id": "code", "description": "the door code", "password": true}],
		"servers": {
			"GitHub (work)": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-github"], "env": {"GITHUB_TOKEN": "`+key("3")+`"}},
			"db": {"command": "sh", "args": ["postgres://me:`+key("4")+`@db/a", "--api-key", "plainword", "~/data", "${workspaceFolder}/x", "${not a variable}"], "envFile": ".env"},
			"local": {"command": "sh", "args": ["build/index.js"], "env": {"DOOR": "${input:code}", "LEVEL": "${NO_SUCH_LEVEL:-info}"}, "autoApprove": []},
			"wiki": {"type": "sse", "url": "https://wiki.example/${env:WIKI_SPACE}/sse?key=`+key("5")+`", "headers": {"Authorization": "Bearer ${WIKI_TOKEN}", "accept": "text/event-stream"}},
			"old": {"command": "x", "disabled": true},
			"self": {"url": "http://localhost:8780/mcp"},
			"socket": {"url": "ws://a.example/?key=`+key("6")+`"},
		}}`)
	p := mustPlan(t, Options{From: from, Home: home, Ask: script{"door code": {"sesame"}}})
	cfg := saved(t, p)
	if names := cfg.Upstreams.Names(); !slices.Equal(names, []string{"GitHub-work", "db", "local", "wiki"}) {
		t.Fatalf("got %q, with %q", names, p.Notes)
	}
	app := func(name string) *apps.MCP { return cfg.Upstreams[name].App.(*apps.MCP) }
	for what, right := range map[string]bool{
		"a token that the shell also has": app("GitHub-work").Env["GITHUB_TOKEN"] == key("3"),
		"the profile":                     cfg.Upstreams["GitHub-work"].Profile == "github",
		"arguments":                       slices.Equal(app("db").Command, []string{"sh", "postgres://me:" + key("4") + "@db/a", "--api-key", "plainword", home + "/data", project + "/x", "${not a variable}"}),
		"envFile":                         maps.Equal(app("db").Env, map[string]string{"REGION": "eu", "DB_PASSWORD": key("2")}),
		"an input and a default":          maps.Equal(app("local").Env, map[string]string{"DOOR": "sesame", "LEVEL": "info"}),
		"the project, only where needed":  app("local").Dir == project && app("db").Dir != project,
		"the URL":                         app("wiki").URL == "https://wiki.example/eng/sse?key="+key("5") && app("wiki").Transport == "sse",
		"the header":                      app("wiki").Headers["Authorization"] == "Bearer "+key("1"),
	} {
		if !right {
			t.Errorf("%s: wrong in\n%s", what, p.Text())
		}
	}
	shown := string(p.Text()) + strings.Join(p.Notes, "\n")
	for _, secret := range []string{"7Qx", "plainword", "sesame", p.Secret(AdminVariable)} {
		if strings.Contains(shown, secret) {
			t.Errorf("%q is in:\n%s", secret, shown)
		}
	}
	if secrets, _ := os.ReadFile(p.SecretsFile()); strings.Contains(string(secrets), key("6")) {
		t.Error("a server that was left out has left its secret")
	}
	hasAll(t, shown, "{upstreams: [GitHub-work], risk: destructive}", "flows: {action: hold}", "prefix: db_", "LOCAL__CODE_SECRET",
		`"old" is left out: it is switched off`, `"self" is left out: it is this Postern`, `"socket" is left out: url: expected a URL`, "does not carry over autoApprove")
}

func TestAVariableThatNobodyKnowsIsLeftToFillInAndThenKept(t *testing.T) {
	from := write(t, t.TempDir()+"/.mcp.json", `{"mcpServers": {"a": {"url": "https://a.example/mcp", "headers": {"X-Key": "${NO_SUCH_KEY}"}}}}`)
	first := mustPlan(t, Options{From: from})
	if err := first.Write(); err != nil || !slices.Equal(first.Missing(), []string{"A__NO_SUCH_KEY"}) {
		t.Fatalf("missing %q, %v", first.Missing(), err)
	}
	secrets, _ := os.ReadFile(first.SecretsFile())
	write(t, first.SecretsFile(), strings.Replace(string(secrets), "A__NO_SUCH_KEY=", "A__NO_SUCH_KEY=filled", 1))

	again := mustPlan(t, Options{From: from, File: first.File})
	if len(again.Missing())+len(again.Replaces()) > 0 || again.Secret(AdminVariable) != first.Secret(AdminVariable) {
		t.Errorf("a second run misses %q and replaces %q, or has another password", again.Missing(), again.Replaces())
	}
	if got := saved(t, again).Upstreams["a"].App.(*apps.MCP).Headers["X-Key"]; got != "filled" {
		t.Errorf("got %q", got)
	}
}

func TestAnyTextSurvivesTheConfiguration(t *testing.T) {
	parts := []string{"a", "0", " ", "\n", "\t", "\r", `"`, "'", `\`, "#", ": ", "-", "$", "${", "}", "[", ",", "*", "&", "!", "~", "null", "é", "😀", "\u00a0", "\u2028", "\x1b", "<<", "%", "."}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		words := []string{"sh"}
		for range 10 {
			var word strings.Builder
			for range random.IntN(4) {
				word.WriteString(parts[random.IntN(len(parts))])
			}
			words = append(words, word.String())
		}
		entry := upstream{name: "a", kind: "mcp", env: map[string]string{"A": config.Escape(words[1])}}
		for _, word := range words {
			entry.command = append(entry.command, config.Escape(word))
		}
		p := Plan{Options: Options{File: config.DefaultFile}, upstreams: []upstream{entry}, secrets: map[string]string{PasswordVariable: "a", AdminVariable: "b"}}
		cfg, err := p.parse()
		if err != nil {
			t.Fatalf("%v\n%s", err, p.Text())
		}
		if got := cfg.Upstreams["a"].App.(*apps.MCP); !slices.Equal(got.Command, words) || got.Env["A"] != words[1] {
			t.Fatalf("%q became %q and %q", words, got.Command, got.Env)
		}
	}
}

// elsewhere sends every request to one server, in place of Kanna's usual port.
type elsewhere string

func (e elsewhere) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = strings.TrimPrefix(string(e), "http://")
	return http.DefaultTransport.RoundTrip(r)
}

func TestKannaAtATerminal(t *testing.T) {
	t.Setenv(kannaVariable, "")
	k := kannatest.Start(t, kannatest.Options{})
	p := mustPlan(t, Options{HTTP: &http.Client{Transport: elsewhere(k.URL)}, Ask: script{
		"What should": {"Kanna"}, "has a password": {"a slip"}, "refused": {k.Password}, "create and open": {"/srv/code"},
		"for HTTPS": {"https://MCP.example.com/"}, "such as kanna.example.com": {"kanna.example.com"},
	}})
	cfg := saved(t, p)
	if got := cfg.Upstreams["kanna"].App.(*apps.Kanna); got.Password != k.Password || got.URL != kannaURL || !got.Attribute {
		t.Errorf("got %+v", got)
	}
	if cfg.PublicURL != "https://mcp.example.com" || cfg.TLS.ACME == nil || cfg.Sites["kanna.example.com"].Upstream != "kanna" {
		t.Errorf("got:\n%s", p.Text())
	}
	hasAll(t, string(cfg.Policy.Settings), `"project_roots":["/srv/code"]`, `"risk":"destructive"`)
}

func TestTheServiceTakesKannasPasswordFromItsUnit(t *testing.T) {
	k, etc := kannatest.Start(t, kannatest.Options{}), t.TempDir()
	t.Setenv(kannaVariable, "")
	t.Setenv("CONFIGURATION_DIRECTORY", etc+"/postern")
	write(t, etc+"/kanna.env", config.SecretLine(kannaVariable, k.Password))
	if got := mustPlan(t, Options{App: k.URL, System: true, HTTP: http.DefaultClient}).Secret(kannaVariable); got != k.Password {
		t.Errorf("got %q", got)
	}
}

func TestKangenticIsFoundFromInsideItsProject(t *testing.T) {
	project := t.TempDir()
	write(t, project+"/.kangentic/mcp-config.json", "{}")
	t.Chdir(filepath.Dir(write(t, project+"/src/main.go", "")))
	p := mustPlan(t, Options{App: "kangentic"})
	if got := saved(t, p).Upstreams["kangentic"].App.(*apps.Kangentic).ProjectDir; got != project || !slices.Contains(p.Reach.Read, project) {
		t.Errorf("got %s, reaching %v", got, p.Reach)
	}
}
