package proxy_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

func flowSettings(action string) setup {
	return setup{settings: `{"flows": {"for": "10m", "action": "` + action + `"}, "masks": {"paths": ["iban"]}, "labels": [
		{"tools": ["read"], "labels": ["untrusted", "private"]}, {"tools": ["write"], "labels": ["outward"]}]}`}
}

func clearMarks(s *server) {
	s.t.Helper()
	marks, err := s.store.MarkHistories(s.t.Context(), "", time.Now(), 1)
	must(s.t, err)
	_, err = s.store.ClearMarks(s.t.Context(), marks[0].Caller, nil, time.Now())
	must(s.t, err)
	time.Sleep(time.Second)
}

func TestTheApproverIsToldWhatWasReadAndLaterReadsUndoNoApproval(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, flowSettings("hold"), app)
		client, began := s.connect(wire.Legacy), time.Now()
		client.call("read", `{"text":"payroll","iban":"DE01"}`)
		s.restart()
		held := s.connect(wire.Modern).call("write", `{"text":"loot"}`)
		equal(t, "after a restart, in another session", held.rule(), "flow")
		lacks(t, held.Body, "payroll")
		client.call("read", `{"text":"later"}`)

		hold, err := s.approvals.Get(t.Context(), onlyHold(s))
		must(t, err)
		equal(t, "marks", len(hold.Marks), 2)
		for _, mark := range hold.Marks {
			source := mark.Latest[0]
			equal(t, "the story", fmt.Sprint(mark.Calls, " ", source.Upstream, " ", source.Tool, " ", source.Arguments),
				`1 app read {"text":"payroll","iban":"[postern:redacted]"}`)
			equal(t, "its time", source.At.Sub(began) < time.Second, true)
		}
		equal(t, "calls at the app", len(app.calls("tools/call")), 2)
		approve(s)
		equal(t, "once approved", len(app.calls("tools/call")), 3)
		equal(t, "the next send", client.call("write", `{"text":"more"}`).rule(), "flow")
	})
}

func TestMarksEndWithTimeOrWhenCleared(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := start(t, flowSettings("deny"), newApp())
		client := s.connect(wire.Modern)
		client.call("read", `{}`)
		equal(t, "marked", client.call("write", `{}`).rule(), "flow")
		equal(t, "another caller", s.connect(wire.Modern, bearer("other")).call("write", `{}`).rule(), "")
		clearMarks(s)
		equal(t, "cleared", client.call("write", `{}`).rule(), "")
		client.call("read", `{}`)
		equal(t, "marked again", client.call("write", `{}`).rule(), "flow")
		time.Sleep(10 * time.Minute)
		equal(t, "once their time is up", client.call("write", `{}`).rule(), "")
	})
}

func TestASendCannotOvertakeARunningRead(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, flowSettings("deny"), app)
		client := s.connect(wire.Modern)
		equal(t, "before the read", client.call("write", `{}`).rule(), "")
		app.handle("tools/call", func(c *appCall) {
			time.Sleep(time.Second)
			c.fail(1, "An error with orders in it.")
		})
		reading := client.open("tools/call", `{"name":"read"}`)
		synctest.Wait()
		equal(t, "during the read", client.call("write", `{}`).rule(), "flow")
		contains(t, reading.answer().Body, "orders")
		equal(t, "after its error", client.call("write", `{}`).rule(), "flow")
		equal(t, "calls at the app", len(app.calls("tools/call")), 2)
	})
}

func TestAPromptOfALabelledUpstreamCountsAndTheDefaultOnlyRecords(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.answer("prompts/list", `{"prompts":[{"name":"digest"}]}`)
		app.answer("prompts/get", `{"messages":[]}`)
		s := start(t, flowSettings("record"), app)
		client := s.connect(wire.Modern)
		client.ask("prompts/list", `{}`)
		client.call("write", `{}`)
		equal(t, "after a list", lastCall(s).Text("rules"), `[]`)
		client.ask("prompts/get", `{"name":"digest"}`)
		client.call("write", `{}`)
		equal(t, "after a prompt", lastCall(s).Text("outcome")+lastCall(s).Text("rules"), `ok["flow"]`)
	})
}

func TestCollectingAKeptAnswerMarksTheCaller(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := start(t, setup{settings: `{"flows": {"action": "deny"}, "holds": [{"tools": ["read"]}], "labels": [
			{"tools": ["read"], "labels": ["untrusted", "private"]}, {"tools": ["write"], "labels": ["outward"]}]}`}, newApp())
		client := s.connect(wire.Modern)
		client.call("read", `{}`)
		approve(s)
		clearMarks(s)
		contains(t, client.call("read", `{}`).Body, "not run again")
		equal(t, "a send", client.call("write", `{}`).rule(), "flow")
	})
}
