package relay

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

// namedServer has tools that answer with their server's name and their own.
func namedServer(name string, options mcp.ServerOptions, tools ...string) *server {
	s := &server{Server: mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, &options)}
	for _, tool := range tools {
		s.tool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return say(name + " " + tool), nil
		})
	}
	return s
}

func TestMergedListsPromptsResourcesAndInstructions(t *testing.T) {
	t.Parallel()
	complete := func(_ context.Context, r *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
		return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{r.Params.Ref.Name + r.Params.Ref.URI}}}, nil
	}
	a := namedServer("a", mcp.ServerOptions{Instructions: "Use a."}, "zebra", "shared")
	b := namedServer("b", mcp.ServerOptions{}, "apple", "shared")
	c := namedServer("c", mcp.ServerOptions{Instructions: "Use c.", CompletionHandler: complete}, "shared")
	a.resource("a://one")
	c.AddResourceTemplate(&mcp.ResourceTemplate{Name: "any", URITemplate: "c://{id}"}, readURI)
	c.AddPrompt(&mcp.Prompt{Name: "plan"}, func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: r.Params.Name}, nil
	})
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf(`upstreams:
		  c: {type: mcp, url: %q, prefix: c_}
		  b: {type: mcp, url: %q}
		  a: {type: mcp, url: %q}`, harness.Serve(t, only2025(c)), harness.Serve(t, only2026(b)), harness.Serve(t, only2025(a)))})
	for _, revision := range harness.Revisions {
		session, client := s.Connect(harness.Client{Revision: revision}), newRawClient(t, s, revision)
		equal(t, "the tools", fmt.Sprint(harness.Tools(t, session)), "[zebra apple c_shared]")
		equal(t, "the instructions", session.InitializeResult().Instructions, "# a\n\nUse a.\n\n# c (the names of its tools start with c_)\n\nUse c.")
		equal(t, "a prefixed call", client.call("c_shared", `{}`).text(), "c shared")
		equal(t, "the audited name", lastCall(s).Text("tool"), "shared")
		equal(t, "a shared name", client.call("shared", `{}`).text(), `Unknown tool: "shared"`)
		equal(t, "at its own address", newRawClientAt(t, s, "/mcp/b", revision).call("shared", `{}`).text(), "b shared")
		contains(t, client.ask("prompts/list", `{}`).Body, `"name":"c_plan"`)
		contains(t, client.ask("prompts/get", `{"name":"c_plan"}`).Body, `"description":"plan"`)
		contains(t, client.ask("completion/complete", `{"ref":{"type":"ref/prompt","name":"c_plan"},"argument":{"name":"a","value":""}}`).Body, `["plan"]`)
		contains(t, client.ask("completion/complete", `{"ref":{"type":"ref/resource","uri":"c://{id}"},"argument":{"name":"id","value":""}}`).Body, `["c://{id}"]`)
		contains(t, client.ask("resources/read", `{"uri":"a://one"}`).Body, "read a://one")
		contains(t, client.ask("resources/read", `{"uri":"c://7"}`).Body, "read c://7")
		equal(t, "nobody's resource", client.ask("resources/read", `{"uri":"d://7"}`).text(), "Resource not found")
	}
	equal(t, "warnings of the shared name", strings.Count(s.Log(), "name=shared upstreams=a,b"), 1)
}

func TestMergedPagesReachEveryVisibleTool(t *testing.T) {
	t.Parallel()
	var names []string
	for i := range 700 {
		names = append(names, fmt.Sprintf("t%03d", i))
	}
	url := harness.Serve(t, only2026(namedServer("many", mcp.ServerOptions{PageSize: 300}, names...)))
	s := harness.Start(t, withPolicy(fmt.Sprintf(`upstreams:
		  a: {type: mcp, url: %q, prefix: a_}
		  b: {type: mcp, url: %[1]q, prefix: b_}`, url), "package postern.list\nhide if input.item.name == \"t650\""))
	client := newRawClient(t, s, harness.Revision2026)
	var listed []string
	// An upstream that is slow, as any is on a busy machine, is left out of a list.
	harness.Eventually(t, "a list of both", func() bool {
		listed = harness.Tools(t, s.Connect(harness.Client{}))
		return len(listed) >= 1398
	})
	if len(slices.Compact(listed)) != 1398 || !slices.IsSorted(listed) || slices.Contains(listed, "b_t650") {
		t.Errorf("%d tools, from %s to %s", len(listed), listed[0], listed[len(listed)-1])
	}
	equal(t, "a tool of the last page", client.call("b_t699", `{}`).text(), "many t699")
	equal(t, "a made-up cursor", client.ask("tools/list", `{"cursor":"!"}`).code(), "-32602")
}

func TestPrefixedNamesFitEveryClient(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	long := strings.Repeat("long", 30)
	own := []string{"a.b", "a_b", "a/b", "größe", long + "1", long + "2"}
	app.answer("tools/list", `{"tools":[{"name":"`+strings.Join(own, `"},{"name":"`)+`"}]}`)
	app.handle("tools/call", func(c *rawCall) { c.result(textResult(c.params.String("name"))) })
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("upstreams:\n  app: {type: mcp, url: %q, prefix: files_}", app.url)})
	session := s.Connect(harness.Client{})
	listed := harness.Tools(t, session)
	equal(t, "the number of tools", len(listed), len(own))
	for i, name := range listed {
		if !regexp.MustCompile(`^files_[a-zA-Z0-9_-]{1,42}$`).MatchString(name) {
			t.Errorf("%q is listed as %q", own[i], name)
		}
		equal(t, "the name that the app saw", harness.Text(harness.Call(t, session, name, nil)), own[i])
	}
	equal(t, "a name without its prefix", newRawClient(t, s, harness.Revision2026).call("a_b", `{}`).code(), "-32602")
}

func TestADeadOrSlowUpstreamCostsOnlyItsOwnTools(t *testing.T) {
	t.Parallel()
	for _, revision := range harness.Revisions {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			dead, slow := newMovableApp(t), newRawApp(t)
			slow.handle("tools/list", func(c *rawCall) { <-c.request.Context().Done() })
			s := harness.Start(t, harness.Options{Config: harness.NewApp(t).Config() + fmt.Sprintf(`
				  dead: {type: mcp, url: %q}
				  slow: {type: mcp, url: %q}`, dead.url(), slow.url)})
			changed := make(chan struct{}, 100)
			session := s.Connect(harness.Client{Revision: revision, Options: &mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
			}})
			equal(t, "the tools", fmt.Sprint(harness.Tools(t, session)), "[echo]")
			equal(t, "a call", harness.Text(harness.Call(t, session, "echo", `{"text":"hi"}`)), "hi")
			dead.start(only2025(namedServer("back", mcp.ServerOptions{}, "risen")))
			harness.Eventually(t, "a list-changed notice", func() bool { return len(changed) > 0 })
			equal(t, "its tool", harness.Text(harness.Call(t, session, "risen", nil)), "back risen")
			dead.stop()
			contains(t, harness.Text(harness.Call(t, session, "risen", nil)), `"dead"`, "cannot be reached")
		})
	}
}

func TestACallerThatPolicyShutsOutIsToldSoAtTheMergedAddress(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	s := harness.Start(t, withPolicy(app.config()+fmt.Sprintf("  two: {type: mcp, url: %q, prefix: two_}", app.url), `package postern.request
		deny contains {"rule": "out", "message": "Out."} if input.caller.id == "token:out"`))
	out := newRawClient(t, s, harness.Revision2026, bearer(s.Token("out")))
	equal(t, "discover", out.ask("server/discover", `{}`).rule(), "out")
	equal(t, "the list", out.ask("tools/list", `{}`).rule(), "out")
	contains(t, newRawClient(t, s, harness.Revision2026).ask("tools/list", `{}`).Body, "two_read")
}
