package mcp

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/wire"
	"github.com/postern-mcp/postern/upstream"
)

func TestAnAdaptersPanicCostsOneCall(t *testing.T) {
	server := sdk.NewServer(&sdk.Implementation{Name: "adapter"}, nil)
	server.AddTool(&sdk.Tool{Name: "t", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if string(r.Params.Arguments) != "{}" {
			panic("a secret")
		}
		return &sdk.CallToolResult{}, nil
	})
	var log strings.Builder
	adapter := InProcess(server, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	call := func(arguments string) (response wire.Message) {
		request := wire.Message{ID: []byte("1"), Method: wire.CallTool, Params: []byte(`{"name":"t","arguments":` + arguments + `}`)}
		err := adapter.Send(t.Context(), &upstream.Client{Call: upstream.Call{Revision: wire.Legacy}}, request, receiver{receive: func(m wire.Message) error {
			response = m
			return nil
		}})
		if err != nil {
			t.Fatal(err)
		}
		return response
	}
	crashed, next := call(`{"a":1}`), call(`{}`)
	adapter.Close()
	if !strings.Contains(errorText(crashed), "crashed") || next.Result == nil || strings.Contains(log.String(), "a secret") {
		t.Errorf("got %s, then %s, and the log has %s", crashed.Error, next.Error, &log)
	}
}
