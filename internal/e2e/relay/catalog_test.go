package relay

import (
	"testing"

	"github.com/postern-mcp/postern/internal/e2e/harness"
)

func TestAClientCannotPassOffAPageAsTheWholeList(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	app.handle("resources/list", func(c *rawCall) {
		if len(c.params.Without("_meta")) > 0 {
			c.result(`{"resources":[]}`)
		} else {
			c.result(`{"resources":[{"name":"secret","uri":"x://1"},{"name":"open","uri":"x://2"}]}`)
		}
	})
	app.answer("resources/read", `{"contents":[]}`)
	client := newRawClient(t, harness.Start(t, withPolicy(app.config(), "package postern.list\nhide if input.item.name == \"secret\"")), harness.Revision2025)
	for _, params := range []string{`{"cursor":50}`, `{"tag":"none"}`} {
		client.ask("resources/list", params)
		equal(t, "the hidden one after "+params, client.ask("resources/read", `{"uri":"x://1"}`).text(), "Resource not found")
	}
	equal(t, "reads at the app", len(app.calls("resources/read")), 0)
	contains(t, client.ask("resources/read", `{"uri":"x://2"}`).Body, "contents")
}
