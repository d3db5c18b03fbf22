package flows

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/policy"
)

// probe is a team's rule that shows what the shipped libraries make of a call.
const probe = `package postern.request

import data.postern.lib

record contains {"rule": "known", "message": ""} if lib.servers.known

record contains {"rule": label, "message": ""} if some label in lib.labels.given

record contains {"rule": "audience", "message": ""} if data.postern.profile[input.upstream.profile].audience
`

type prober struct{ set *policy.Set }

func newProber(t *testing.T) prober {
	file := filepath.Join(t.TempDir(), "probe.rego")
	must(t, os.WriteFile(file, []byte(probe), 0o600))
	engine, err := policy.Load(policy.Options{Paths: []string{file}})
	must(t, err)
	return prober{engine.Current()}
}

// facts returns a call's risk, its labels, the rules that refuse it, and the probe's other words.
func (p prober) facts(t *testing.T, profile, tool, arguments string) []string {
	t.Helper()
	in := &policy.RequestInput{
		Method: "tools/call", Action: policy.Action{Name: tool, Arguments: json.RawMessage(arguments)}, Tool: policy.Tool{Name: tool},
		Upstream: policy.Upstream{Name: "app", Profile: profile}, Caller: policy.Caller{Scopes: []string{"mcp:write"}},
	}
	var err error
	in.Action, err = p.set.Action(t.Context(), in)
	must(t, err)
	decision, err := p.set.Request(t.Context(), in)
	must(t, err)
	facts := []string{in.Action.Risk}
	for _, record := range decision.Records {
		facts = append(facts, record.Rule)
	}
	for _, denial := range decision.Denials {
		facts = append(facts, denial.Rule)
	}
	return facts
}

func takes(tool *mcp.Tool, argument string) bool {
	schema, _ := tool.InputSchema.(map[string]any)
	properties, _ := schema["properties"].(map[string]any)
	return properties[argument] != nil
}

func TestProfilesFitTheRealServers(t *testing.T) {
	t.Parallel()
	p := newProber(t)
	for profile, reads := range map[string]int{
		"filesystem": 10, "memory": 3, "playwright": 20, "github": 14, "slack": 5, "notion": 14, "supabase": 19, "fetch": 1,
	} {
		t.Run(profile, func(t *testing.T) {
			var names []string
			for _, tool := range realTools(t, profile) {
				names = append(names, tool.Name)
				if p.checkTool(t, profile, tool) == policy.RiskRead {
					reads--
				}
			}
			if reads != 0 {
				t.Errorf("%d fewer tools than expected are reads", reads)
			}
			if got := policy.SuggestProfile("mcp", names); got != profile {
				t.Errorf("the suggestion is %q", got)
			}
		})
	}
}

// checkTool holds a profile to what a tool's own definition shows, and returns its risk.
func (p prober) checkTool(t *testing.T, profile string, tool *mcp.Tool) (risk string) {
	want := func(fact, arguments string) {
		t.Helper()
		if facts := p.facts(t, profile, tool.Name, arguments); !slices.Contains(facts, fact) {
			t.Errorf("%s %s is %q, want %s", tool.Name, arguments, facts, fact)
		}
	}
	want("known", `{}`)
	risk = p.facts(t, profile, tool.Name, `{}`)[0]
	// Notion marks two queries as destructive because they are POST requests.
	if tool.Annotations != nil && !tool.Annotations.ReadOnlyHint && risk == policy.RiskRead && profile != "notion" {
		t.Errorf("%s is a read, and its server says otherwise", tool.Name)
	}
	if takes(tool, "url") {
		want("outward", `{"url": "https://example.com"}`)
		want(profile+"-hosts", `{"url": "http://localhost"}`)
	}
	if takes(tool, "filename") {
		want(policy.RiskDestructive, `{"filename": "notes.md"}`)
	}
	for argument, value := range map[string]string{"path": `".env"`, "source": `".env"`, "destination": `".env"`, "paths": `[".env"]`} {
		if takes(tool, argument) && (profile == "filesystem" || argument == "paths") {
			want("filesystem-never", `{"`+argument+`": `+value+`}`)
		}
	}
	// An argument that a tool ignores must not pass for where its data goes.
	decoys := p.facts(t, profile, tool.Name, `{"owner": "a", "repo": "b", "channel_id": "C1"}`)
	if slices.Contains(decoys, "audience") && !takes(tool, "repo") && !takes(tool, "channel_id") {
		t.Errorf("%s has an audience, but takes no argument that names one", tool.Name)
	}
	return risk
}

func TestTheProfileFitsGitHubsOwnServer(t *testing.T) {
	t.Parallel()
	p := newProber(t)
	text, err := os.ReadFile("testdata/github-mcp-server.txt")
	must(t, err)
	for line := range strings.Lines(string(text)) {
		if tool := strings.Fields(line); tool[0] != "#" {
			facts := p.facts(t, "github", tool[0], `{"owner": "a", "repo": "b"}`)
			if !slices.Contains(facts, "known") || (facts[0] == "read") != (tool[1] == "read") || slices.Contains(facts, "audience") && tool[2] == "-" {
				t.Errorf("%q is %q", tool, facts)
			}
		}
	}
}
