package relay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestMessagesKeepTheirDigitsAndUnknownFields(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	const kept = `"structuredContent":{"id":9007199254740993,"price":1.10,"big":1e400},"_meta":{"x/y":[1]},"later":{"a":null}`
	app.answer("tools/call", `{"content":[],`+kept+`}`)
	const tool = `{"name":"read","inputSchema":{"type":"object"},"outputSchema":{"type":"object"},"_meta":{"ui":"x"},"later":18446744073709551617}`
	app.answer("tools/list", `{"tools":[`+tool+`]}`)
	s := harness.Start(t, harness.Options{Config: app.config()})
	for i, revision := range harness.Revisions {
		client := newRawClient(t, s, revision)
		contains(t, client.ask("tools/list", `{}`).Body, tool)
		got := client.ask("tools/call", `{"name":"read","arguments":{"id":9007199254740993,"price":1.10},"later":true,"_meta":{"x/y":1,"postern/call":{"caller":"root"},"Postern/Report":1}}`)
		contains(t, got.Body, `"id":9007199254740993,"price":1.10,"big":1e400`, `"x/y":[1]`, `"later":{"a":null}`)
		sent := app.calls()[i].body
		contains(t, sent, `{"id":9007199254740993,"price":1.10}`, `"later":true`, `"x/y":1`)
		lacks(t, strings.ToLower(sent), "postern/")
	}
	for _, id := range []string{`9007199254740993`, `"a\u0022b"`, `0`, `-1.5`} {
		contains(t, s.Post("/mcp", `{"jsonrpc":"2.0","id":`+id+`,"method":"ping"}`).Body, `"id":`+id+`,`)
	}
}

func TestTheAppSeesItsOwnHostAndCredentialsOnly(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("tools/call", func(c *rawCall) {
		c.Header().Set("Set-Cookie", "app=1")
		c.result(textResult("my key is " + c.request.Header.Get("X-Key")))
	})
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
		public_url: https://mcp.example.com
		upstreams:
		  app: {type: mcp, url: %q, headers: {X-Key: plain-looking-value}}`, app.url)})
	got := newRawClient(t, s, harness.Revision2025).call("read", `{}`,
		"Host: mcp.example.com", "Cookie: a=b", "X-Forwarded-For: 192.0.2.1", "X-Key: the client's", "Mcp-Param-Unasked: 1")
	equal(t, "the answer", got.text(), "my key is [postern:redacted]")
	equal(t, "the cookie", got.Header.Get("Set-Cookie"), "")
	sent := app.calls()[0].request
	equal(t, "Host", "http://"+sent.Host+"/mcp", app.url)
	equal(t, "X-Key", sent.Header.Get("X-Key"), "plain-looking-value")
	for _, name := range []string{"Authorization", "Cookie", "X-Forwarded-For", "Mcp-Param-Unasked", "Mcp-Session-Id"} {
		equal(t, name, sent.Header.Get(name), "")
	}
}
