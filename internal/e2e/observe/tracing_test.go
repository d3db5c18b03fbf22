package observe

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/postern-mcp/postern/internal/e2e/harness"
	"github.com/postern-mcp/postern/internal/wire"
)

const (
	collectorKey = "collector-key-5f1c9a"
	// Trace and span ids, as traceparent has them.
	inMeta   = "0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7"
	inHeader = "4bf92f3577b34da6a3ce929d0e0e4736-b7ad6b7169203331"
)

var exportAtOnce = []string{"OTEL_BSP_SCHEDULE_DELAY=10"}

func tracingTo(url, more string) string {
	return fmt.Sprintf("tracing: {endpoint: %q, headers: {Authorization: Bearer %s}, %s}\n", url+"/", collectorKey, more)
}

type collector struct {
	mu    sync.Mutex
	raw   []byte
	spans []*otlp.Span
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var traces otlp.TracesData // the same on the wire as an export request
	if r.URL.Path != "/v1/traces" || r.Header.Get("Authorization") != "Bearer "+collectorKey || proto.Unmarshal(body, &traces) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw = append(c.raw, body...)
	for _, resource := range traces.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

func (c *collector) named(name string) []*otlp.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.spans), func(s *otlp.Span) bool { return s.Name != name })
}

func (c *collector) await(t *testing.T, name string, n int) *otlp.Span {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("span %d of %q", n, name), func() bool { return len(c.named(name)) >= n })
	return c.named(name)[n-1]
}

func ids(trace, span []byte) string {
	return hex.EncodeToString(trace) + "-" + hex.EncodeToString(span)
}

func attribute(span *otlp.Span, key string) string {
	for _, each := range span.Attributes {
		if each.Key == key {
			return each.Value.GetStringValue()
		}
	}
	return ""
}

// tap notes the last tool call on its way into an app.
type tap struct {
	mu     sync.Mutex
	header http.Header
	meta   wire.Object
}

func (p *tap) before(t *testing.T, app http.Handler) (config string) {
	url := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if message, err := wire.ParseAnswer(body); err == nil && message.Method == wire.CallTool {
			p.mu.Lock()
			p.header, p.meta = r.Header.Clone(), wire.ObjectOf(message.Params).Object("_meta")
			p.mu.Unlock()
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		app.ServeHTTP(w, r)
	}))
	return fmt.Sprintf("upstreams:\n  app: {type: mcp, url: %q}\n", url)
}

func (p *tap) want(t *testing.T, key, header, meta string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.header.Get(key) != header || p.meta.String(key) != meta {
		t.Errorf("the app got %s %q as a header and %q in _meta, want %q and %q", key, p.header.Get(key), p.meta.String(key), header, meta)
	}
}

// post makes a 2026 call, with more members for its _meta.
func post(s *harness.Server, tool, meta string, headers ...string) harness.Response {
	return s.Post("/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"text":"private-text"},"_meta":{%s%q:%q,%q:{}}}}`,
		tool, meta, wire.MetaRevision, wire.Modern, wire.MetaCapabilities),
		append(headers, "MCP-Protocol-Version: "+wire.Modern, "Mcp-Method: tools/call", "Mcp-Name: "+tool)...)
}

func TestATraceGoesThroughInEveryEra(t *testing.T) {
	t.Parallel()
	for name, only := range map[string]func(http.Handler) http.Handler{"app2025": harness.Only2025, "app2026": harness.Only2026} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var seen tap
			var spans collector
			s := harness.Start(t, harness.Options{Env: exportAtOnce,
				Config: seen.before(t, only(harness.BothEras(newApp(t).Server))) + tracingTo(harness.Serve(t, &spans), "")})
			for i, revision := range harness.Revisions {
				_, err := s.Connect(harness.Client{Revision: revision}).CallTool(t.Context(), &mcp.CallToolParams{
					Name: "echo", Arguments: struct{}{}, Meta: mcp.Meta{"traceparent": "00-" + inMeta + "-01", "tracestate": "vendor=1"},
				})
				if err != nil {
					t.Fatal(err)
				}
				span := spans.await(t, "tools/call echo", i+1)
				if got := ids(span.TraceId, span.ParentSpanId); got != inMeta || attribute(span, "mcp.protocol.version") != revision {
					t.Errorf("%s: the span is %v, under %s", revision, span, got)
				}
				own := "00-" + ids(span.TraceId, span.SpanId) + "-01"
				seen.want(t, "traceparent", own, own)
				seen.want(t, "tracestate", "vendor=1", "vendor=1")
			}
		})
	}
}

func TestSpansHaveTheirParentsAndNoContent(t *testing.T) {
	t.Parallel()
	var seen tap
	var spans collector
	s := start(t, harness.Options{Env: exportAtOnce,
		Config: seen.before(t, harness.BothEras(newApp(t).Server)) + tracingTo(harness.Serve(t, &spans), "")})
	header := "Traceparent: 00-" + inHeader + "-01"

	post(s.Server, "echo", `"traceparent":"private-junk","tracestate":"stale=1",`, header)
	span := spans.await(t, "tools/call echo", 1)
	if got := ids(span.TraceId, span.ParentSpanId); got != inHeader {
		t.Errorf("with a header alone the parent is %s", got)
	}
	seen.want(t, "tracestate", "", "")
	if got := s.WaitAudit("call", 1)[0].Text("call_id"); attribute(span, "postern.call_id") != got || attribute(span, "postern.upstream") != "app" {
		t.Errorf("the call %s has the span %v", got, span)
	}

	post(s.Server, "echo", `"traceparent":"00-`+inMeta+`-01","baggage":"user=private-name",`, header)
	span = spans.await(t, "tools/call echo", 2)
	if ids(span.TraceId, span.ParentSpanId) != inMeta || len(span.Links) != 1 || ids(span.Links[0].TraceId, span.Links[0].SpanId) != inHeader {
		t.Errorf("with both, the span is %v", span)
	}
	seen.want(t, "baggage", "", "user=private-name")

	post(s.Server, "wipe", "")
	span = spans.await(t, "tools/call wipe", 1)
	if len(span.ParentSpanId) != 0 || span.Status.GetCode() != otlp.Status_STATUS_CODE_ERROR || attribute(span, "postern.outcome") != "denied" {
		t.Errorf("a refusal's span is %v", span)
	}
	post(s.Server, "private-tool", "")
	s.Post("/mcp/private-path", `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	s.Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"private-method"}`)
	spans.await(t, "tools/call", 1)
	spans.await(t, "ping", 1)
	spans.await(t, "other", 1)
	s.Stop()
	spans.mu.Lock()
	defer spans.mu.Unlock()
	for _, secret := range []string{"private", harness.Password, collectorKey} {
		if bytes.Contains(spans.raw, []byte(secret)) {
			t.Errorf("the collector got %q", secret)
		}
	}
}

func TestSpansFollowTheConventionsForMCP(t *testing.T) {
	t.Parallel()
	var spans collector
	app := newApp(t)
	app.AddTool(&mcp.Tool{Name: "fail", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{IsError: true}, nil
	})
	app.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return nil, &jsonrpc.Error{Code: -31999, Message: "no greeting"}
	})
	s := start(t, harness.Options{Env: exportAtOnce, Config: app.Config() + tracingTo(harness.Serve(t, &spans), "")})
	for _, tool := range []string{"echo", "fail", "wipe", "absent"} {
		post(s.Server, tool, "")
	}
	s.Post("/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":"request-7","method":"prompts/get","params":{"name":"greet","_meta":{%q:%q,%q:{}}}}`,
		wire.MetaRevision, wire.Modern, wire.MetaCapabilities), "MCP-Protocol-Version: "+wire.Modern, "Mcp-Method: prompts/get", "Mcp-Name: greet")
	keys := []string{"jsonrpc.request.id", "gen_ai.operation.name", "gen_ai.tool.name", "gen_ai.prompt.name", "error.type", "rpc.response.status_code"}
	for name, want := range map[string][]string{
		"tools/call echo":   {"1", "execute_tool", "echo", "", "", ""},
		"tools/call fail":   {"1", "execute_tool", "fail", "", "tool_error", ""},
		"tools/call wipe":   {"1", "execute_tool", "wipe", "", "tool_error", ""},
		"tools/call":        {"1", "execute_tool", "", "", "-32602", "-32602"},
		"prompts/get greet": {"request-7", "", "", "greet", "-31999", "-31999"},
	} {
		span := spans.await(t, name, 1)
		for i, key := range keys {
			if got := attribute(span, key); got != want[i] {
				t.Errorf("%s: %s is %q, want %q", name, key, got, want[i])
			}
		}
	}
}

func TestSamplingFollowsTheClientAndExitSendsTheRest(t *testing.T) {
	t.Parallel()
	var spans collector
	s := start(t, harness.Options{Env: []string{"OTEL_BSP_SCHEDULE_DELAY=600000"},
		Config: newApp(t).Config() + tracingTo(harness.Serve(t, &spans), "sample: 0")})
	post(s.Server, "echo", "")
	post(s.Server, "echo", "", "Traceparent: 00-"+inHeader+"-00")
	post(s.Server, "echo", "", "Traceparent: 00-"+inMeta+"-01")
	s.Stop()
	if got := spans.named("tools/call echo"); len(got) != 1 || ids(got[0].TraceId, got[0].ParentSpanId) != inMeta {
		t.Errorf("the collector got %v, want only the trace that its client sampled", got)
	}
}

func TestWithoutTracingTheContextPassesUntouched(t *testing.T) {
	t.Parallel()
	var seen tap
	s := start(t, harness.Options{Config: seen.before(t, harness.BothEras(newApp(t).Server))})
	post(s.Server, "echo", `"traceparent":"00-`+inMeta+`-01",`, "Traceparent: 00-"+inHeader+"-01")
	seen.want(t, "traceparent", "", "00-"+inMeta+"-01")
}

func TestAFailingCollectorDelaysNoCall(t *testing.T) {
	t.Parallel()
	var first sync.Once
	stuck := make(chan struct{})
	markStuck := sync.OnceFunc(func() { close(stuck) })
	url := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		refused := false
		first.Do(func() { refused = true })
		if refused {
			http.Error(w, "unknown key "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		markStuck()
		<-r.Context().Done()
	}))
	// Were a call to wait for the export or for room in the queue, it would wait for ten minutes.
	s := start(t, harness.Options{Config: newApp(t).Config() + tracingTo(url, ""),
		Env: append([]string{"OTEL_BSP_MAX_QUEUE_SIZE=8", "OTEL_BSP_EXPORT_TIMEOUT=600000", "OTEL_EXPORTER_OTLP_TIMEOUT=600000"}, exportAtOnce...)})
	post(s.Server, "echo", "")
	s.WaitLog("traces are being dropped")
	post(s.Server, "echo", "")
	<-stuck
	for range 100 {
		if got := post(s.Server, "echo", ""); !strings.Contains(got.Body, "private-text") {
			t.Fatalf("a call got %d %s", got.Status, got.Body)
		}
	}
	s.Stop()
	if strings.Contains(s.Log(), collectorKey) {
		t.Error("the collector's key is in the log")
	}
}
