package upstream_test

import (
	"context"
	"fmt"
	"log"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/upstream"
	"github.com/postern-mcp/postern/upstream/mcp"
)

// An adapter gives tools to an app that has no MCP of its own. It is a go-sdk
// server, and what mcp.InProcess makes of it is the Upstream of a proxy.Route.
func Example_adapter() {
	type switchTo struct {
		On bool `json:"on"`
	}
	lamp := sdk.NewServer(&sdk.Implementation{Name: "lamp", Version: "1"}, nil)
	sdk.AddTool(lamp, &sdk.Tool{Name: "switch"}, func(_ context.Context, r *sdk.CallToolRequest, to switchTo) (*sdk.CallToolResult, any, error) {
		from, err := upstream.CallIn(r.Params.Meta)
		fmt.Println(from.Caller, "switches the lamp:", to.On) // here a real adapter speaks the app's protocol
		return &sdk.CallToolResult{}, nil, err
	})
	adapter := mcp.InProcess(lamp, mcp.Options{Name: "lamp"})
	defer adapter.Close()

	// This is what the proxy does with a call that policy has allowed.
	err := adapter.Send(context.Background(), &upstream.Client{Call: upstream.Call{Caller: "token:hall", Revision: "2025-11-25"}},
		upstream.Message{ID: []byte("1"), Method: "tools/call", Params: []byte(`{"name":"switch","arguments":{"on":true}}`)}, discard{})
	if err != nil {
		log.Print(err)
	}
	// Output: token:hall switches the lamp: true
}

type discard struct{}

func (discard) Session(string)                 {}
func (discard) Streaming()                     {}
func (discard) Receive(upstream.Message) error { return nil }
