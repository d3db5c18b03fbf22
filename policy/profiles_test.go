package policy

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestOnlyTheProfilesInUseAreCompiled(t *testing.T) {
	t.Parallel()
	options := files{}.options(t, `{"filesystem": {"never": ["*.secret"]}}`)
	options.Profiles = []string{"mcp", "playwright"} // which reads filesystem.never
	engine, err := Load(options)
	must(t, err)
	wantEqual(t, engine.Current().HasProfile("playwright"), true)
	wantEqual(t, engine.Current().HasProfile("github"), false)
	wantEqual(t, engine.Current().followedBy(engine.Current()).Revision(), engine.Current().Revision())

	must(t, engine.Reload(Options{Profiles: []string{"github"}}))
	wantEqual(t, engine.Current().HasProfile("github") && engine.Current().HasProfile("playwright"), true)

	own := inRequest(denyIf+`data.postern.lib.subjects.valid(input.action.name)`).options(t, `{"kanna": {}}`)
	own.Profiles = []string{"mcp"}
	_, err = Load(own)
	must(t, err)

	options.Profiles = []string{"mcp"}
	_, err = Load(options)
	wantError(t, err, "policy.settings.filesystem: this guards nothing", "profile: filesystem")
}

func TestSuggestProfile(t *testing.T) {
	t.Parallel()
	for tools, want := range map[string]string{
		"fetch":        "fetch",
		"search fetch": "",
		"":             "",
		"read_graph search_nodes open_nodes a_later_tool": "memory",
		"create_issue list_issues create_sprint":          "",
	} {
		wantEqual(t, SuggestProfile("mcp", strings.Fields(tools)), want)
		wantEqual(t, SuggestProfile("ours", strings.Fields(tools)), "")
	}
}

func TestAResultsOwnLabelsMarkTheCaller(t *testing.T) {
	t.Parallel()
	set := load(t, nil, "")
	for result, want := range map[string]int{
		`{"content":[],"_meta":{"ifc":{"integrity":"untrusted","confidentiality":"private"}}}`: 2,
		`{"content":[],"_meta":{"ifc":{"integrity":"trusted","confidentiality":"public"}}}`:    0,
		`{"content":[],"_meta":{"ifc":"untrusted"}}`:                                           0,
		`{"structuredContent":{"_meta":{"ifc":{"integrity":"untrusted"}}}}`:                    0,
		`["ifc"]`: 0,
	} {
		decision, err := set.Response(t.Context(), &ResponseInput{RequestInput: *call("get", `{}`), Kind: "result", Result: json.RawMessage(result)})
		must(t, err)
		wantEqual(t, len(decision.Marks), want)
	}
}

// BenchmarkProfile is what policy costs a caller who has read untrusted content from the repository acme/app.
func BenchmarkProfile(b *testing.B) {
	for _, c := range [][3]string{
		{"memory", "read_graph", `{}`},
		{"filesystem", "read_text_file", `{"path":"/srv/shared/reports/2026/summary.md"}`},
		{"fetch", "fetch", `{"url":"https://docs.example.com/guide"}`},
		{"github", "add_issue_comment", `{"owner":"acme","repo":"app","issue_number":1,"body":"Thanks."}`},
	} {
		b.Run(c[0], func(b *testing.B) {
			set, in := load(b, nil, ""), call(c[1], c[2])
			in.Upstream.Profile, in.Caller.Marks = c[0], []string{"private:docs/acme/app", "untrusted"}
			b.ReportAllocs()
			for b.Loop() {
				_, err := set.Action(b.Context(), in)
				must(b, err)
				if rules := deniedBy(decide(b, set, in)); rules != "" {
					b.Fatal(rules)
				}
			}
		})
	}
}
