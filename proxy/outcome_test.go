package proxy_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/dispatch"
	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/upstream"
)

func TestEachEndOfACallHasItsOutcome(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, withRego(`package postern.request
			deny contains {"rule": "no", "message": "No."} if input.action.arguments.text == "no"`, `package postern.response
			deny contains {"rule": "poison", "message": "Withheld."} if input.result.content[0].text == "venom"`), app)
		for name, c := range map[string]struct {
			text string
			app  func(*appCall)
			want string
		}{
			"an answer":     {"", func(c *appCall) { c.result(textResult("done")) }, "answered ok"},
			"an error":      {"", func(c *appCall) { c.fail(1, "no") }, "answered error"},
			"a duplicate":   {"", func(c *appCall) { c.result(`{"_meta":{"postern/report":{"duplicate":true}}}`) }, "answered duplicate"},
			"a refusal":     {"no", nil, "denied denied"},
			"a lost answer": {"", func(*appCall) {}, "unknown unknown"},
			"a timeout":     {"", (*appCall).hang, "unknown unknown"},
			"no connection": {"", func(c *appCall) { c.err = upstream.ErrNotSent }, "not_sent error"},
			"a withholding": {"", func(c *appCall) { c.result(textResult("venom")) }, "unknown denied"},
		} {
			app.handle("tools/call", c.app)
			out := s.Do(t.Context(), dispatch.Request{
				Upstream: "app", Tool: "write", Arguments: []byte(`{"text":"` + c.text + `"}`), Caller: policy.Caller{ID: "me", Scopes: []string{"mcp:write"}},
			})
			equal(t, name, string(out.Status)+" "+lastCall(s).Text("outcome"), c.want)
			equal(t, name+": the observer's", s.summaries[len(s.summaries)-1].Outcome, lastCall(s).Text("outcome"))
		}
	})
}

func TestACallThatNeverLeftCostsNoLimit(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, withRego("package postern.request\n"+`limit contains {"rule": "one", "key": "all", "max": 1} if input.action.name == "write"`), app)
		client := s.connect(wire.Legacy)
		app.handle("tools/call", func(c *appCall) { c.err = upstream.ErrSessionLost })
		equal(t, "a lost session", client.call("write", `{}`).Status, http.StatusNotFound)
		app.handle("tools/call", func(c *appCall) { c.err = &upstream.BusyError{Err: upstream.ErrNotSent, Wait: time.Minute} })
		contains(t, client.call("write", `{}`).Body, "Try again in 1m0s", `"postern/failure":{"retry_after":60}`)
		app.answer("tools/call", textResult("done"))
		s.auditFails.Store(true)
		equal(t, "an unrecorded call", client.call("write", `{}`).rule(), "audit-error")
		equal(t, "a read after it", client.call("read", `{}`).rule(), "audit-error")
		equal(t, "calls at the app", len(app.calls("tools/call")), 2)
		s.auditFails.Store(false)
		equal(t, "the first that leaves", client.call("write", `{}`).text(), "done")
		equal(t, "the second", client.call("write", `{}`).rule(), "one")
	})
}

func TestAnAnswerThatCannotBeRecordedIsWithheld(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, setup{}, app)
		app.handle("tools/call", func(c *appCall) {
			s.auditFails.Store(true)
			c.result(textResult("unrecorded"))
		})
		got := s.connect(wire.Modern).call("write", `{}`)
		contains(t, got.Body, "audit-error", "The call has run")
		lacks(t, got.Body, "unrecorded")
	})
}

func TestAnAppsErrorIsMaskedOrWithheldWhenPolicyFails(t *testing.T) {
	password := "hunter2" + "-of-the-db"
	for name, c := range map[string]struct{ rule, shows string }{
		"a limit":             {`limit contains {"rule": "team", "key": input.caller.attributes.team, "max": 5}`, "cannot open postgres://"},
		"a mask":              {`mask contains {"pattern": sprintf("%v", [to_number(input.caller.id)])}`, "left out"},
		"a mask of this call": {`mask contains {"pattern": sprintf("%v", [to_number(input.tool.name)])} if input.method == "tools/call"`, "left out"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				app := newApp()
				app.handle("tools/list", func(c *appCall) {
					// A cause that is cut before it is masked would leave half a URL, which no mask knows.
					c.fail(-32603, strings.Repeat(".", 250)+" cannot open postgres://app:"+password+"@db.example/app")
				})
				s := start(t, withRego("package postern.request\n"+c.rule), app)
				got := s.connect(wire.Modern).call("read", `{}`)
				_, probed := s.Probe(t.Context(), "app")
				contains(t, got.text(), `The upstream "app" failed`, c.shows)
				lacks(t, got.Body+auditText(s)+s.logText()+probed.Error(), "hunter2")
			})
		})
	}
}

func TestACauseOfPolicysOwnIsMasked(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := start(t, setup{
			rego: []string{`package postern.request
				mask contains {"pattern": "SEKRET-[0-9]+"}
				deny contains {"rule": "big", "message": "No."} if { input.action.name == "write"; to_number(input.action.arguments.text) > 5 }`},
			trial: []string{`package postern.request
				deny contains {"rule": "tried", "message": "No."} if to_number(input.action.arguments.text) > 5`},
		}, newApp())
		client := s.connect(wire.Modern)
		equal(t, "a call that fails on trial", client.call("read", `{"text":"SEKRET-2"}`).text(), "done")
		contains(t, s.audit("trial")[0].Text("error"), "to_number")
		equal(t, "a call that fails in policy", client.call("write", `{"text":"SEKRET-3"}`).rule(), "policy-error")
		contains(t, s.logText(), "to_number")
		lacks(t, auditText(s)+s.logText(), "SEKRET-")
	})
}

func TestALookUpDecidesUnmaskedAndIsRecordedMasked(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/call", func(c *appCall) {
			if text := c.params.Object("arguments").String("text"); text == "fail" {
				c.fail(1, "SEKRET-0")
			} else {
				c.result(textResult(text))
			}
		})
		s := start(t, withRego(`package postern.request
			mask contains {"pattern": "SEKRET-[0-9]+"}
			lookup["owner"] := {"tool": "read", "arguments": input.action.arguments} if input.action.name == "write"
			deny contains {"rule": "not-yours", "message": "No."} if input.facts.owner.content[0].text != "SEKRET-1"`), app)
		client := s.connect(wire.Modern)
		equal(t, "another's", client.call("write", `{"text":"SEKRET-2"}`).rule(), "not-yours")
		equal(t, "a failed look-up", client.call("write", `{"text":"fail"}`).rule(), "lookup")
		equal(t, "calls at the app, all of them look-ups", len(app.calls("tools/call")), 2)
		equal(t, "the caller's own", client.call("write", `{"text":"SEKRET-1"}`).text(), "[postern:redacted]")
		equal(t, "whom the look-up served", s.audit("lookup")[2].Text("for"), lastCall(s).Text("call_id"))
		lacks(t, auditText(s), "SEKRET")
	})
}
