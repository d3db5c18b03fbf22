package proxy_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/policy"
	"github.com/postern-mcp/postern/proxy"
	"github.com/postern-mcp/postern/upstream/mcp"
)

// A program serves an MCP server of its own behind the shipped guards.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	shop := sdk.NewServer(&sdk.Implementation{Name: "shop", Version: "1"}, nil)
	for _, name := range []string{"order", "refund"} {
		sdk.AddTool(shop, &sdk.Tool{Name: name}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "done"}}}, nil, nil
		})
	}
	rules, err := policy.Load(policy.Options{Hosts: []string{"shop.example"}, Settings: []byte(`{"holds": [{"tools": ["refund"]}]}`)})
	check(err)
	dataDir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dataDir)

	handler, err := proxy.New(context.Background(), proxy.Options{
		Policy: rules, DataDir: dataDir, Log: slog.New(slog.DiscardHandler),
		Routes: []proxy.Route{{Name: "shop", Upstream: mcp.InProcess(shop, mcp.Options{Name: "shop"})}},
		Authenticate: func(r *http.Request) (policy.Caller, bool) {
			// A real program checks a session or a token here.
			return policy.Caller{ID: "token:clerk", Scopes: []string{"mcp:write"}}, r.Header.Get("Authorization") != ""
		},
	})
	check(err)
	defer handler.Close()

	call := func(tool, host, token string) {
		request := httptest.NewRequest(http.MethodPost, "http://"+host+"/mcp",
			strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+tool+`"}}`))
		request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {token}}
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		fmt.Println(response.Code, strings.Contains(response.Body.String(), "done"), strings.Contains(response.Body.String(), "nobody to approve"))
	}
	call("order", "shop.example", "Bearer clerk")
	call("refund", "shop.example", "Bearer clerk")
	call("order", "rebound.example", "Bearer clerk")
	call("order", "shop.example", "")
	// Output:
	// 200 true false
	// 200 false true
	// 403 false false
	// 401 false false
}
