package proxy_test

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

var madeUpKey = "ghp_" + strings.Repeat("a1", 18)

func TestACredentialOnItsWayOut(t *testing.T) {
	leak := `{"text":"use ` + madeUpKey + `"}`
	for action, want := range map[string]struct {
		calls int
		rules string
	}{"allow": {1, `[]`}, "record": {1, `["outgoing-secret"]`}, "deny": {0, `["outgoing-secret"]`}} {
		t.Run(action, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				app := newApp()
				s := start(t, setup{settings: `{"outgoing_secrets":"` + action + `"}`}, app)
				client := s.connect(revisions[0])
				lacks(t, client.call("read", leak).Body, madeUpKey)
				equal(t, "calls at the app", len(app.calls("tools/call")), want.calls)
				equal(t, "the rules", lastCall(s).Text("rules"), want.rules)
				equal(t, "the secrets", lastCall(s).Text("secrets"), `[{"kind":"github","argument":"text"}]`)
				lacks(t, auditText(s), madeUpKey)

				equal(t, "the twin", client.call("read", `{"text":"password: ${DB_PASSWORD}"}`).text(), "done")
				equal(t, "the twin's rules", lastCall(s).Text("rules"), `[]`)
			})
		})
	}
}

func TestArgumentsThatTakeACredentialAreExempt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		// Lifting the masks does not lift the guard.
		s := start(t, setup{settings: `{"outgoing_secrets":"deny","masks":{"defaults":false},
			"secret_arguments":[{"tools":["write"],"arguments":["logins"]}]}`}, app)
		client := s.connect(revisions[0])
		const login = `"logins":[{"password":"hunter2"}]`
		contains(t, client.call("read", `{`+login+`}`).text(), `password in "logins.password"`)
		equal(t, "another argument", client.call("write", `{`+login+`,"text":"`+madeUpKey+`"}`).rule(), "outgoing-secret")
		refused := client.call("write", `{"`+madeUpKey+`":1}`)
		equal(t, "a key", refused.rule(), "outgoing-secret")
		lacks(t, refused.Body, madeUpKey)
		equal(t, "calls at the app", len(app.calls("tools/call")), 0)
		equal(t, "the exempt call", client.call("write", `{`+login+`}`).text(), "done")
	})
}

func TestAnApproverSeesTheRecipientAndNoCredential(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, setup{settings: `{"outgoing_secrets":"hold","masks":{"personal":["email"]}}`}, app)
		held := s.connect(revisions[0]).open("tools/call", `{"name":"write","arguments":{"text":"`+madeUpKey+`","to":"ann@example.com"}}`)
		hold, err := s.approvals.Get(t.Context(), onlyHold(s))
		must(t, err)
		equal(t, "what the approver sees", string(hold.Arguments), `{"text":"`+wire.Placeholder+`","to":"ann@example.com"}`)
		equal(t, "calls at the app", len(app.calls("tools/call")), 0)
		approve(s)
		equal(t, "the answer", held.answer().text(), "done")
		contains(t, app.calls("tools/call")[0].body, madeUpKey)
		lacks(t, auditText(s), madeUpKey, "ann@example.com")
	})
}

func TestTheRecordCountsWhatWasMasked(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, setup{}, app)
		client := s.connect(revisions[0])
		client.call("read", `{}`)
		lacks(t, auditText(s), "masked")
		app.answer("tools/call", textResult("password: hunter2\npwd=hunter3\n"+madeUpKey))
		client.call("read", `{}`)
		contains(t, lastCall(s).Text("masked"), `"password":2`, `"github":1`)
	})
}

func TestATeamsOwnMaskWidensTheOutputSchema(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.answer("tools/list", `{"tools":[{"name":"read","inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"n":{"type":"number"}}}}]}`)
		lacks(t, start(t, setup{}, app).connect(revisions[0]).ask("tools/list", `{}`).Body, "anyOf")
		own := withRego("package postern.response\nmask contains {\"path\": [\"n\"]} if input.tool.name == \"read\"")
		contains(t, start(t, own, app).connect(revisions[0]).ask("tools/list", `{}`).Body, `"n":{"anyOf":[{"type":"number"},{"type":"string"`)
	})
}
