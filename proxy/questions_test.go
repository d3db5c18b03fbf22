package proxy_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/postern-mcp/postern/internal/wire"
)

func TestOnlyTheSessionThatWasAskedAnswersOrCancels(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app, replies := newApp(), make(chan string, 1)
		app.handle("", func(c *appCall) { replies <- c.body })
		app.handle("tools/call", func(c *appCall) {
			c.event(`{"jsonrpc":"2.0","id":7,"method":"` + c.params.Object("arguments").String("text") + `","params":{}}`)
			select {
			case reply := <-replies:
				c.result(textResult(reply))
			case <-c.ctx.Done():
				c.hang()
			}
		})
		s := start(t, setup{}, app)
		mine, other := s.connect(wire.Legacy), s.connect(wire.Legacy, bearer("other"))
		const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
		asking := `{"name":"write","arguments":{"text":"elicitation/create"}}`
		call := mine.open("tools/call", asking)
		reply := `{"jsonrpc":"2.0","id":` + string(call.message("elicitation").ID) + `,"result":{"action":"accept"}}`
		equal(t, "another's answer", other.post(reply).Status, http.StatusForbidden)
		other.post(cancel)
		equal(t, "the call's end", call.ended(), false)
		mine.post(reply)
		contains(t, call.answer().text(), `"id":7`, "accept")

		call = mine.open("tools/call", asking)
		call.sofar()
		mine.post(cancel)
		contains(t, call.answer().text(), "cancelled", "may have run")

		sampling := mine.call("read", `{"text":"sampling/createMessage"}`)
		contains(t, sampling.text(), "policy.settings.sampling")
		lacks(t, sampling.Body, `"method"`)
		equal(t, "the rules", lastCall(s).Text("rules"), `["sampling"]`)

		must(t, s.policy.Reload(setup{settings: `{"sampling":true}`}.options(t)))
		call = mine.open("tools/call", `{"name":"read","arguments":{"text":"sampling/createMessage"}}`)
		mine.post(`{"jsonrpc":"2.0","id":` + string(call.message("sampling").ID) + `,"result":{"model":"sampled"}}`)
		contains(t, call.answer().text(), "sampled")
	})
}

func TestASealedDecisionResumesOnceAndOnlyItsOwnCall(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/call", func(c *appCall) {
			if state := c.params.String("requestState"); state != "" {
				c.result(textResult(state))
			} else {
				c.result(`{"resultType":"input_required","requestState":"the app's","inputRequests":{"q":{"method":"elicitation/create","params":{"message":"SEKRET-1?"}}}}`)
			}
		})
		s := start(t, withRego(`package postern.request
			mask contains {"pattern": "SEKRET-[0-9]+"}
			limit contains {"rule": "one", "key": "all", "max": 1} if input.action.name == "write"`), app)
		client := s.connect(wire.Modern)
		first := client.call("write", `{}`)
		lacks(t, first.Body, "SEKRET", "the app's")
		again := `{"name":"write","requestState":` + string(first.result.Get("requestState")) + `,"inputResponses":{}`
		equal(t, "other arguments", client.ask("tools/call", again+`,"arguments":{"text":"x"}}`).code(), "-32602")
		equal(t, "another caller", client.ask("tools/call", again+`}`, bearer("other")).code(), "-32602")
		s.restart()
		equal(t, "the second round", client.ask("tools/call", again+`}`).text(), "the app's")
		equal(t, "its call id", lastCall(s).Text("call_id"), s.audit("call")[0].Text("call_id"))
		equal(t, "a replay", client.ask("tools/call", again+`}`).rule(), "one")
		equal(t, "calls at the app", len(app.calls("tools/call")), 2)
	})
}

func TestAStreamFollowsThePolicyAndSignInInForce(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.answer("resources/list", `{"resources":[{"name":"secret","uri":"x://1"},{"name":"open","uri":"x://2"}]}`)
		s := start(t, withRego("package postern.list\nhide if input.item.name == \"secret\""), app)
		notices := s.connect(wire.Modern).open("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["x://1","x://2"]}}`)
		contains(t, notices.sofar(), `["x://2"]`)
		app.broadcast("notifications/resources/updated", `{"uri":"x://1"}`)
		app.broadcast("notifications/resources/updated", `{"uri":"x://2","note":"before","_meta":{"postern/approval":{}}}`)
		must(t, s.policy.Reload(withRego("package postern.request\nmask contains {\"pattern\": \"after\"}").options(t)))
		app.broadcast("notifications/resources/updated", `{"uri":"x://2","note":"after"}`)
		contains(t, notices.sofar(), "before", "[postern:redacted]")
		lacks(t, notices.sofar(), "x://1", "after", "postern/approval")
		s.revoked.Store(true)
		time.Sleep(2 * time.Second)
		equal(t, "the stream's end", notices.ended(), true)
	})
}

func TestSubscriptionsOutlastARestartOfPostern(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.answer("resources/subscribe", `{}`)
		app.answer("resources/unsubscribe", `{}`)
		s := start(t, setup{}, app)
		client := s.connect(wire.Legacy)
		client.ask("resources/subscribe", `{"uri":"x://kept"}`)
		client.ask("resources/subscribe", `{"uri":"x://dropped"}`)
		client.ask("resources/unsubscribe", `{"uri":"x://dropped"}`)
		s.restart()
		s.connect(wire.Legacy).listen()
		equal(t, "subscriptions after another session's stream", len(app.calls("resources/subscribe")), 2)
		client.listen()
		again := app.calls("resources/subscribe")[2:]
		if len(again) != 1 || again[0].params.String("uri") != "x://kept" {
			t.Errorf("%d subscriptions were repeated", len(again))
		}
	})
}

func TestAStreamThatPolicyHasClosedStaysClosed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		s := start(t, setup{}, app)
		notices := s.connect(wire.Legacy).listen()
		app.broadcast("notifications/message", `{"data":"before"}`)
		must(t, s.policy.Reload(setup{settings: `{"access":[{"upstreams":["app"],"callers":["token:other"]}]}`}.options(t)))
		for range 2 { // an upstream may have the next on its way already
			app.broadcast("notifications/message", `{"data":"after"}`)
		}
		contains(t, notices.sofar(), "before")
		lacks(t, notices.sofar(), "after")
	})
}
