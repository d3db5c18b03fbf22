package proxy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

const drawsWidgets = `{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}`

// widgetApp shows its widget, and the tool that the widget calls, only to a client that can draw it.
func widgetApp(name, prefix string) *app {
	a := namedApp(name, prefix)
	a.answer("server/discover", `{"capabilities":{"extensions":{"io.modelcontextprotocol/ui":{}}}}`)
	a.handle("tools/list", func(c *appCall) {
		if !c.drawsWidgets() {
			c.result(toolList(tool("chart", `,"description":"As text."`)))
			return
		}
		c.result(toolList(tool("chart", `,"description":"As a chart.","_meta":{"ui":{"resourceUri":"ui://chart/view.html","visibility":["model"]}}`),
			tool("refresh", `,"_meta":{"ui":{"visibility":["app"]}}`)))
	})
	a.handle("resources/read", func(c *appCall) {
		c.result(`{"contents":[{"uri":` + string(c.params.Get("uri")) + `,"text":"the page of ` + name + `"}]}`)
	})
	return a
}

func TestAWidgetWorksMergedAndWithAPrefix(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := widgetApp("charts", "c_")
		s := start(t, setup{settings: `{"withhold_unaccepted":true}`}, app, newApp())
		for _, revision := range revisions {
			for _, path := range []string{"/mcp", "/mcp/charts"} {
				host := s.connectAs(&client{revision: revision, path: path, capabilities: drawsWidgets})
				plain := s.connectAs(&client{revision: revision, path: path})
				contains(t, plain.ask("tools/list", `{}`).Body, "As text.")
				contains(t, host.ask("resources/read", `{"uri":"ui://chart/view.html"}`).Body, "the page of charts")
				contains(t, host.ask("tools/list", `{}`).Body, "As a chart.", `"name":"c_refresh"`, `{"name":"refresh","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["app"]}}}`)
				lacks(t, plain.tools(), "refresh")
				equal(t, "the widget's call", host.call("refresh", `{}`).text(), "done")
				equal(t, "the tool that policy saw", lastCall(s).Text("tool"), "refresh")
				equal(t, "a tool that is not for widgets", host.call("chart", `{}`).code(), "-32602")
			}
		}
		contains(t, s.connect(wire.Legacy).greeting.Body, `"extensions":{"io.modelcontextprotocol/ui":{}}`)
		equal(t, "announcements of changed tools", len(s.announced), 0)

		must(t, s.policy.Reload(setup{settings: `{"tools":[{"deny":["refresh"]}]}`}.options(t)))
		host, before := s.connectAs(&client{revision: wire.Modern, capabilities: drawsWidgets}), len(app.calls("tools/call"))
		lacks(t, host.tools(), "refresh")
		equal(t, "a denied tool by its own name", host.call("refresh", `{}`).code(), "-32602")
		equal(t, "calls at the app", len(app.calls("tools/call")), before)
	})
}

func TestTwoAppsWithOneWidgetURIEachDrawTheirOwn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		host := start(t, setup{}, widgetApp("a", "a_"), widgetApp("b", "b_")).connectAs(&client{revision: wire.Modern, capabilities: drawsWidgets})
		listed := host.ask("tools/list", `{}`)
		equal(t, "the tools", listed.tools(), "a_chart a_refresh b_chart b_refresh")
		for i, name := range []string{"a", "b"} {
			uri := wire.ObjectOf(wire.Elements(listed.result.Get("tools"))[2*i]).Object("_meta").Object("ui").Get("resourceUri")
			contains(t, host.ask("resources/read", `{"uri":`+string(uri)+`}`).Body, "the page of "+name)
		}
		equal(t, "a call that either could be meant by", host.call("refresh", `{}`).code(), "-32602")
	})
}

func TestAnExtensionsMethodReachesOnlyItsApp(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		apps := []*app{namedApp("search", "s_"), namedApp("skills", "k_"), newApp()}
		for _, a := range apps[:2] {
			a.answer("server/discover", `{"capabilities":{"extensions":{"com.example/`+a.name+`":{"v":1}}}}`)
			a.answer(a.name+"/run", `{"by":"`+a.name+`"}`)
		}
		client := start(t, setup{}, apps...).connect(wire.Modern)
		equal(t, "who answered", client.ask("skills/run", `{}`).result.String("by"), "skills")
		contains(t, client.ask("server/discover", `{}`).Body, `"com.example/search":{"v":1}`, `"com.example/skills":{"v":1}`)
		contains(t, client.ask("other/run", `{}`).text(), "/mcp/NAME")
		client.post(`{"jsonrpc":"2.0","method":"notifications/skills/used"}`)
		equal(t, "its notifications", len(apps[1].calls("notifications/skills/used")), 1)
		for _, a := range []*app{apps[0], apps[2]} {
			equal(t, "strays at "+a.name, len(a.calls("skills/run"))+len(a.calls("other/run"))+len(a.calls("notifications/skills/used")), 0)
		}
	})
}

func TestAnExtensionsMethodDoesNotGoElsewhereWhileItsAppIsDown(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		search, down := namedApp("search", "s_"), namedApp("skills", "k_")
		search.answer("server/discover", `{"capabilities":{"extensions":{"com.example/search":{}}}}`)
		down.handle("server/discover", (*appCall).hang)
		client := start(t, setup{}, search, down).connect(wire.Modern)
		contains(t, client.ask("skills/run", `{}`).text(), "/mcp/NAME")
		equal(t, "strays", len(search.calls("skills/run")), 0)
		down.answer("server/discover", `{"capabilities":{}}`)
		client.ask("find", `{}`)
		equal(t, "once it is the only one with an extension", len(search.calls("find")), 1)
	})
}

func TestMergedNamesGoToTheirOwner(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		a, b := namedApp("a", ""), namedApp("b", "")
		a.answer("tools/list", toolList(tool("zebra", ""), tool("shared", "")))
		b.answer("tools/list", toolList(tool("apple", ""), tool("shared", "")))
		a.answer("server/discover", `{"instructions":"Use a."}`)
		a.answer("resources/list", `{"resources":[{"uri":"a://one"}]}`)
		b.answer("resources/templates/list", `{"resourceTemplates":[{"uriTemplate":"b://{id}"}]}`)
		b.answer("completion/complete", `{"completion":{"values":["7"]}}`)
		for _, app := range []*app{a, b} {
			app.answer("resources/read", `{"contents":[{"text":"from `+app.name+`"}]}`)
			app.answer("logging/setLevel", `{}`)
		}
		s := start(t, setup{}, a, b)
		client := s.connect(wire.Legacy)
		contains(t, client.greeting.Body, `# a\n\nUse a.`)
		equal(t, "the tools", client.tools(), "zebra apple")
		equal(t, "a shared name", client.call("shared", `{}`).code(), "-32602")
		equal(t, "warnings of it", strings.Count(s.logText(), "name=shared upstreams=a,b"), 1)
		for uri, want := range map[string]string{"a://one": "from a", "a://unlisted": "from a", "b://7": "from b", "c://7": "Resource not found"} {
			contains(t, client.ask("resources/read", `{"uri":"`+uri+`"}`).Body, want)
		}
		contains(t, client.ask("completion/complete", `{"ref":{"type":"ref/resource","uri":"b://{id}"}}`).Body, `["7"]`)
		client.ask("logging/setLevel", `{"level":"info"}`)
		equal(t, "apps that were told the level", len(a.calls("logging/setLevel"))+len(b.calls("logging/setLevel")), 2)

		notices := client.listen()
		s.serve(a, b, namedApp("c", "c_"))
		contains(t, notices.sofar(), "notifications/tools/list_changed")
		equal(t, "a tool of the added app", client.call("c_read", `{}`).text(), "done")
	})
}

func TestAFilterWithManyKeysIsAcknowledgedAtTheMergedAddress(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var filter strings.Builder
		for i := range 200_000 {
			fmt.Fprintf(&filter, `"%06d":0,`, i)
		}
		notices := start(t, setup{}, newApp(), namedApp("other", "")).connect(wire.Modern).
			open("subscriptions/listen", `{"notifications":{`+filter.String()+`"toolsListChanged":true,"promptsListChanged":false}}`)
		contains(t, string(notices.message("acknowledged").Params), `"notifications":{"toolsListChanged":true}`)
	})
}
