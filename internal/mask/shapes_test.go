package mask

import (
	"strings"
	"testing"

	"github.com/postern-mcp/postern/policy"
)

// In these cases, KEEP is a secret that must stay and HIDE one that must go.
func keepAndHide(template string) (in, want string) {
	template = strings.ReplaceAll(template, "KEEP", "SEKRET-1")
	return strings.ReplaceAll(template, "HIDE", "SEKRET-2"), strings.ReplaceAll(template, "HIDE", "█")
}

var shapeMasks = append([]policy.Mask{
	path("name"), path("type"), path("data"), path("description"), path("code"), path("total"), path("isError"),
	{Key: "(?i)token|cursor|state"},
}, usualMasks...)

const schemaWithSecrets = `{"type":"object","properties":{"password":{"type":"string","description":"Like HIDE","default":"HIDE"},` +
	`"name":{"enum":["a"],"maxLength":5}},"required":["password"]}`

func TestResultShapes(t *testing.T) {
	m := compile(t, shapeMasks)
	for _, c := range []struct{ name, method, template string }{
		{"binary data", "tools/call", `{"content":[{"data":"KEEP","mimeType":"KEEP","type":"image"},{"type":"audio","data":"KEEP"}],"isError":false}`},
		{"data of a text block", "tools/call", `{"content":[{"type":"text","text":"a HIDE","data":"HIDE"}]}`},
		{"a type that belongs to another object", "tools/call", `{"content":[{"x":{"kind":"type"},"annotations":{"type":"image"},"data":"HIDE"}]}`},
		{"embedded resources", "tools/call", `{"content":[{"type":"text","text":"clean"},{"type":"resource","resource":{"uri":"x://HIDE","text":"HIDE"}},{"type":"resource","resource":{"blob":"KEEP"}}]}`},
		{"links", "tools/call", `{"content":[{"type":"resource_link","name":"a","uri":"x://a?k=HIDE"}]}`},
		{"look-alikes in structuredContent", "tools/call", `{"structuredContent":{"content":[{"type":"HIDE","data":"HIDE","mimeType":"HIDE"}],"blob":"HIDE","requestState":"HIDE","inputSchema":{"password":"HIDE"},"_meta":{"progressToken":"HIDE"}}}`},
		{"_meta", "tools/call", `{"_meta":{"progressToken":"KEEP","io.modelcontextprotocol/subscriptionId":"KEEP","io.modelcontextprotocol/serverInfo":{"name":"app"},"app/debug":"HIDE"}}`},
		{"a cursor where there is none", "tools/call", `{"nextCursor":"HIDE","unknown":"HIDE"}`},
		{"an exemption covers one value", "tools/list", `{"nextCursor":{"a":"HIDE"},"requestState":["HIDE"]}`},
		{"questions", "tools/call", `{"resultType":"input_required","requestState":"KEEP","inputRequests":{"password":{"method":"elicitation/create","params":{"mode":"form","message":"HIDE?","requestedSchema":` + schemaWithSecrets + `}},` +
			`"b":{"params":{"maxTokens":5,"messages":[{"role":"user","content":{"type":"image","data":"KEEP"}}]},"method":"sampling/createMessage"}}}`},
		{"tools", "tools/list", `{"tools":[{"name":"get_token","description":"Send {\"password\":\"x\"} or HIDE","icons":[{"src":"data:,KEEP"},{"src":"https://x/HIDE"}],"inputSchema":` + schemaWithSecrets + `,"outputSchema":{"description":"HIDE"}}],"nextCursor":"KEEP"}`},
		{"prompts", "prompts/list", `{"prompts":[{"name":"a","arguments":[{"name":"password","description":"Not HIDE"}]}],"nextCursor":"KEEP"}`},
		{"resources", "resources/list", `{"resources":[{"name":"a","uri":"x://HIDE"}],"nextCursor":"KEEP"}`},
		{"contents", "resources/read", `{"contents":[{"uri":"x://a","text":"HIDE"},{"blob":"KEEP","mimeType":"image/png"}]}`},
		{"prompt messages", "prompts/get", `{"messages":[{"role":"user","content":{"type":"text","text":"HIDE"}},{"content":{"type":"image","data":"KEEP"}}]}`},
		{"completions", "completion/complete", `{"completion":{"values":["HIDE"],"total":1}}`},
		{"handshake", "initialize", `{"capabilities":{"experimental":{"token":{"name":"a"}}},"serverInfo":{"name":"app"},"instructions":"Use HIDE"}`},
		{"unknown method", "app/other", `{"content":[{"type":"HIDE","data":"HIDE"}],"nextCursor":"KEEP"}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			in, want := keepAndHide(c.template)
			got, err := m.Result(c.method, []byte(in))
			check(t, in, got, err, want)
		})
	}
}

func TestParamsAndErrorShapes(t *testing.T) {
	m := compile(t, shapeMasks)
	for method, template := range map[string]string{
		"notifications/progress":  `{"progressToken":"KEEP","progress":1,"total":2,"message":"at HIDE"}`,
		"notifications/message":   `{"level":"info","data":{"progressToken":"HIDE"},"_meta":{"io.modelcontextprotocol/subscriptionId":"KEEP"}}`,
		"notifications/cancelled": `{"requestId":"KEEP","reason":"HIDE"}`,
		"elicitation/create":      `{"message":"HIDE","elicitationId":"KEEP","requestedSchema":` + schemaWithSecrets + `}`,
		"sampling/createMessage":  `{"systemPrompt":"HIDE","messages":[{"content":[{"type":"tool_use","id":"KEEP","name":"a","input":{"id":"HIDE"}}]}]}`,
		"notifications/other":     `{"progressToken":"HIDE"}`,
	} {
		in, want := keepAndHide(template)
		got, err := m.Params(method, []byte(in))
		check(t, in, got, err, want)
	}
	in, want := keepAndHide(`{"code":-32603,"message":"bad HIDE","data":{"a":"HIDE"}}`)
	got, err := m.Error([]byte(in))
	check(t, in, got, err, want)
}

func TestBroadPatternLeavesTheProtocolWhole(t *testing.T) {
	m := compile(t, []policy.Mask{{Pattern: `[a-z]{4,}`}})
	in := `{"content":[{"type":"text","text":"some 12"}],"structuredContent":{"text":1}}`
	got, err := m.Result("tools/call", []byte(in))
	check(t, in, got, err, `{"content":[{"type":"text","text":"█ 12"}],"structuredContent":{"█":1}}`)
}
