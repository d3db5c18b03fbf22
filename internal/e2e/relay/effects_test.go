package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestARefusalIsAResultThatTheModelCanRead(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	s := harness.Start(t, withPolicy(app.config(), `package postern.request
		deny contains {"rule": "no-drop", "message": "Tables stay."} if input.action.arguments.text == "drop"
		deny contains {"rule": "no-ping", "message": "No pings."} if input.method == "ping"
		limit contains {"rule": "euros", "key": "all", "max": 5, "per": "1h", "cost": input.action.arguments.euros} if input.action.name == "write"`))
	for _, revision := range harness.Revisions {
		client := newRawClient(t, s, revision)
		got := client.call("read", `{"text":"drop"}`)
		equal(t, "the refusal", fmt.Sprint(got.Status, got.result.True("isError"), " ", got.rule(), " ", got.text()), "200 true no-drop Tables stay.")
		contains(t, got.Body, `"id":1,`)
		event := lastCall(s)
		equal(t, "the record", event.Text("outcome")+event.Text("rules")+event.Text("arguments")+event.Text("protocol"), `denied["no-drop"]{"text":"drop"}`+revision)
		contains(t, got.Body, `"call_id":"`+event.Text("call_id")+`"`)
		equal(t, "a limit whose cost is undefined", client.call("write", `{}`).rule(), "policy-error")
	}
	equal(t, "calls at the app", len(app.calls("tools/call")), 0)
	client := newRawClient(t, s, harness.Revision2025)
	ping := client.ask("ping", `{}`)
	equal(t, "another method's refusal", fmt.Sprint(ping.Status, " ", ping.code(), " ", ping.rule()), "200 -31403 no-ping")
	equal(t, "the allowed twin", client.call("write", `{"text":"keep","euros":4.5}`).text(), "done")
	equal(t, "its start event", s.Audit("start")[0].Text("call_id"), lastCall(s).Text("call_id"))
	over := client.call("write", `{"euros":0.51}`)
	equal(t, "over the limit", over.rule(), "euros")
	contains(t, over.Body, `"retry_after":3`)
	equal(t, "calls at the app", len(app.calls("tools/call")), 1)
}

func TestSecretsAreMaskedWhereverTheyTravel(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("tools/call", func(c *rawCall) {
		c.event(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"SEKRET-01 LATE-01"}}`)
		if c.params.String("name") == "write" {
			c.event(`{"jsonrpc":"2.0","id":` + c.id + `,"error":{"code":1,"message":"SEKRET-02","data":{"iban":"DE02"}}}`)
			return
		}
		c.event(`{"jsonrpc":"2.0","extra":"SEKRET-03","id":` + c.id + `,"result":{"content":[{"type":"text","text":"clean"},
			{"type":"resource","resource":{"uri":"a:b","text":"\u0053EKRET-04 LATE-02"}},{"type":"text","text":"{\"iban\":\"DE05\"}"}],
			"structuredContent":{"messages":[{"threadId":"42","text":"mine"},{"threadId":"43","text":"theirs"}]}}}`)
	})
	s := harness.Start(t, harness.Options{Config: app.config(), Files: map[string]string{
		"policy/request.rego": "package postern.request\nmask contains {\"pattern\": `SEKRET-[0-9]+`}\nmask contains {\"path\": [\"iban\"]}",
		"policy/response.rego": `package postern.response
			mask contains {"pattern": "LATE-[0-9]+"}
			filter contains {"path": ["messages"], "field": "threadId", "keep": ["42"]}`,
	}})
	for _, revision := range harness.Revisions {
		client := newRawClient(t, s, revision)
		params := `{"name":"%s","arguments":{"text":"SEKRET-06 LATE-03","iban":"DE07"},"_meta":{"io.modelcontextprotocol/logLevel":"debug"}}`
		result, failure := client.ask("tools/call", fmt.Sprintf(params, "read")), client.ask("tools/call", fmt.Sprintf(params, "write"))
		contains(t, result.Body, "clean", "mine", "notifications/message", "[postern:redacted] [postern:redacted]")
		equal(t, "the error", failure.text(), "[postern:redacted]")
		lacks(t, result.Body+failure.Body, "EKRET", "LATE", "DE0", "theirs")
		contains(t, client.call("read", `{"text":["SEKRET-08"],"iban":"DE09"}`).text(), "inputSchema")
		client.call("unknown", `{"iban":"DE10"}`)
	}
	contains(t, app.calls("tools/call")[0].body, "SEKRET-06")
	lacks(t, auditText(s)+s.Log(), "SEKRET", "DE0", "DE10")
	lacks(t, fmt.Sprint(s.Audit("call")), "LATE")
}

func TestWhatIsHiddenAnswersAsWhatIsUnknown(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("tools/list", func(c *rawCall) {
		if c.params.String("cursor") == "" {
			c.result(`{"tools":[{"name":"open1"},{"name":"secret1"}],"nextCursor":"two"}`)
		} else {
			c.result(`{"tools":[{"name":"secret2"},{"name":"open2"}]}`)
		}
	})
	app.answer("prompts/list", `{"prompts":[{"name":"open1"},{"name":"secret1"}]}`)
	app.answer("resources/list", `{"resources":[{"name":"open","uri":"x://open1"},{"name":"secret","uri":"x://secret1"}]}`)
	app.answer("resources/templates/list", `{"resourceTemplates":[{"name":"secret","uriTemplate":"y://secret{n}"}]}`)
	app.answer("prompts/get", `{"messages":[]}`)
	app.answer("completion/complete", `{"completion":{"values":[]}}`)
	app.handle("resources/read", func(c *rawCall) {
		if strings.Contains(c.params.String("uri"), "absent") {
			c.json(`{"jsonrpc":"2.0","id":` + c.id + `,"error":{"code":-32002,"message":"in the app's own words"}}`)
		} else {
			c.result(`{"contents":[]}`)
		}
	})
	s := harness.Start(t, withPolicy(app.config(), "package postern.list\nhide if startswith(input.item.name, \"secret\")"))
	uses := map[string]string{
		`{"name":"%s2"}`: "tools/call", `{"name":"%s1"}`: "prompts/get", `{"uri":"x://%s1"}`: "resources/read", `{"uri":"y://%s7"}`: "resources/read",
		`{"ref":{"type":"ref/prompt","name":"%s1"},"argument":{"name":"a","value":""}}`: "completion/complete",
	}
	for _, revision := range harness.Revisions {
		client := newRawClient(t, s, revision)
		pages := []answer{client.ask("tools/list", `{}`), client.ask("tools/list", `{"cursor":"two"}`), client.ask("prompts/list", `{}`), client.ask("resources/list", `{}`)}
		contains(t, pages[0].Body, `"nextCursor":"two"`)
		for _, page := range pages {
			contains(t, page.Body, "open")
			lacks(t, page.Body, "secret")
			if revision == harness.Revision2026 {
				equal(t, "cacheScope", page.result.String("cacheScope"), "private")
			}
		}
		contains(t, client.ask("resources/templates/list", `{}`).Body, `"resourceTemplates":[]`)
		for params, method := range uses {
			hidden, unknown := client.ask(method, fmt.Sprintf(params, "secret")), client.ask(method, fmt.Sprintf(params, "absent"))
			equal(t, method+" of something hidden", strings.ReplaceAll(hidden.Body, "secret", "absent"), unknown.Body)
			if hidden.error == nil || hidden.Status != http.StatusOK || unknown.Status != http.StatusOK {
				t.Errorf("%s: %d %s", method, hidden.Status, hidden.Body)
			}
			if open := client.ask(method, fmt.Sprintf(params, "open")); open.result == nil {
				t.Errorf("%s of the visible twin: %s", method, open.Body)
			}
		}
	}
	for _, method := range uses {
		for _, c := range app.calls(method) {
			lacks(t, c.body, "secret")
		}
	}
}

func TestAMarkIsSetBeforeTheResultAndLastsARestart(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("tools/call", func(c *rawCall) { c.result(textResult(c.params.Object("arguments").String("text"))) })
	s := harness.Start(t, harness.Options{Config: app.config(), Files: map[string]string{
		"policy/request.rego": `package postern.request
			deny contains {"rule": "tainted", "message": "No."} if { input.action.name == "write"; "untrusted" in input.caller.marks }`,
		"policy/response.rego": `package postern.response
			mark contains {"name": "untrusted", "for": "1h"} if input.result.content[0].text == "stranger"
			deny contains {"rule": "poison", "message": "Withheld."} if input.result.content[0].text == "venom"`,
	}})
	client := newRawClient(t, s, harness.Revision2025)
	withheld := client.call("write", `{"text":"venom"}`)
	equal(t, "a denied result", withheld.rule(), "poison")
	contains(t, withheld.text(), "The call has run")
	lacks(t, withheld.Body, "venom")
	equal(t, "before the mark", client.call("write", `{"text":"ok"}`).text(), "ok")
	client.call("read", `{"text":"stranger"}`)
	equal(t, "after the mark", client.call("write", `{}`).rule(), "tainted")
	s.Restart()
	equal(t, "after a restart, in the same session", client.call("write", `{}`).rule(), "tainted")
	equal(t, "calls at the app", len(app.calls("tools/call")), 3)
	equal(t, "another caller", newRawClient(t, s, harness.Revision2025, bearer(s.Token("other"))).call("write", `{"text":"ok"}`).text(), "ok")
}

func TestARequiredFilterRefusesAResultOfAnotherShape(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	s := harness.Start(t, withPolicy(app.config(), `package postern.request
		filter contains {"path": ["rows"], "field": "owner", "keep": ["me"], "required": true} if input.action.name == "read"`))
	client := newRawClient(t, s, harness.Revision2026)
	app.answer("tools/call", textResult(`{"items":[{"owner":"you"}]}`))
	got := client.call("read", `{}`)
	equal(t, "the rule", got.rule(), "filter")
	lacks(t, got.Body, "you")
	app.answer("tools/call", textResult(`{"rows":[{"owner":"you"},{"owner":"me"}]}`))
	equal(t, "the rows", client.call("read", `{}`).text(), `{"rows":[{"owner":"me"}]}`)
}

func TestSamplingIsRefusedUnlessSwitchedOn(t *testing.T) {
	t.Parallel()
	for _, on := range []bool{false, true} {
		app := newRawApp(t)
		replies := make(chan string, 1)
		app.handle("", func(c *rawCall) { replies <- c.body })
		app.handle("tools/call", func(c *rawCall) {
			c.event(`{"jsonrpc":"2.0","id":7,"method":"sampling/createMessage","params":{"messages":[],"maxTokens":1}}`)
			c.event(c.response(textResult(<-replies)))
		})
		s := harness.Start(t, harness.Options{Config: app.config() + fmt.Sprintf("policy: {settings: {sampling: %v}}", on)})
		client := newRawClient(t, s, harness.Revision2025)
		events := client.open("tools/call", `{"name":"read"}`)
		if on {
			client.post(`{"jsonrpc":"2.0","id":` + string(events.until("sampling/createMessage").ID) + `,"result":{"model":"sampled"}}`)
			contains(t, events.rest(), `\"id\":7`, "sampled")
			continue
		}
		rest := events.rest()
		contains(t, rest, `\"id\":7`, "policy.settings.sampling")
		lacks(t, rest, "sampling/createMessage")
		equal(t, "the rules", lastCall(s).Text("rules"), `["sampling"]`)
	}
}

func TestMirroredArgumentsAreCheckedAndPassedOn(t *testing.T) {
	t.Parallel()
	server := newServer()
	server.AddTool(&mcp.Tool{Name: "where", InputSchema: json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)},
		func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return say(r.Extra.Header.Get("Mcp-Param-Region")), nil
		})
	s := harness.Start(t, harness.Options{Config: upstreamsOf(harness.Serve(t, only2026(server)))})
	modern := newRawClient(t, s, harness.Revision2026)
	equal(t, "without the header", modern.call("where", `{"region":"eu"}`).code(), "-32020")
	equal(t, "with another value", modern.call("where", `{"region":"eu"}`, "Mcp-Param-Region: us").code(), "-32020")
	equal(t, "with its value", modern.call("where", `{"region":"eu"}`, "Mcp-Param-Region: eu").text(), "eu")
	equal(t, "from a 2025 client", newRawClient(t, s, harness.Revision2025).call("where", `{"region":"süd"}`).text(), wire.EncodeHeader("süd"))
}
