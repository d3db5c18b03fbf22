package proxy_test

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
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

func TestAllowedCallsThatReachNoAppAreSummedToo(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := searchedApp("app", "")
		app.handle("tools/call", func(c *appCall) { c.err = upstream.ErrNotSent })
		s := start(t, setup{}, app)
		client := s.connect(wire.Modern)
		s.sums.Store(true)
		equal(t, "found", client.search("app_search", "getNote"), "getNote@app_read")
		client.call("getNote", `{}`)
		equal(t, "sums", len(s.audit("sum")), 2)
		client.call("createNote", `{}`)
		equal(t, "the end of a call whose start is on record", lastCall(s).Text("tool")+" "+lastCall(s).Text("outcome"), "createNote error")
	})
}

func TestCallsOfAnAppThatIsDownMeetTheRateLimit(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/call", func(c *appCall) { c.err = upstream.ErrNotSent })
		s := start(t, setup{settings: `{"calls_per_minute":3,"caps":[{"name":"one","tools":["write"],"max":1,"per":"1h"}]}`}, app)
		client := s.connect(wire.Modern)
		for range 3 {
			equal(t, "within the rate", client.call("write", `{}`).rule(), "")
		}
		equal(t, "past it", client.call("write", `{}`).rule(), "calls-per-minute")
		equal(t, "starts", len(s.audit("start")), 3)
	})
}

func TestABrokenAuditLogLetsNoCallerFillTheServiceLog(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := start(t, setup{}, newApp())
		client := s.connect(wire.Modern)
		s.sums.Store(true)
		s.auditFails.Store(true)
		for range 20 {
			equal(t, "the call", client.call("write", `{}`).rule(), "audit-error")
		}
		equal(t, "lines", strings.Count(s.logText(), "missing from the audit log"), 0)
	})
}
