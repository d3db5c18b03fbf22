package proxy_test

import (
	"testing"

	"github.com/postern-mcp/postern/internal/wire"
)

const payTool = `{"tools":[{"name":"pay","inputSchema":{"type":"object","additionalProperties":false,"properties":{
	"euros":{"type":"number","minimum":0,"exclusiveMinimum":true,"required":false},
	"account":{"type":"integer","x-mcp-header":"Account"},"memo":{"$ref":"#/definitions/gone"}}}}]}`

func TestPolicyAndTheAppSeeTheSameConvertedArguments(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.answer("tools/list", payTool)
		s := start(t, withRego(`package postern.request
		deny contains {"rule": "exactly", "message": "No."} if input.action.arguments.euros == 500`), app)
		for _, revision := range revisions {
			client := s.connect(revision)
			equal(t, "a number as text", client.call("pay", `{"euros":"500"}`).rule(), "exactly")
			equal(t, "the checked part of a flawed schema", client.call("pay", `{"euros":"0"}`).rule(), "schema")
			equal(t, "an unknown key", client.call("pay", `{"euros":1,"toolCallId":"c"}`).rule(), "schema")
		}
		equal(t, "calls at the app", len(app.calls("tools/call")), 0)

		const converted = `{"euros":4.50,"account":7.0,"memo":"1"}`
		equal(t, "the allowed twin", s.connect(wire.Modern).call("pay", `{"euros":"4.50","account":"7.0","memo":"1"}`, "Mcp-Param-Account: 7.0").text(), "done")
		got := app.calls("tools/call")[0]
		equal(t, "what the app got", string(got.params.Get("arguments"))+got.from.Params.Get("Mcp-Param-Account"), converted+"7")
		equal(t, "the record", lastCall(s).Text("arguments"), converted)
		contains(t, s.logText(), "#/properties/memo/$ref leads nowhere")
	})
}

func TestNamedUnknownArgumentsAreDroppedBeforePolicy(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		app := newApp()
		app.answer("tools/list", payTool)
		client := start(t, setup{settings: `{"drop_arguments":["toolCallId","memo"]}`, rego: []string{`package postern.request
		deny contains {"rule": "seen", "message": "No."} if input.action.arguments.toolCallId`}}, app).connect(wire.Legacy)
		equal(t, "another key", client.call("pay", `{"euros":1,"sessionId":"s"}`).rule(), "schema")
		equal(t, "a named key", client.call("pay", `{"euros":1,"toolCallId":"c","memo":"m"}`).text(), "done")
		equal(t, "what the app got", string(app.calls("tools/call")[0].params.Get("arguments")), `{"euros":1,"memo":"m"}`)
	})
}
