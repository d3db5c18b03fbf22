package relay

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

func TestMirroredArgumentsAreCheckedAndPassedOn(t *testing.T) {
	t.Parallel()
	server := newServer()
	server.AddTool(&mcp.Tool{Name: "where", InputSchema: json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)},
		func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return say(r.Extra.Header.Get("Mcp-Param-Region")), nil
		})
	s := harness.Start(t, harness.Options{Config: upstreamsOf(harness.Serve(t, only2026(server)))})
	modern := newRawClient(t, s, harness.Revision2026)
	equal(t, "without the header", modern.call("where", `{"region":"eu"}`).code(), "-32020")
	equal(t, "with another value", modern.call("where", `{"region":"eu"}`, "Mcp-Param-Region: us").code(), "-32020")
	equal(t, "with its value", modern.call("where", `{"region":"eu"}`, "Mcp-Param-Region: eu").text(), "eu")
	equal(t, "from a 2025 client", newRawClient(t, s, harness.Revision2025).call("where", `{"region":"süd"}`).text(), wire.EncodeHeader("süd"))
}
