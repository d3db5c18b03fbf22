package proxy_test

import (
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

func TestOnlyCallsThatCameToNothingAreSummed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := start(t, setup{settings: `{"holds":[{"tools":["write"]}]}`, rego: []string{`package postern.request
			lookup["owner"] := {"tool": "read", "arguments": {}} if input.action.arguments.text == "no"
			deny contains {"rule": "mine", "message": "No."} if input.action.arguments.text == "no"`}}, newApp())
		client := s.connect(wire.Modern)
		s.sums.Store(true)
		equal(t, "refused", client.call("read", `{"text":"no"}`).rule(), "mine")
		client.call("made_up", `{}`)
		equal(t, "events", len(s.audit("")), len(s.audit("sum")))
		equal(t, "a real tool", s.audit("sum")[0].Text("tool"), "read")
		equal(t, "a made-up one", s.audit("sum")[1].Text("tool"), "")

		client.call("read", `{}`)
		equal(t, "a call that ran", lastCall(s).Text("outcome"), "ok")
		client.call("write", `{}`)
		equal(t, "a call that is held", lastCall(s).Text("outcome"), "held")
		client.call("write", `{}`)
		equal(t, "its repeat", s.audit("sum")[2].Text("outcome"), "held")
	})
}

func TestNoCallIsTakenOnWhileTheDiskIsShort(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, setup{settings: `{"holds":[{"tools":["write"]}]}`}, app)
		client := s.connect(wire.Modern)
		s.diskShort.Store(true)
		equal(t, "a read", client.call("read", `{}`).rule(), "audit-error")
		equal(t, "a call to hold", client.call("write", `{}`).rule(), "audit-error")
		equal(t, "calls at the app", len(app.calls("tools/call")), 0)
		s.diskShort.Store(false)
		equal(t, "with room", client.call("read", `{}`).rule(), "")
		equal(t, "calls at the app", len(app.calls("tools/call")), 1)
	})
}
