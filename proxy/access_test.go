package proxy_test

import (
	"testing"
	"testing/synctest"

	"github.com/postern-mcp/postern/internal/wire"
)

func TestAnUpstreamClosesAsAWhole(t *testing.T) {
	const settings = `{
		"access": [{"upstreams": ["app"], "callers": ["token:main", "token:no-*"]}],
		"tools": [
			{"callers": ["token:main"], "deny": ["write"]},
			{"callers": ["token:no-star"], "deny": ["*"]},
			{"callers": ["token:no-allow"], "allow": []},
			{"callers": ["token:no-names"], "deny": ["read", "wr*"]},
			{"callers": ["token:no-match"], "allow": ["search"]}
		]}`
	uses := map[string]string{
		"tools/call": `{"name":"read"}`, "prompts/get": `{"name":"graph"}`, "resources/read": `{"uri":"x://graph"}`, "resources/subscribe": `{"uri":"y://graph/1"}`,
		"completion/complete": `{"ref":{"type":"ref/resource","uri":"y://graph/{id}"},"argument":{"name":"id","value":""}}`,
	}
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.answer("prompts/list", `{"prompts":[{"name":"graph"}]}`)
		app.answer("resources/list", `{"resources":[{"name":"graph","uri":"x://graph"}]}`)
		app.answer("resources/templates/list", `{"resourceTemplates":[{"name":"graph","uriTemplate":"y://graph/{id}"}]}`)
		for method := range uses {
			app.answer(method, `{}`)
		}
		s := start(t, setup{settings: settings}, app)
		for _, token := range []string{"stranger", "no-star", "no-allow", "no-names", "no-match", "main"} {
			open := token == "main"
			modern := s.connect(wire.Modern, bearer(token))
			client := modern
			if token != "stranger" { // who is refused the handshake
				client = s.connect(wire.Legacy, bearer(token))
			}
			for _, method := range []string{"prompts/list", "resources/list", "resources/templates/list"} {
				if listed := modern.ask(method, `{}`); open {
					contains(t, listed.Body, "graph")
				} else {
					lacks(t, listed.Body, "graph")
				}
			}
			for method, params := range uses {
				equal(t, token+" may use "+method, client.ask(method, params).result != nil, open)
				equal(t, method+" has reached the app", len(app.calls(method)) > 0, open)
			}
			notices := modern.open("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["x://graph"]}}`)
			synctest.Wait()
			app.broadcast("notifications/resources/updated", `{"uri":"x://graph"}`)
			synctest.Wait()
			if open {
				contains(t, notices.sofar(), "resources/updated")
			} else {
				lacks(t, notices.sofar(), "graph")
			}
		}
		contains(t, s.connect(wire.Modern, bearer("stranger")).ask("tools/list", `{}`).Body, `"rule":"access"`)
	})
}

func TestAnAppWithoutToolsKeepsItsResourcesUnderAToolList(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.handle("tools/list", func(c *appCall) { c.fail(wire.CodeMethodNotFound, "no tools") })
		app.answer("resources/list", `{"resources":[{"name":"page","uri":"x://page"}]}`)
		client := start(t, setup{settings: `{"tools": [{"deny": ["delete_*"]}]}`}, app).connect(wire.Modern)
		contains(t, client.ask("resources/list", `{}`).Body, "x://page")
	})
}
