package proxy_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/approval"
	"github.com/postern-mcp/postern/internal/wire"
)

const holdWrites = `{"holds":[{"tools":["write"]}]}`

// onlyHold returns the id of the one call that waits.
func onlyHold(s *server) string {
	s.t.Helper()
	synctest.Wait()
	pending, err := s.approvals.Pending(s.t.Context())
	if err != nil || len(pending) != 1 {
		s.t.Fatalf("the pending holds: %v, %v", pending, err)
	}
	return pending[0].ID
}

func approve(s *server) {
	s.t.Helper()
	_, err := s.approvals.Approve(s.t.Context(), onlyHold(s), approval.Approver{ID: "admin"})
	must(s.t, err)
	time.Sleep(2 * time.Second)
}

func TestAHeldCallRunsOnceHoweverOftenItIsRepeated(t *testing.T) {
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				app := newApp()
				s := start(t, setup{settings: holdWrites}, app)
				client := s.connect(revision)
				first := client.ask("tools/call", `{"name":"write","_meta":{"progressToken":1}}`)
				contains(t, first.Body, "Waiting for approval", "has not run")
				var repeats []*stream
				for range 5 {
					repeats = append(repeats, client.open("tools/call", `{"name":"write"}`))
				}
				synctest.Wait()
				equal(t, "calls at the app", len(app.calls("tools/call")), 0)
				approve(s)
				for _, repeat := range repeats {
					contains(t, repeat.answer().Body, "done", "not run again")
				}
				equal(t, "calls at the app", len(app.calls("tools/call")), 1)
				equal(t, "who approved it", s.audit("start")[0].Text("approved_by"), "admin")

				other := client.open("tools/call", `{"name":"write","arguments":{"text":"other"}}`)
				_, err := s.approvals.Reject(t.Context(), onlyHold(s), approval.Approver{ID: "admin"})
				must(t, err)
				contains(t, other.answer().text(), "rejected")
				equal(t, "calls at the app", len(app.calls("tools/call")), 1)
			})
		})
	}
}

func TestALimitMayAskAPerson(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, withRego("package postern.request\n"+`limit contains {"rule": "one", "key": "all", "max": 1, "over": "hold"} if input.action.name == "write"`), app)
		client := s.connect(wire.Modern)
		equal(t, "the first", client.call("write", `{}`).text(), "done")
		app.handle("tools/call", func(c *appCall) { c.fail(1, "the app's no") })
		second := client.open("tools/call", `{"name":"write"}`)
		onlyHold(s)
		equal(t, "calls at the app", len(app.calls("tools/call")), 1)
		approve(s)
		equal(t, "the second", second.answer().text(), "the app's no")
	})
}

func TestAWidgetsHeldCallRunsOnRelease(t *testing.T) {
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := start(t, setup{settings: `{"holds":[{"tools":["refresh"]}]}`}, widgetApp("charts", "c_"))
				call := s.connectAs(&client{revision: revision, capabilities: drawsWidgets}).open("tools/call", `{"name":"refresh"}`)
				approve(s)
				equal(t, "the answer", call.answer().text(), "done")
			})
		})
	}
}
