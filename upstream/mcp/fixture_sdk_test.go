package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

const watched = "test://watched"

// sdkApp is a go-sdk server with a tool for each thing that a transport or the bridge can get wrong.
type sdkApp struct {
	*sdk.Server
	greeted, cancelled, subscribed atomic.Int64
}

func newSDKApp(t *testing.T, revisions ...string) *sdkApp {
	s := &sdkApp{}
	s.Server = sdk.NewServer(&sdk.Implementation{Name: "sdk", Version: "1"}, &sdk.ServerOptions{
		SupportedProtocolVersions: revisions,
		SubscribeHandler:          func(context.Context, *sdk.SubscribeRequest) error { s.subscribed.Add(1); return nil },
		UnsubscribeHandler:        func(context.Context, *sdk.UnsubscribeRequest) error { s.subscribed.Add(-1); return nil },
	})
	t.Cleanup(func() {
		for session := range s.Sessions() {
			go session.Close()
		}
	})
	s.tool("hello", func(context.Context, *sdk.CallToolRequest) any { return "hello" })
	s.tool("session", func(_ context.Context, r *sdk.CallToolRequest) any { return r.Session.ID() })
	s.tool("slow", func(ctx context.Context, _ *sdk.CallToolRequest) any {
		if sleep(ctx, 30*time.Minute) != nil {
			s.cancelled.Add(1)
		}
		return "at last"
	})
	s.tool("progress", func(ctx context.Context, r *sdk.CallToolRequest) any {
		return r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1, Message: string(r.Params.Arguments)})
	})
	s.tool("touch", func(ctx context.Context, _ *sdk.CallToolRequest) any {
		return s.ResourceUpdated(ctx, &sdk.ResourceUpdatedNotificationParams{URI: watched})
	})
	s.AddTool(&sdk.Tool{Name: "greet", InputSchema: json.RawMessage(`{"type":"object"}`)}, s.greet)
	s.AddResource(&sdk.Resource{Name: watched, URI: watched}, func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		return &sdk.ReadResourceResult{}, nil
	})
	return s
}

func say(text any) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(text)}}}
}

func (s *sdkApp) tool(name string, run func(context.Context, *sdk.CallToolRequest) any) {
	s.AddTool(&sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return say(run(ctx, r)), nil
	})
}

// greet asks for a name. In a legacy session the SDK turns that into a question in mid-call.
func (s *sdkApp) greet(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	if answer, ok := r.Params.InputResponses["name"].(*sdk.ElicitResult); ok {
		s.greeted.Add(1)
		return say(fmt.Sprint("hello ", answer.Content["name"])), nil
	}
	return &sdk.CallToolResult{RequestState: "asked", InputRequests: sdk.InputRequestMap{"name": &sdk.ElicitParams{
		Message: "Your name?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`),
	}}}, nil
}

func (s *sdkApp) dualHTTP() http.Handler   { return harness.BothEras(s.Server) }
func (s *sdkApp) modernHTTP() http.Handler { return harness.Only2026(s.dualHTTP()) }
func (s *sdkApp) legacyHTTP() http.Handler { return harness.Only2025(s.dualHTTP()) }

func (s *sdkApp) oldSSE() http.Handler {
	return sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return s.Server }, nil)
}

func (s *sdkApp) main(ctx context.Context, stdin io.ReadCloser, stdout io.WriteCloser) {
	_ = s.Run(ctx, &sdk.IOTransport{Reader: stdin, Writer: stdout})
}

// eachPair runs a test for each kind of client and each kind of app whose name has the text.
func eachPair(t *testing.T, only string, test func(*testing.T, *fixture, *sdkApp, clientKind)) {
	handlers := map[string]func(*sdkApp) http.Handler{
		"2026 HTTP": (*sdkApp).modernHTTP, "2025 HTTP": (*sdkApp).legacyHTTP, "dual HTTP": (*sdkApp).dualHTTP, "2024 HTTP+SSE": (*sdkApp).oldSSE,
	}
	children := map[string]string{"2026 child": wire.Modern, "2025 child": wire.Legacy}
	for _, kind := range clientKinds {
		for name, handler := range handlers {
			if strings.Contains(name, only) {
				inBubble(t, name+", "+string(kind), func(t *testing.T) {
					app := newSDKApp(t)
					test(t, overHTTP(t, handler(app), Options{}), app, kind)
				})
			}
		}
		for name, revision := range children {
			if strings.Contains(name, only) {
				inBubble(t, name+", "+string(kind), func(t *testing.T) {
					app := newSDKApp(t, revision)
					test(t, overStdio(t, app.main, Options{}), app, kind)
				})
			}
		}
	}
}
