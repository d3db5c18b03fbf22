package proxy_test

import (
	"fmt"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

func TestARefusalIsAResultThatTheModelCanRead(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, withRego(`package postern.request
		deny contains {"rule": "no-drop", "message": "Tables stay."} if input.action.arguments.text == "drop"
		deny contains {"rule": "no-ping", "message": "No pings."} if input.method == "ping"
		limit contains {"rule": "euros", "key": "all", "max": 5, "per": "1h", "cost": input.action.arguments.euros} if input.action.name == "write"`), app)
		for _, revision := range revisions {
			client := s.connect(revision)
			got := client.call("read", `{"text":"drop"}`)
			equal(t, "the refusal", fmt.Sprint(got.Status, got.result.True("isError"), " ", got.rule(), " ", got.text()), "200 true no-drop Tables stay.")
			contains(t, got.Body, `"id":1,`)
			event := lastCall(s)
			equal(t, "the record", event.Text("outcome")+event.Text("rules")+event.Text("arguments")+event.Text("protocol"), `denied["no-drop"]{"text":"drop"}`+revision)
			contains(t, got.Body, `"call_id":"`+event.Text("call_id")+`"`)
			equal(t, "a limit whose cost is undefined", client.call("write", `{}`).rule(), "policy-error")
		}
		equal(t, "calls at the app", len(app.calls("tools/call")), 0)
		client := s.connect(wire.Legacy)
		ping := client.ask("ping", `{}`)
		equal(t, "another method's refusal", fmt.Sprint(ping.Status, " ", ping.code(), " ", ping.rule()), "200 -31403 no-ping")
		equal(t, "the allowed twin", client.call("write", `{"text":"keep","euros":4.5}`).text(), "done")
		equal(t, "its start event", s.audit("start")[0].Text("call_id"), lastCall(s).Text("call_id"))
		over := client.call("write", `{"euros":0.51}`)
		equal(t, "over the limit", over.rule(), "euros")
		contains(t, over.Body, `"retry_after":3`)
		equal(t, "calls at the app", len(app.calls("tools/call")), 1)
	})
}

func TestSecretsAreMaskedWhereverTheyTravel(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/call", func(c *appCall) {
			c.event(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"SEKRET-01 LATE-01"}}`)
			if c.params.String("name") == "write" {
				c.event(`{"jsonrpc":"2.0","id":` + c.id + `,"error":{"code":1,"message":"SEKRET-02","data":{"iban":"DE02"}}}`)
				return
			}
			c.event(`{"jsonrpc":"2.0","extra":"SEKRET-03","id":` + c.id + `,"result":{"content":[{"type":"text","text":"clean"},
			{"type":"resource","resource":{"uri":"a:b","text":"\u0053EKRET-04 LATE-02"}},{"type":"text","text":"{\"iban\":\"DE05\"}"}],
			"structuredContent":{"messages":[{"threadId":"42","text":"mine"},{"threadId":"43","text":"theirs"}]}}}`)
		})
		s := start(t, withRego(
			"package postern.request\nmask contains {\"pattern\": `SEKRET-[0-9]+`}\nmask contains {\"path\": [\"iban\"]}",
			`package postern.response
			mask contains {"pattern": "LATE-[0-9]+"}
			filter contains {"path": ["messages"], "field": "threadId", "keep": ["42"]}`,
		), app)
		for _, revision := range revisions {
			client := s.connect(revision)
			params := `{"name":"%s","arguments":{"text":"SEKRET-06 LATE-03","iban":"DE07"},"_meta":{"io.modelcontextprotocol/logLevel":"debug"}}`
			result, failure := client.ask("tools/call", fmt.Sprintf(params, "read")), client.ask("tools/call", fmt.Sprintf(params, "write"))
			contains(t, result.Body, "clean", "mine", "notifications/message", "[postern:redacted] [postern:redacted]")
			equal(t, "the error", failure.text(), "[postern:redacted]")
			lacks(t, result.Body+failure.Body, "EKRET", "LATE", "DE0", "theirs")
			contains(t, client.call("read", `{"text":["SEKRET-08"],"iban":"DE09"}`).text(), "inputSchema")
			client.call("unknown", `{"iban":"DE10"}`)
		}
		contains(t, app.calls("tools/call")[0].body, "SEKRET-06")
		lacks(t, auditText(s)+s.logText(), "SEKRET", "DE0", "DE10")
		lacks(t, fmt.Sprint(s.audit("call")), "LATE")
	})
}

func TestAMarkIsSetBeforeTheResultAndLastsARestart(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/call", func(c *appCall) { c.result(textResult(c.params.Object("arguments").String("text"))) })
		s := start(t, withRego(
			`package postern.request
			deny contains {"rule": "tainted", "message": "No."} if { input.action.name == "write"; "untrusted" in input.caller.marks }`,
			`package postern.response
			mark contains {"name": "untrusted", "for": "1h"} if input.result.content[0].text == "stranger"
			deny contains {"rule": "poison", "message": "Withheld."} if input.result.content[0].text == "venom"`,
		), app)
		client := s.connect(wire.Legacy)
		withheld := client.call("write", `{"text":"venom"}`)
		equal(t, "a denied result", withheld.rule(), "poison")
		contains(t, withheld.text(), "The call has run")
		lacks(t, withheld.Body, "venom")
		equal(t, "before the mark", client.call("write", `{"text":"ok"}`).text(), "ok")
		client.call("read", `{"text":"stranger"}`)
		equal(t, "after the mark", client.call("write", `{}`).rule(), "tainted")
		s.restart()
		equal(t, "after a restart, in the same session", client.call("write", `{}`).rule(), "tainted")
		equal(t, "calls at the app", len(app.calls("tools/call")), 3)
		equal(t, "another caller", s.connect(wire.Legacy, bearer("other")).call("write", `{"text":"ok"}`).text(), "ok")
	})
}

func TestARequiredFilterRefusesAResultOfAnotherShape(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, withRego(`package postern.request
		filter contains {"path": ["rows"], "field": "owner", "keep": ["me"], "required": true} if input.action.name == "read"`), app)
		client := s.connect(wire.Modern)
		app.answer("tools/call", textResult(`{"items":[{"owner":"you"}]}`))
		got := client.call("read", `{}`)
		equal(t, "the rule", got.rule(), "filter")
		lacks(t, got.Body, "you")
		app.answer("tools/call", textResult(`{"rows":[{"owner":"you"},{"owner":"me"}]}`))
		equal(t, "the rows", client.call("read", `{}`).text(), `{"rows":[{"owner":"me"}]}`)
	})
}
