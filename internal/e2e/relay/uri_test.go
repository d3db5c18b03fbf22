package relay

import (
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestAHiddenResourceStaysHiddenInAnySpelling(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.answer("resources/list", `{"resources":[{"name":"secret","uri":"file:///srv/keys.txt"},{"name":"open","uri":"Odd://a/../b"}]}`)
	app.answer("resources/templates/list", `{"resourceTemplates":[{"name":"secret","uriTemplate":"users://{id}/pay"},
		{"name":"secret","uriTemplate":"db://{table}"},{"name":"open","uriTemplate":"db://{table}/schema"},{"name":"open","uriTemplate":"users://{+any}"},
		{"name":"open","uriTemplate":"myApp://{id}"}]}`)
	app.answer("resources/read", `{"contents":[]}`)
	s := harness.Start(t, withPolicy(app.config(), `package postern.list
		hide if input.item.name == "secret"
		hide if startswith(input.item.name, "file:///private/")`))
	client := newRawClient(t, s, harness.Revision2025)
	read := func(uri string) answer { return client.ask("resources/read", `{"uri":`+string(wire.Quote(uri))+`}`) }
	for _, uri := range []string{
		"users://bob@example.com/pay", "users://zoë/pay", "users://7/pay/", "users://7/pay?x", "db://a:b", "db://a/b/c",
		"FILE:///srv/keys.txt", "file://localhost/srv/keys.txt", "file:/srv/%6beys.txt", `file:///srv\keys.txt`, "file:///srv/keys.txt#x",
		"file:///srv/./keys.txt", "file:///srv/ke\tys.txt", " file:///private/a", "File:///private/a", "file:///x/../private/a", "file:///x/%2E%2e/private/a",
	} {
		equal(t, uri, read(uri).text(), "Resource not found")
	}
	equal(t, "reads at the app", len(app.calls("resources/read")), 0)
	for _, uri := range []string{"users://bob@example.com/name", "db://a:b/schema", "file:///srv/my notes..txt", "file:///srv/.env?up=../x", "Odd://a/../b", "myApp://7"} {
		if got := read(uri); got.result == nil {
			t.Errorf("%s: %s", uri, got.Body)
		}
	}
}
