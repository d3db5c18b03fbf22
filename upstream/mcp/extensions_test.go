package mcp

import (
	"testing"
	"testing/synctest"

	"github.com/postern-mcp/postern/internal/wire"
)

const drawsWidgets = `{"extensions":{"` + wire.UIExtension + `":{"mimeTypes":["text/html;profile=mcp-app"]}}}`

// capabilitiesAt returns what the app knows of the client of its latest call.
func capabilitiesAt(app *script) string {
	if handshakes := app.got(wire.Initialize); len(handshakes) > 0 {
		return string(handshakes[len(handshakes)-1].params.Get("capabilities"))
	}
	calls := app.got(wire.CallTool)
	return string(calls[len(calls)-1].params.Object("_meta").Get(wire.MetaCapabilities))
}

func TestOneClientsCapabilitiesNeverChangeAnothersView(t *testing.T) {
	for _, revision := range []string{wire.Legacy, wire.Modern} {
		eachTransport(t, revision, func(t *testing.T, f *fixture, app *script) {
			_, isChild := f.transport.(*stdioTransport)
			for _, kind := range clientKinds {
				for _, capabilities := range []string{`{}`, drawsWidgets} {
					f.client(kind, "ann", capabilities).call("any")
					if isChild && revision == wire.Legacy {
						contains(t, capabilitiesAt(app), drawsWidgets[1:], `"tasks"`)
						equal(t, "handshakes", len(app.got(wire.Initialize)), 1)
					} else {
						equal(t, "what the app is told", capabilitiesAt(app), capabilities)
					}
				}
			}
		})
	}
}

func TestExtensionsCrossTheBridgeButTheOtherErasTasksDoNot(t *testing.T) {
	const offered = `{"tasks":{"list":{}},"extensions":{"example.com/x":{"a":1},"` + wire.TasksExtension + `":{}}}`
	for _, revision := range []string{wire.Legacy, wire.Modern} {
		eachTransport(t, revision, func(t *testing.T, f *fixture, app *script) {
			for method, handler := range newScript(revision, offered).handlers {
				app.on(method, handler)
			}
			app.on("x/do", func(r *received) { r.result(`{"echo":` + string(r.params.Get("n")) + `,"ttlMs":5}`) })
			for i, kind := range []clientKind{modernClient, legacyClient} {
				c := f.client(kind, "ann", offered)
				announced := c.initialized
				if kind == modernClient {
					announced = c.ask(wire.Discover, `{}`).all
				}
				contains(t, announced, `"example.com/x":{"a":1}`)
				contains(t, c.ask("x/do", `{"n":1.10}`).all, `"echo":1.10,"ttlMs":5`)
				c.notify("notifications/x/seen")
				synctest.Wait()
				equal(t, "notifications at the app", len(app.got("notifications/x/seen")), i+1)
				if c.Revision == revision {
					contains(t, announced, "tasks")
					continue
				}
				lacks(t, announced, "tasks")
				contains(t, c.ask(wire.GetTask, `{"taskId":"1"}`).text(), "Task not found")
				equal(t, "tasks/get at the app", len(app.got(wire.GetTask)), 0)
			}
		})
	}
}
